"""Time every feature against its peer, and write docs/performance.md.

python benchmarks/run.py [GROUP...]     only the named groups are measured again
"""

import json
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import timing
import torch
from races import GROUPS

from fewmed.jobs.results import log
from fewmed.reproduce.report import markdown_table
from fewmed.runs.files import json_text
from fewmed.training.devices import choose_device, hardware

RESULTS, PAGE = (
    Path(__file__).with_name("results.json"),
    Path(__file__).parents[1] / "docs/performance.md",
)
INTRODUCTION = """# Performance

`python benchmarks/run.py` measures everything here and writes this page. Each row times fewmed and
another way of doing the same work in turn, in one process with the same threads, on generated
data. The speed ratio is the other's time over ours, so above 1 fewmed is quicker. A row has no
target where both sides are bound by the same library call. Peak array memory is what `tracemalloc`
sees, which includes NumPy but not PyTorch.

Three yardsticks stand in for peers that do not install. *A ResNet-101 pass* is timm's `resnet101`
at output stride 8 in float32, once over the scan's slices at 256 x 256; SSL-ALPNet needs up to 8
for four organs. *A distance transform* is SciPy's, of the myocardium; Judge et al.'s check takes
11. *The reference pipeline* is their ENet at 256 x 256 and 11 distance transforms.
"""


def main(names: list[str]) -> None:
    if unknown := set(names) - {group.__name__ for group in GROUPS}:
        sys.exit(
            f"unknown group {unknown.pop()}; choose from {', '.join(group.__name__ for group in GROUPS)}"
        )
    log.setLevel("WARNING")
    warnings.simplefilter("ignore")
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for group in (group for group in GROUPS if group.__name__ in names or not names):
        with TemporaryDirectory() as folder:
            rows = [timing.run(race) for race in group(Path(folder))]
        device = choose_device() if group.__name__ == "training" else torch.device("cpu")
        results[f"{group.__name__.replace('_', ' ').capitalize()} ({hardware(device)})"] = rows
        print(markdown_table(rows, 2), flush=True)
        RESULTS.write_text(json_text(results))
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(
        "\n".join(
            [
                INTRODUCTION,
                *(f"## {name}\n\n{markdown_table(rows, 2)}" for name, rows in results.items()),
            ]
        )
    )


if __name__ == "__main__":
    main(sys.argv[1:])

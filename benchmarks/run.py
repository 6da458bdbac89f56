"""Time every feature against its peer, and write docs/performance.md.

python benchmarks/run.py [GROUP...]     only the named groups are measured again
"""

import importlib
import json
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import timing

from fewmed.folders.files import json_text
from fewmed.jobs.results import log
from fewmed.reproduce.report import markdown_table
from fewmed.training.devices import choose_device, hardware

GROUPS = [
    "scans",
    "losses",
    "meta",
    "training",
    "segmenting",
    "echo",
    "drawing",
    "labelling",
    "commands",
    "growth",
]
ON_ANY_DEVICE = {"training", "segmenting"}
RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[1] / "docs/performance.md"
INTRODUCTION = """# Performance

After `pip install ".[benchmarks]"`, `python benchmarks/run.py` measures everything here on Linux
and writes this page. Each row times fewmed and another way of doing the same work in turn, with the
same threads, on generated data. The speed ratio is the other's time over ours, so above 1 fewmed is
quicker. Of several peers, the quickest is shown. A row has no target where both sides are bound by
the same library call, or where the other is only a floor. Peak memory is what fewmed's first call
adds to the process, a command's whole process, or on a GPU all that PyTorch holds there.

Yardsticks stand in for peers that do not install:

- *A ResNet-101 pass* is timm's `resnet101` at output stride 8 in float32, once over the scan's
  slices at 256 x 256. It is timed on 8 slices and scaled. SSL-ALPNet needs up to 8 passes
  for four organs.
- *A distance transform* is SciPy's, of the myocardium. Judge et al.'s check takes 11. Under
  Echo, one is timed and scaled.
- *The reference pipeline* is their ENet at 256 x 256 and 11 distance transforms.
- *A tenth of the input*, under Growth, is fewmed itself, with its time multiplied by ten.
- *Plain autograd* is each meta-learner's own equations, written out for one weight matrix.
  learn2learn failed to build on Python 3.11.

The segmenter is not measured on a GPU. There the anatomical check, registration and the work between
the segmenter's networks still run on the CPU. A viewer's time is that of its Python half. Reading
DICOM first checks every slice's header with pydicom, and then
decodes it with SimpleITK. On small inputs a command's time is mostly the import of its libraries,
timm's above all.
"""


def _table(rows: list[dict[str, Any]]) -> str:
    def line(row: dict[str, Any]) -> dict[str, Any]:
        times = {key: row[key] for key in ("feature", "input", "ms", "against", "its ms")}
        ratio, target = row["its ms"] / row["ms"], row["target"]
        return times | {
            "speed ratio": f"{ratio:.3g}",
            "target": target and f"{target:.3g}",
            "peak MB": row["peak MB"],
        }

    return markdown_table(list(map(line, rows)), 2)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(GROUPS):
        sys.exit(f"unknown group {unknown.pop()}; choose from {', '.join(GROUPS)}")
    log.setLevel("WARNING")
    warnings.simplefilter("ignore")
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in names or GROUPS:
        device = choose_device(None if name in ON_ANY_DEVICE else "cpu")
        with TemporaryDirectory() as folder:
            races = importlib.import_module(f"races.{name}").races(Path(folder))
            rows = [timing.run(race, device) for race in races]
        results.setdefault(name, {})[device.type] = {"hardware": hardware(device), "rows": rows}
        print(_table(rows), flush=True)
        RESULTS.write_text(json_text(results))
    sections = [
        f"## {name.capitalize()} ({found['hardware']})\n\n{_table(found['rows'])}"
        for name in GROUPS
        for found in results.get(name, {}).values()
    ]
    PAGE.write_text("\n".join([INTRODUCTION, *sections]))


if __name__ == "__main__":
    main(sys.argv[1:])

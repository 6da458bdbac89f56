"""Time every feature against its peer, and write docs/performance.md.

python benchmarks/run.py [GROUP...]     only the named groups are measured again
"""

import importlib
import json
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import page
import timing

from fewmed.folders.files import json_text
from fewmed.jobs.results import log
from fewmed.training.devices import choose_device, hardware

GROUPS = [
    "scans",
    "losses",
    "meta",
    "training",
    "segmenting",
    "cohorts",
    "echo",
    "drawing",
    "labelling",
    "commands",
    "growth",
]
ON_ANY_DEVICE = {"training", "segmenting"}
RESULTS = Path(__file__).with_name("results.json")


def main(names: list[str]) -> None:
    if unknown := set(names) - set(GROUPS):
        sys.exit(f"unknown group {unknown.pop()}; choose from {', '.join(GROUPS)}")
    log.setLevel("WARNING")
    warnings.simplefilter("ignore")
    for name in names or GROUPS:
        device = choose_device(None if name in ON_ANY_DEVICE else "cpu")
        with TemporaryDirectory() as folder:
            races = importlib.import_module(f"races.{name}").races(Path(folder))
            rows = [timing.run(race, device) for race in races]
        results = json.loads(RESULTS.read_text())
        results.setdefault(name, {})[device.type] = {"hardware": hardware(device), "rows": rows}
        print(page.table(rows), flush=True)
        RESULTS.write_text(json_text(results))
    page.write({name: results[name] for name in GROUPS if name in results})


if __name__ == "__main__":
    main(sys.argv[1:])

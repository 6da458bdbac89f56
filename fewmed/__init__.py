"""Medical image segmentation when labels are scarce. Each name is imported on first use."""

__version__ = "0.1.0"

from importlib import import_module
from importlib.util import find_spec
from typing import Any

_NAMES = {
    "scans.scan": ["Scan"],
    "scans.read": ["read_scan", "read_labels"],
    "losses.regions": ["cross_entropy_loss", "dice_loss"],
    "losses.hausdorff": ["average_hausdorff_loss", "hausdorff_loss", "boundary_loss", "hausdorff_dt_loss"],
    "meta.learners": ["MetaLearner", "MAML", "MetaSGD", "MetaCurvature", "MetaKFO", "BMKFO"],
    "fewshot.support": ["Support", "infer_support"],
    "fewshot.segmenter": ["Segmenter", "Prediction"],
    "fewshot.oneshot": ["OneShotSegmenter"],
    "echo.criteria": ["check_anatomy"],
    "jobs.methods": ["choose_segmenter", "save_fitted", "load_fitted"],
    "jobs.demo": ["demo"],
    "jobs.segment": ["segment"],
    "jobs.volumes": ["volumes"],
    "jobs.suggest": ["suggest"],
    "jobs.score": ["score"],
    "jobs.prepare": ["prepare_chaos"],
    "jobs.benchmark": ["benchmark"],
    "jobs.train": ["train"],
    "jobs.echo_check": ["echo_check", "echo_ef"],
    "jobs.echo_benchmark": ["echo_benchmark"],
    "jobs.echo_segment": ["echo_segment"],
    "jobs.echo_train": ["echo_train", "train_constrained"],
    "reproduce.running": ["reproduce_results"],
    "widgets.browse": ["browse"],
    "widgets.hearts": ["EchoBrowser"],
    "widgets.explorers": ["SuperpixelExplorer", "LossExplorer"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = [name for name, module in _MODULES.items() if not module.startswith("widgets")]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fewmed' has no attribute '{name}'")
    if _MODULES[name].startswith("widgets") and not find_spec("ipywidgets"):
        raise ImportError("the widgets need ipywidgets: install fewmed with its extra, '.[widgets]'")
    return getattr(import_module(f"fewmed.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]

"""The nuclear liquid-gas transition, from fragment trees to journal figures.

Each name is imported when first used, so that the command line starts at once and a reduction
never loads TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

from nimrod_ml.errors import NimrodError
from nimrod_ml.version import __version__

if TYPE_CHECKING:
    from nimrod_ml.config.loading import load_config
    from nimrod_ml.pipeline.analysing import analyse, run
    from nimrod_ml.pipeline.reducing import reduce
    from nimrod_ml.pipeline.simulating import demo, simulate
    from nimrod_ml.pipeline.systematics import systematics
    from nimrod_ml.pipeline.trained import Networks, apply_networks
    from nimrod_ml.publish.comparing import compare
    from nimrod_ml.publish.hepdata import hepdata
    from nimrod_ml.publish.outputs import draw, plot
    from nimrod_ml.results.analysis import load_results
    from nimrod_ml.transition.confusion import confusion_scan
    from nimrod_ml.transition.finder import locate_transition
    from nimrod_ml.trees.suggesting import suggest_config

_HOMES = {
    "Networks": "pipeline.trained",
    "analyse": "pipeline.analysing",
    "apply_networks": "pipeline.trained",
    "compare": "publish.comparing",
    "confusion_scan": "transition.confusion",
    "demo": "pipeline.simulating",
    "draw": "publish.outputs",
    "hepdata": "publish.hepdata",
    "load_config": "config.loading",
    "load_results": "results.analysis",
    "locate_transition": "transition.finder",
    "plot": "publish.outputs",
    "reduce": "pipeline.reducing",
    "run": "pipeline.analysing",
    "simulate": "pipeline.simulating",
    "suggest_config": "trees.suggesting",
    "systematics": "pipeline.systematics",
}
__all__ = [
    "Networks", "NimrodError", "__version__", "analyse", "apply_networks", "compare",
    "confusion_scan", "demo", "draw", "hepdata", "load_config", "load_results",
    "locate_transition", "plot", "reduce", "run", "simulate", "suggest_config", "systematics",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nimrod_ml' has no attribute '{name}'")
    return getattr(importlib.import_module(f"nimrod_ml.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

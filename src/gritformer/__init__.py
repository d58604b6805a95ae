"""GRIT, the graph transformer without message passing (Ma et al., ICML 2023)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gritformer.errors import GritformerError, GritformerWarning
from gritformer.version import __version__

if TYPE_CHECKING:
    from gritformer import baselines, encodings, wl
    from gritformer.data.generators.generation import generate
    from gritformer.graphs import Pairs, rrwp
    from gritformer.nn import GRIT, GRITLayer, from_official
    from gritformer.workflows.compare.job import compare
    from gritformer.workflows.estimators import GRITClassifier, GRITRegressor
    from gritformer.workflows.run import Run, load
    from gritformer.workflows.train import train
    from gritformer.workflows.tune.search import tune

__all__ = [
    "GRIT",
    "GRITClassifier",
    "GRITLayer",
    "GRITRegressor",
    "GritformerError",
    "GritformerWarning",
    "Pairs",
    "Run",
    "__version__",
    "baselines",
    "compare",
    "encodings",
    "from_official",
    "generate",
    "load",
    "rrwp",
    "train",
    "tune",
    "wl",
]

# Imported on first use, so that `gritformer --help` loads neither torch nor RDKit.
_HOMES = {
    "generate": "data.generators.generation",
    "Pairs": "graphs",
    "rrwp": "graphs",
    "GRIT": "nn",
    "GRITLayer": "nn",
    "from_official": "nn",
    "compare": "workflows.compare.job",
    "Run": "workflows.run",
    "load": "workflows.run",
    "train": "workflows.train",
    "tune": "workflows.tune.search",
    "GRITClassifier": "workflows.estimators",
    "GRITRegressor": "workflows.estimators",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gritformer' has no attribute {name!r}")
    if name not in _HOMES:  # a module
        return import_module(f"gritformer.{name}")
    return getattr(import_module(f"gritformer.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

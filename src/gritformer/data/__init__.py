"""From users' files and objects to batches for the model, and from its outputs back to a table.

readers, molecules -> Block -> store -> preparation -> Dataset    for training
                            -> streaming -> Chunk -> predictions -> writers
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gritformer.data.benchmarks.names import benchmark_named  # noqa: F401
    from gritformer.data.dataset import Chunk, Dataset, GraphSet, Skipped  # noqa: F401
    from gritformer.data.features.inference import fixed_features  # noqa: F401
    from gritformer.data.labels import Labels  # noqa: F401
    from gritformer.data.predictions import prediction_table  # noqa: F401
    from gritformer.data.preparation import prepare  # noqa: F401
    from gritformer.data.readers import Source, content_hash  # noqa: F401
    from gritformer.data.schema import Schema, Target  # noqa: F401
    from gritformer.data.settings import DataSettings, Part, ReadSettings  # noqa: F401
    from gritformer.data.splits.plan import Split  # noqa: F401
    from gritformer.data.streaming import stream  # noqa: F401
    from gritformer.data.writers import TableWriter, write_table  # noqa: F401

# Imported on first use: the command's help and the featurising processes each need one small module.
_MODULES = {
    "benchmarks.names": ["benchmark_named"],
    "dataset": ["Chunk", "Dataset", "GraphSet", "Skipped"],
    "features.inference": ["fixed_features"],
    "labels": ["Labels"],
    "predictions": ["prediction_table"],
    "preparation": ["prepare"],
    "readers": ["Source", "content_hash"],
    "schema": ["Schema", "Target"],
    "settings": ["DataSettings", "Part", "ReadSettings"],
    "splits.plan": ["Split"],
    "streaming": ["stream"],
    "writers": ["TableWriter", "write_table"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

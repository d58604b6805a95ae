"""A trained model with all that it needs to read new rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from jaxtyping import Float

from gritformer.data import Chunk, Labels, ReadSettings, Source, stream
from gritformer.data.settings import Level
from gritformer.errors import GritformerError
from gritformer.ops import Backend
from gritformer.training.devices import Device
from gritformer.training.folder import Manifest, RunFolder
from gritformer.training.models import Model
from gritformer.validation import validated
from gritformer.workflows.embedding import at_level, embed_chunk
from gritformer.workflows.explain.explainer import Explainer, Explanation
from gritformer.workflows.models import ModelName
from gritformer.workflows.predictor import Predictor
from gritformer.workflows.ranking import Ranking


class Run:
    """What `train` and `load` return. It holds everything in memory, and never reads its folder again.

    The methods take what `train` takes as data, and as keywords the settings for reading it, such as
    `smiles_column` or `strict`.
    """

    def __init__(self, path: Path, manifest: Manifest, predictor: Predictor, metrics: dict[str, Any]) -> None:
        self.path, self.metrics = path, metrics
        self._manifest, self._schema, self._predictor = manifest, manifest.data_schema, predictor

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self._schema.task} of {', '.join(self.targets)}>"

    @property
    def model(self) -> Model:
        """The module, or an ensemble's first."""
        return self._predictor.members[0]

    @property
    def models(self) -> list[Model]:
        return list(self._predictor.members)

    @property
    def targets(self) -> list[str]:
        return [target.name for target in self._schema.targets]

    @property
    def classes(self) -> dict[str, list[str]]:
        """Each target's labels, in the order of their probabilities. Of two, the second is positive."""
        return {target.name: list(target.classes) for target in self._schema.targets if target.classes}

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        """The resolved settings, by section."""
        return self._manifest.settings.model_dump()

    def predict(self, data: Source, **reading: Any) -> Float[np.ndarray, "rows targets"]:
        """Numbers in the targets' units, or the probability of the positive class. NaN for an unreadable row.

        A multiclass target has a column per class, and a node task has a row per node.
        """
        predictor = self._predictor
        parts = [
            chunk.spread(predictor.values(predictor.outputs(predictor.batches(chunk))))
            for chunk in self._stream(data, reading)
        ]
        return np.concatenate(parts) if parts else np.empty((0, self._schema.outputs))

    def predict_table(
        self,
        data: Source,
        *,
        interval: float | None = None,
        top: int | None = None,
        by: str | None = None,
        lowest: bool = False,
        **reading: Any,
    ) -> pl.DataFrame:
        """The table that `gritformer predict` writes, with classes under their own labels."""
        predictor = self._predictor
        predictor.check(interval)
        ranking = Ranking.asked(predictor, interval, top, by, lowest)
        tables: list[pl.DataFrame] = []
        for chunk in self._stream(data, reading):
            tables.append(predictor.table(chunk, interval))
            if ranking:
                tables = [ranking(pl.concat(tables, how="diagonal_relaxed"))]
        return pl.concat(tables, how="diagonal_relaxed") if tables else pl.DataFrame()

    def embed(self, data: Source, level: Level = "graph", **reading: Any) -> Float[np.ndarray, "rows width"]:
        """A learnt vector for each graph, or for each node. An unreadable graph has one row of NaN."""
        chunks = stream(data, at_level(self._schema, level), validated(ReadSettings, reading))
        parts = [chunk.spread(embed_chunk(self.model, chunk)).astype(np.float32) for chunk in chunks]
        width = max((part.shape[1] for part in parts), default=0)  # unreadable graphs alone do not show it
        parts = [part if part.shape[1] else np.full((len(part), width), np.nan, np.float32) for part in parts]
        return np.concatenate(parts) if parts else np.empty((0, 0), np.float32)

    def explain(
        self, data: Source, *, target: str | None = None, node: Any = None, **reading: Any
    ) -> list[Explanation | None]:
        """Why each graph gets its prediction of `target`, or of one `node`'s. None for an unreadable row."""
        explainer = Explainer.of(self._predictor, target, node)
        return [explainer(chunk, row) for chunk in self._stream(data, reading) for row in range(len(chunk))]

    def evaluate(self, data: Source, y: Any = None, **reading: Any) -> dict[str, Any]:
        """The metrics over all readable rows. `y` holds the targets if the data does not."""
        predictor, outputs, truths = self._predictor, [], []
        for chunk in self._stream(data, reading, targets=True, y=y):
            outputs.append(predictor.outputs(predictor.batches(chunk)))
            truths.append(chunk.truth(chunk.readable))
        if all(np.isnan(truth.values).all() for truth in truths):
            raise GritformerError(
                f"No readable row has a value of {', '.join(self.targets)} to compare with."
            )
        truth = Labels(np.concatenate([each.exact for each in truths]))
        scores = predictor.score(np.concatenate(outputs, axis=1), truth)
        scores.warn_of_unscorable("these rows")
        return scores.mean | ({"by_target": scores.by_target} if len(self.targets) > 1 else {})

    def _stream(self, data: Source, reading: dict[str, Any], **streaming: Any) -> Iterator[Chunk]:
        return stream(data, self._schema, validated(ReadSettings, reading), **streaming)


def load(
    run: str | Path, backend: Backend = "auto", *, device: Device = "auto", model: ModelName | None = None
) -> Run:
    """The run in a folder that `train` wrote, with the weights of its best epoch.

    A run of your own model needs `model` again: nothing that a run says is ever imported.
    """
    folder = RunFolder(Path(run).expanduser())
    predictor = Predictor.read(folder, backend, device, model)
    return Run(folder.path, folder.read_manifest(), predictor, folder.read_metrics())

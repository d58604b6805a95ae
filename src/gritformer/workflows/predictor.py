"""A run's models and its calibration, from graphs to answers in the user's terms."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
import polars as pl
from jaxtyping import Float
from torch_geometric.data import Batch

from gritformer.data import Chunk, Labels, Schema
from gritformer.data.predictions import Answers, prediction_table
from gritformer.errors import GritformerError, listed, notice
from gritformer.ops import Backend
from gritformer.training.devices import Device, choose_device
from gritformer.training.folder import RunFolder
from gritformer.training.inference import infer, inference_batches
from gritformer.training.memory import Sizes
from gritformer.training.metrics import Scores, score
from gritformer.training.models import Model
from gritformer.training.uncertainty.calibration import Calibration
from gritformer.training.uncertainty.intervals import rows_needed
from gritformer.training.vectors import infer_with_vectors
from gritformer.workflows.models import ModelChoice, ModelName

Outputs = Float[np.ndarray, "members rows outputs"]
Batches = Callable[[], Iterable[Batch]]  # made anew for each member, so that few are in memory at once

_UNCALIBRATED = "it is unfinished or converted"


@dataclass(frozen=True)
class Predictor:
    """An ensemble averages its members' raw outputs: logits, or numbers in the model's units."""

    schema: Schema
    members: list[Model]
    calibration: Calibration | None = None

    @classmethod
    def read(cls, folder: RunFolder, backend: Backend, device: Device, model: ModelName | None) -> Self:
        """An unfinished run gives the members that have weights so far."""
        manifest, is_finished = folder.read_manifest(), folder.is_finished
        choice, members = ModelChoice.for_run(folder.path, manifest, model), []
        for index in range(manifest.settings.training.ensemble):
            own = folder.member(index)
            if index and not (is_finished or own.weights_path.exists()):
                break
            weights, module = (
                own.read_weights(),
                choice.build(manifest.data_schema, manifest.settings, backend, choose_device(device)),
            )
            try:
                module.load_state_dict(weights)
            except RuntimeError:
                whose = "in run.json" if choice.is_built_in else f"that {choice.name} makes now"
                raise GritformerError(f"{own.weights_path} does not belong to the model {whose}.") from None
            members.append(module.eval())
        if not is_finished:
            notice(f"Training in {folder.path} has not finished. These are the best weights so far.")
        was_calibrated = is_finished and manifest.data_fingerprint is not None
        calibration = Calibration.read(folder.calibration_path) if was_calibrated else None
        return cls(manifest.data_schema, members, calibration)

    def batches(self, chunk: Chunk) -> Batches:
        """Of the chunk's readable graphs."""
        groups = list(inference_batches(Sizes.of(self.members[0], chunk, chunk.start), chunk.readable))
        return lambda: map(chunk.batch, groups)

    def outputs(self, batches: Batches) -> Outputs:
        return np.array([infer(member, batches()) for member in self.members], np.float64)

    def values(self, outputs: Outputs) -> Float[np.ndarray, "rows outputs"]:
        """Numbers in the user's units, or calibrated probabilities."""
        return self._decoded(outputs.mean(axis=0))

    def score(self, outputs: Outputs, truth: Labels) -> Scores:
        return score(self.schema, self.values(outputs), truth, self.schema.decode(outputs.mean(axis=0)))

    def table(self, chunk: Chunk, interval: float | None = None) -> pl.DataFrame:
        """The chunk's rows of the table of predictions. Call `check` first."""
        return prediction_table(chunk, self._answers(chunk, interval))

    def _answers(self, chunk: Chunk, interval: float | None) -> Answers:
        batches, domain = self.batches(chunk), self.calibration.domain if self.calibration else None
        if not (domain and len(chunk.readable)):
            return self._answers_from(self.outputs(batches), interval, np.empty(0) if domain else None)
        first, vectors = infer_with_vectors(self.members[0], batches())
        outputs = np.array([first, *(infer(member, batches()) for member in self.members[1:])], np.float64)
        return self._answers_from(outputs, interval, None if vectors is None else domain.distances(vectors))

    def _answers_from(
        self, outputs: Outputs, interval: float | None, distance: Float[np.ndarray, "rows"] | None = None
    ) -> Answers:
        mean, std, bounds = outputs.mean(axis=0), None, None
        if len(outputs) > 1:
            std = np.std([self._decoded(each) for each in outputs], axis=0, ddof=1)
        if interval is not None and self.calibration and self.calibration.intervals:
            half = self.calibration.intervals.half_widths(outputs, interval)
            bounds = self._decoded(mean - half), self._decoded(mean + half)
        return Answers(mean, self._decoded(mean), std, bounds, distance)

    def check(self, interval: float | None) -> None:
        """Refuse an interval that cannot be given, and say what else the table will lack."""
        if interval is not None:
            self._check_interval(interval)
        if self.calibration is None:
            raw = ", and its probabilities are not calibrated" * (self.schema.task != "regression")
            notice(f"This run has no calibration, as {_UNCALIBRATED}. It gives no distance_to_training{raw}.")
        elif self.calibration.domain is None:
            notice(
                "This run gives no distance_to_training. That needs six training rows that the model tells "
                "apart, and in a model of your own an attribute `head` that reads one vector per row."
            )

    def with_interval(self, level: float | None) -> list[str]:
        """The targets that have enough validation rows for it."""
        if level is None or not (intervals := self.calibration.intervals if self.calibration else None):
            return []
        targets = zip(self.schema.targets, intervals.counts, strict=True)
        return [target.name for target, count in targets if count >= rows_needed(level)]

    def _check_interval(self, level: float) -> None:
        if not isinstance(level, Real) or not 0 < level < 1:
            raise GritformerError(f"--interval must be between 0 and 1, such as 0.9 for 90%, not {level!r}.")
        if self.schema.task != "regression":
            raise GritformerError(
                "--interval is for numbers, and this run predicts classes. "
                "Leave it out: the probabilities say how sure the run is."
            )
        if self.calibration is None or self.calibration.intervals is None:
            raise GritformerError(
                f"This run has no calibration to give intervals from, as {_UNCALIBRATED}. "
                "Finish it with --resume, or train a new run, perhaps --from this one."
            )
        counts, needed = self.calibration.intervals.counts, rows_needed(level)
        need = (
            f"An interval of {100 * level:g}% needs at least {needed:,} validation rows with an exact value"
        )
        if (most := max(counts)) < needed:
            lower = (
                f"Ask for at most --interval {1000 * most // (most + 1) / 1000}, or train"
                if most
                else "Train"
            )
            raise GritformerError(f"{need}, and this run had {most:,}. {lower} with more (--split-sizes).")
        if short := [each.name for each in self.schema.targets if each.name not in self.with_interval(level)]:
            notice(f"{need}, so it stays blank for {listed(short)}.")

    def _decoded(self, outputs: Float[np.ndarray, "rows outputs"]) -> Float[np.ndarray, "rows outputs"]:
        scaling = self.calibration.scaling if self.calibration else None
        return self.schema.decode(scaling(outputs) if scaling else outputs)

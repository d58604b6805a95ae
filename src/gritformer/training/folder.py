"""The run folder: its format, and the files in it."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from gritformer.data.schema import Schema
from gritformer.errors import GritformerError
from gritformer.training.job_folder import JobFolder
from gritformer.training.recipe import Recipe
from gritformer.training.tensor_files import Tensors, read_tensors, write_tensors
from gritformer.version import __version__

FORMAT = 1
_OTHER_JOBS = {
    "comparison.json": "a comparison. See its table.md, or give one of its runs/MODEL/seed-S",
    "search.json": "a search. Make a run by training with its best.toml as --recipe",
}


class Manifest(BaseModel):
    """run.json: all that a run is, apart from its weights."""

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())

    format: int = FORMAT
    written_by: str = f"gritformer {__version__}"
    model: str = "grit"
    model_code_hash: str | None = None  # of the file, if the model is the user's own
    settings: Recipe
    data_schema: Schema
    data_fingerprint: str | None = None  # None if the weights were trained elsewhere
    started_from: str | None = None


@dataclass(frozen=True)
class RunFolder(JobFolder):
    holds = "run"

    @property
    def is_finished(self) -> bool:
        return (self.path / "metrics.json").is_file()

    def read_manifest(self) -> Manifest:
        if not self.is_started:
            for name, advice in _OTHER_JOBS.items():
                if (self.path / name).is_file():
                    raise GritformerError(f"{self.path} is not a run, but {advice}.")
            fault = "has no run.json, so it is not a run" if self.path.exists() else "does not exist"
            raise GritformerError(
                f"{self.path} {fault}. Give the folder that `gritformer train --out` wrote."
            )
        content = self.read_json("run.json")
        stored, writer = content.get("format"), content.get("written_by", "a newer version")
        if isinstance(stored, int) and stored > FORMAT:
            raise GritformerError(
                f"{self.path} is a run of format {stored}, written by {writer}. "
                f"This version reads up to format {FORMAT}. Install a newer gritformer."
            )
        try:
            return Manifest.model_validate(content)
        except ValidationError as error:
            fault = ".".join(map(str, error.errors()[0]["loc"])) + ": " + error.errors()[0]["msg"]
            raise GritformerError(
                f"{self.manifest_path} is damaged, or needs a newer gritformer ({fault})."
            ) from None

    def read_metrics(self) -> dict[str, Any]:
        """Empty until the run has finished."""
        metrics = self.read_json("metrics.json") if self.is_finished else {}
        if self.is_finished and not {"parameters", "val", "test"} <= metrics.keys():
            raise GritformerError(
                f"{self.path / 'metrics.json'} is damaged. Delete it, and --resume writes it again."
            )
        return metrics

    def write_manifest(self, manifest: Manifest) -> None:
        self.write_json("run.json", manifest.model_dump(mode="json"))

    @property
    def weights_path(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def calibration_path(self) -> Path:
        return self.path / "calibration.safetensors"

    def member(self, index: int) -> "RunFolder":
        """Where an ensemble's member keeps its weights, history and checkpoints. The first is 0."""
        return RunFolder(self.path / "members" / str(index + 1), self.is_writer) if index else self

    def read_weights(self) -> Tensors:
        if not self.weights_path.is_file():
            raise GritformerError(
                f"{self.path} has no weights.safetensors. Training with --resume writes it from the "
                "checkpoint. If the run had finished, delete its metrics.json first."
            )
        return read_tensors(self.weights_path)[0]

    def write_weights(self, weights: Tensors) -> None:
        if self.is_writer:
            write_tensors(self.weights_path, weights)

    def write_history(self, rows: Sequence[Mapping[str, object]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        self.write_text("history.csv", text.getvalue())

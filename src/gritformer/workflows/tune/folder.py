"""A search's folder: its trials so far, and the best one as a recipe."""

from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, ValidationError

from gritformer.data import write_table
from gritformer.errors import GritformerError
from gritformer.training.job_folder import JobFolder
from gritformer.training.metrics import less_is_better
from gritformer.training.recipe import Recipe


class Trial(BaseModel):
    state: Literal["finished", "pruned", "failed"] = "failed"
    settings: dict[str, Any]
    score: float | None = None  # of the best epoch so far
    progress: dict[int, float] = {}  # the score after each tenth of training
    seconds: float = 0.0


class Search(BaseModel):
    """search.json."""

    model_config = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    model: str
    base: Recipe
    varied: list[str]
    data_fingerprint: str
    metric: str
    trials: list[Trial] = []

    @property
    def best(self) -> Trial | None:
        finished = [trial for trial in self.trials if trial.state == "finished"]
        choose = min if less_is_better(self.metric) else max
        return choose(finished, key=lambda trial: trial.score or 0.0, default=None)

    @property
    def seconds(self) -> float:
        return sum(trial.seconds for trial in self.trials)


class SearchFolder(JobFolder):
    holds = "search"

    @property
    def recipe_path(self) -> Path:
        return self.path / "best.toml"

    def resumed(self, asked: Search) -> Search:
        """With the trials so far, if this folder holds the same search."""
        if not self.is_started:
            return asked
        try:
            earlier = Search.model_validate(self.read_json("search.json"))
        except ValidationError:
            raise GritformerError(f"{self.manifest_path} is damaged, or needs a newer gritformer.") from None
        ignored: Any = {"trials": True, "base": {"data"}}  # the fingerprint stands for the data's settings
        if earlier.model_dump(exclude=ignored) != asked.model_dump(exclude=ignored):
            raise GritformerError(
                f"{self.path} was started on other data or with other settings. "
                "Repeat the command that started it, or choose another --out."
            )
        return asked.model_copy(update={"trials": earlier.trials})

    def write(self, search: Search) -> None:
        self.write_json("search.json", search.model_dump(mode="json"))
        if best := search.best:
            self.write_text(self.recipe_path.name, search.base.merged(best.settings).as_toml())
        values = dict([*search.base.model, *search.base.training])
        rows = [
            {
                "trial": number,
                "state": trial.state,
                f"val_{search.metric}": trial.score,
                "seconds": trial.seconds,
            }
            | {name: trial.settings.get(name, values[name]) for name in search.varied}
            for number, trial in enumerate(search.trials)
        ]
        if rows:
            write_table(self.path / "trials.csv", pl.DataFrame(rows, infer_schema_length=None))

"""An Optuna search, which looks at the validation rows alone."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import optuna
import torch
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState, create_trial

from gritformer.data import Dataset, Source, benchmark_named, prepare
from gritformer.errors import GritformerError
from gritformer.ops import Backend
from gritformer.training.devices import Device, choose_device, own_generators
from gritformer.training.display import Display
from gritformer.training.folder import RunFolder
from gritformer.training.interrupts import Interrupted
from gritformer.training.metrics import choose_metric, less_is_better
from gritformer.validation import require_positive, whole
from gritformer.workflows.fitting import make_trainer
from gritformer.workflows.models import ModelChoice, ModelName
from gritformer.workflows.settings import by_key, choose_settings
from gritformer.workflows.tune.folder import Search, SearchFolder, Trial
from gritformer.workflows.tune.space import search_space

_TRIALS = 30
_STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def tune(
    data: Source,
    out: str | Path,
    *,
    trials: int | None = None,
    minutes: float | None = None,
    y: Any = None,
    model: ModelName | None = None,
    recipe: str | Path | None = None,
    backend: Backend = "auto",
    device: Device = "auto",
    resume: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Path:
    """Search for the settings with the best validation score, and return the recipe file that holds them.

    It stops after `trials` trials or `minutes` of training, counting those before a `resume`. The other
    keywords are those of `train`. A setting that is given is not varied.
    """
    most = whole("--trials", trials) if trials is not None else _TRIALS if minutes is None else math.inf
    if minutes is not None:
        require_positive(minutes=minutes)
    folder, display = SearchFolder(Path(out).expanduser()), Display(quiet)
    choice, benchmark = ModelChoice.named(model or "grit"), benchmark_named(data)
    device = choose_device(device)
    base = choose_settings(choice, recipe or (benchmark.name if benchmark else None), settings)
    with folder.claimed(resume), own_generators(device), _optuna_silenced():
        dataset = prepare(benchmark or data, base.data, base.training.seed, y=y)
        display.say(dataset.describe())
        space = search_space(choice, base, by_key(settings), dataset.schema.level)
        metric = choose_metric(dataset.schema, base.training)
        asked = Search(
            model=choice.name,
            base=base,
            varied=list(space),
            data_fingerprint=dataset.fingerprint,
            metric=metric,
        )
        search, budget = folder.resumed(asked), 60 * (minutes or math.inf)
        searcher = _Searcher(search, space, choice, dataset, backend, device, budget)
        while (
            len(search.trials) < most and search.seconds < budget and (trial := searcher.next_trial(display))
        ):
            search.trials.append(trial)
            folder.write(search)
            score = "" if trial.score is None else f"  val {metric} {trial.score:.4g}"
            best = search.trials.index(search.best or trial)
            display.say(f"trial {len(search.trials) - 1} {trial.state}{score}  best trial {best}")
        folder.write(search)
    return folder.recipe_path


class _OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class _Searcher:
    search: Search
    space: dict[str, BaseDistribution]
    choice: ModelChoice
    dataset: Dataset
    backend: Backend
    device: torch.device
    budget: float  # seconds

    def next_trial(self, display: Display) -> Trial | None:
        """None if the time ran out. The first trial is the recipe as it is, and is never cut short."""
        is_first, started = not self.search.trials, time.monotonic()
        asked = self._study().ask({} if is_first else self.space)
        trial = Trial(settings={name: _rounded(value) for name, value in asked.params.items()})
        deadline = math.inf if is_first else started + self.budget - self.search.seconds
        try:
            self._train(trial, asked, deadline)
            trial.state = "finished"
        except optuna.TrialPruned:
            trial.state = "pruned"
        except _OutOfTimeError:
            return None
        except Interrupted as stop:
            message = f"Stopped, and kept {len(self.search.trials)} trials. Add --resume to go on."
            raise Interrupted(message, stop.signal_number) from None
        except GritformerError:
            if is_first:
                raise
            display.say(f"These settings diverge or do not fit in memory: {trial.settings}")
        trial.seconds = round(time.monotonic() - started, 1)
        return trial

    def _train(self, trial: Trial, asked: optuna.Trial, deadline: float) -> None:
        metric = self.search.metric

        def on_epoch(row: Mapping[str, Any]) -> None:
            trial.score = trainer.position.history[trainer.position.best_epoch - 1][f"val_{metric}"]
            if trial.score is None:
                raise GritformerError(f"The validation rows give no {metric}. Add --set metric=loss.")
            # By tenths, since smaller batches may get fewer epochs.
            if (tenth := 10 * row["epoch"] // trainer.settings.epochs) not in trial.progress:
                trial.progress[tenth] = trial.score
                asked.report(trial.score, tenth)
            if tenth < 10 and asked.should_prune():
                raise optuna.TrialPruned
            if tenth < 10 and time.monotonic() > deadline:
                raise _OutOfTimeError

        with TemporaryDirectory() as scratch:
            recipe = self.search.base.merged(trial.settings)
            trainer = make_trainer(
                self.choice, recipe, self.dataset, RunFolder(Path(scratch)), self.backend, self.device
            )
            trainer.fit(Display(quiet=True), on_epoch)

    def _study(self) -> optuna.Study:
        """Made anew for each trial, so that a resumed search draws what an unbroken one would."""
        search = self.search
        seed = (search.base.training.seed + len(search.trials)) % 2**32
        study = optuna.create_study(
            direction="minimize" if less_is_better(search.metric) else "maximize",
            sampler=optuna.samplers.TPESampler(n_startup_trials=6, seed=seed),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3),
        )
        study.add_trials(
            create_trial(
                state=_STATES[trial.state],
                value=None if trial.state == "failed" else trial.score,
                params=trial.settings,
                distributions={name: self.space[name] for name in trial.settings},
                intermediate_values=trial.progress,
            )
            for trial in search.trials
        )
        return study


def _rounded(value: Any) -> Any:
    return float(f"{value:.2g}") if isinstance(value, float) else value


@contextmanager
def _optuna_silenced() -> Iterator[None]:
    usual = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(usual)

"""Scores in the user's units, for each target and averaged over the targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from jaxtyping import Float, Int
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score

from gritformer.data.labels import Labels
from gritformer.data.schema import Schema
from gritformer.errors import GritformerError, notice
from gritformer.training.settings import Metric, TrainingSettings

Values = dict[str, float | None]  # None where a metric is not defined

_OF_NUMBERS = ("mae", "rmse", "r2", "spearman")
_OF_LOGARITHMS = ("log_mae", "log_rmse", "log_r2")
_OF_CLASSES = ("accuracy", "balanced_accuracy", "roc_auc", "average_precision")


@dataclass(frozen=True)
class Scores:
    by_target: dict[str, Values]
    unscorable: dict[str, str]
    """The targets that some metrics are not defined for, and why."""

    @property
    def mean(self) -> Values:
        """Each metric over the targets that it is defined for."""
        targets = list(self.by_target.values())
        defined = {name: [x for each in targets if (x := each[name]) is not None] for name in targets[0]}
        return {name: fmean(values) if values else None for name, values in defined.items()}

    def warn_of_unscorable(self, rows: str) -> None:
        for target, reason in self.unscorable.items():
            left_out = ", ".join(name for name, value in self.by_target[target].items() if value is None)
            notice(f"The target {target!r} has {reason} in {rows}, so it is left out of {left_out}.")


def score(
    schema: Schema,
    predictions: Float[np.ndarray, "rows outputs"],
    truth: Labels,
    uncalibrated: Float[np.ndarray, "rows outputs"] | None = None,
) -> Scores:
    """`predictions` are numbers in the user's units, or probabilities. Gaps and mere bounds do not count.

    The `uncalibrated` probabilities, if given, choose the class.
    """
    known, choosing = ~np.isnan(truth.exact), predictions if uncalibrated is None else uncalibrated
    by_target, unscorable = {}, {}
    for index, (target, columns) in enumerate(zip(schema.targets, schema.output_slices, strict=True)):
        rows = known[:, index]
        actual, predicted = truth.values[rows, index], predictions[rows, columns]
        values: dict[str, float] = {}
        if not len(actual):
            unscorable[target.name] = "no known value"
        elif schema.task == "regression":
            values = _score_numbers(actual, predicted[:, 0], target.log)
        else:
            values = _score_classes(actual.astype(int), predicted, choosing[rows, columns])
        if len(actual) and not np.ptp(actual):
            unscorable[target.name] = "only one value" if schema.task == "regression" else "only one class"
        by_target[target.name] = {
            name: float(values[name]) if np.isfinite(values.get(name, np.nan)) else None
            for name in _metric_names(schema)
        }
    return Scores(by_target, unscorable)


def choose_metric(schema: Schema, settings: TrainingSettings) -> Metric:
    """What picks the best epoch. For numbers the loss does, since it puts all targets on one scale."""
    if settings.metric is None:
        if schema.task == "regression":
            return "loss"
        return "accuracy" if schema.task == "multiclass" else "roc_auc"
    if settings.metric not in (fitting := ("loss", *_metric_names(schema))):
        raise GritformerError(
            f"The metric {settings.metric} does not fit a {schema.task} task. "
            f"Choose from: {', '.join(fitting)}."
        )
    return settings.metric


def headline(values: Mapping[str, float | None], metric: Metric, settings: TrainingSettings) -> str:
    """The metric to show: the one that chooses, or in place of the loss its like in the user's units."""
    name = "mae" if settings.loss == "mae" else "rmse"
    wanted = (f"log_{name}", name) if metric == "loss" else (metric,)
    return next((name for name in wanted if values.get(name) is not None), "loss")


def less_is_better(metric: str) -> bool:
    return metric.removeprefix("log_") in ("loss", "mae", "rmse")


def merit(values: Mapping[str, float | None], metric: Metric) -> tuple[float, float]:
    """More is better. The loss breaks ties, and decides alone where the metric is not defined."""
    sign = -1 if less_is_better(metric) else 1
    value = values[metric]
    return -np.inf if value is None else sign * value, -(values["loss"] or 0.0)


def _metric_names(schema: Schema) -> tuple[str, ...]:
    if schema.task != "regression":
        return _OF_CLASSES
    return _OF_NUMBERS + (_OF_LOGARITHMS if any(target.log for target in schema.targets) else ())


@np.errstate(all="ignore")  # early in training, an undone logarithm can overflow
def _score_numbers(
    actual: Float[np.ndarray, "rows"], predicted: Float[np.ndarray, "rows"], log: bool = False
) -> dict[str, float]:
    errors = predicted - actual
    values = {"mae": np.abs(errors).mean(), "rmse": np.sqrt(np.mean(errors**2))}
    if np.ptp(actual):
        values["r2"] = 1 - np.mean(errors**2) / actual.var()
        values["spearman"] = spearmanr(actual, predicted).statistic if np.ptp(predicted) else 0.0
    if log:
        of_logarithms = _score_numbers(np.log10(actual), np.log10(predicted))
        values |= {f"log_{name}": value for name, value in of_logarithms.items()}
    return values


def _score_classes(
    actual: Int[np.ndarray, "rows"],
    probabilities: Float[np.ndarray, "rows outputs"],
    choosing: Float[np.ndarray, "rows outputs"],
) -> dict[str, float]:
    is_binary = probabilities.shape[1] == 1
    if is_binary:
        probabilities, choosing = (np.hstack([1 - each, each]) for each in (probabilities, choosing))
    predicted, seen = choosing.argmax(1), np.unique(actual)
    values = {"accuracy": np.mean(predicted == actual)}
    if len(seen) > 1:
        values["balanced_accuracy"] = recall_score(actual, predicted, labels=seen, average="macro")
        rankings = [(actual == label, probabilities[:, label]) for label in ([1] if is_binary else seen)]
        values["roc_auc"] = fmean(roc_auc_score(*ranking) for ranking in rankings)
        values["average_precision"] = fmean(average_precision_score(*ranking) for ranking in rankings)
    return values

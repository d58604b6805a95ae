"""What a comparison found, ready to be tabulated or drawn."""

from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Self

from gritformer.errors import notice
from gritformer.report.published import Published, published_figures

# Our label for a published model that goes by another.
_SAME_MODEL = {
    "gcn-virtual": "gcn+virtual",
    "gin-virtual": "gin+virtual",
    "transformer+lappe": "transformer",
    "san+lappe": "san",
}
_METRIC_TITLES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R2",
    "roc": "ROC",
    "auc": "AUC",
    "spearman": "Spearman",
}


@dataclass(frozen=True)
class Line:
    """One model, with a value for each of its finished runs."""

    label: str
    val: list[float] = field(default_factory=list)
    test: list[float] = field(default_factory=list)
    parameters: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    published: Published | None = None


@dataclass(frozen=True)
class Comparison:
    lines: list[Line]
    metric: str
    less_is_better: bool
    repeats: int  # the runs planned for each model
    regenerated: str | None = None  # the benchmark that the data imitates
    published_only: list[Line] = field(default_factory=list)

    @property
    def metric_title(self) -> str:
        return " ".join(_METRIC_TITLES.get(word, word) for word in self.metric.split("_"))

    @property
    def direction(self) -> str:
        return f"{'lower' if self.less_is_better else 'higher'} is better"

    @property
    def data_note(self) -> str:
        return (
            f"Our runs are on regenerated {self.regenerated}, not the published data."
            if self.regenerated
            else ""
        )

    @property
    def has_test(self) -> bool:
        return any(line.test for line in self.lines)

    @property
    def has_published(self) -> bool:
        return any(line.published for line in self.lines + self.published_only)

    def beside_published(self, benchmark: str) -> Self:
        """With each line's published figure and, unless these are ablations, those of the other models."""
        models, ablations = (
            published_figures().get(name, []) for name in (benchmark, f"{benchmark}-ablation")
        )
        if models[0].metric != self.metric:
            notice(
                f"The published figures of {benchmark} are left out, because they are of {models[0].metric}. "
                f"To compare by that, add --set metric={models[0].metric}."
            )
            return self
        figures = {
            _SAME_MODEL.get(each.model.lower(), each.model.lower()): each for each in models + ablations
        }
        lines = [replace(line, published=figures.get(line.label.lower())) for line in self.lines]
        shown = {line.published for line in lines}
        others = [] if shown & set(ablations) else [each for each in models if each not in shown]
        return replace(
            self, lines=lines, published_only=[Line(each.model, published=each) for each in others]
        )


def mean_and_deviation(values: list[float]) -> tuple[float, float | None]:
    """The deviation is the sample's, and one value has none."""
    return fmean(values), stdev(values) if len(values) > 1 else None

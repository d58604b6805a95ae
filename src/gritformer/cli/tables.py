"""Results as text."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gritformer.errors import counted

if TYPE_CHECKING:
    from gritformer.workflows.predict import Written


def print_scores(rows: Mapping[str, Mapping[str, Any]]) -> None:
    """A row of metrics under each label. Plain text, so that a wide table is never cut to fit a terminal."""
    names = list(next(iter(rows.values())))
    table = [["", *names]]
    table += [
        [" ".join(label.split()), *(_number(values[name]) for name in names)]
        for label, values in rows.items()
    ]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for label, *cells in table:
        print(label.ljust(first), *map(str.rjust, cells, widths), sep="  ")


def print_run_scores(metrics: Mapping[str, Any]) -> None:
    """An unfinished or a converted run has none."""
    if parts := {part: metrics[part] for part in ("val", "test") if metrics.get(part)}:
        print_scores(parts)


def print_lines(lines: Mapping[str, str]) -> None:
    width = max(map(len, lines)) + 1
    for title, text in lines.items():
        print(f"{title}:".ljust(width), text)


def print_written(what: str, written: "Written", out: Path, resumed: bool) -> None:
    rows, skipped, unit, ranking = written
    whose = "the nodes of " * (unit == "graph") + counted(rows, unit)
    if ranking:
        whose = f"{whose}, cut to at most {ranking.count:,} with {ranking},"
    count = f"At least {skipped:,}" if resumed else f"{skipped:,}"
    where = "" if ranking else ": see the column skip_reason"
    print(f"{what} for {whose} are in {out}." + f" {count} could not be read{where}." * bool(skipped))


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"

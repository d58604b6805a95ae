"""Reading the targets' cells as numbers or classes, and inferring which they are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from jaxtyping import Bool, Float, Int

from gritformer.data import cells
from gritformer.data.labels import Labels
from gritformer.data.rows import Rows
from gritformer.data.schema import Target
from gritformer.data.settings import Censoring, DataSettings, Task
from gritformer.errors import GritformerError, listed, notice, unknown_name

MOST_CLASSES = 1000
_FEW_INTEGERS = 20  # up to here, whole numbers may as well be classes as amounts
_RELATION = r"^(<=?|>=?|≤|≥|=)\s*"
_CLASS_COLUMN = r"(.*_)?(class|label|category)"
_UNMEASURED = r"(?i)n[./]?[adt]\.?|not[ _](determined|tested|measured|available)|unknown|missing|\?|--?"
_NEGATIVE = r"(?i)^(false|no|n|f|neg.*|benign|control|decoy|in.+|un.+|no[nt].+|.*-)$"
_POSITIVE = r"(?i)^(true|yes|y|t|pos.*|active|toxic|hit|.*\+)$"


@dataclass(frozen=True)
class TargetCells:
    """One target's texts, with null for gaps and for rows that are not used."""

    rows: Rows
    column: str
    texts: pl.Series

    @property
    def name(self) -> str:
        return self.texts.name

    @cached_property
    def filled(self) -> Bool[np.ndarray, "rows"]:
        return self.texts.is_not_null().to_numpy()

    @cached_property
    def bound(self) -> Int[np.ndarray, "rows"]:
        above, below = (
            self.texts.str.contains(sign).fill_null(False).to_numpy() for sign in ("^[>≥]", "^[<≤]")
        )
        return above.astype(np.int8) - below

    @cached_property
    def numbers(self) -> Float[np.ndarray, "rows"]:
        """NaN for all that is not a finite number or a bound."""
        numbers = self.rows.numbers(self.texts.str.replace(r'^="(.*)"$', "$1").str.replace(_RELATION, ""))
        return np.where(np.isfinite(numbers), numbers, np.nan)

    @cached_property
    def words(self) -> Bool[np.ndarray, "rows"]:
        return self.filled & np.isnan(self.numbers)

    @cached_property
    def keys(self) -> pl.Series:
        """Equal for the spellings of one class: 1 and 1.0, or Active and active."""
        is_number = pl.Series(~np.isnan(self.numbers) & (self.bound == 0))
        return (
            pl.Series(self.numbers + 0.0).cast(pl.String).zip_with(is_number, self.texts.str.to_lowercase())
        )

    def refuse(self, faulty: Bool[np.ndarray, "rows"], complaint: str) -> None:
        """Stop at the first faulty cell, if there is one."""
        if faulty.any():
            row, others = int(faulty.argmax()), int(faulty.sum()) - 1
            cell = f"{self.texts[row][:60]!r} in column {self.name!r}" + (
                f" (and {others:,} more)" * bool(others)
            )
            raise GritformerError(f"{self.rows.place(row)}: {cell} {complaint}")


def target_cells(
    rows: Rows, columns: Sequence[str], used: np.ndarray, missing: Sequence[str]
) -> list[TargetCells]:
    found = []
    for column in columns:
        for texts in rows.expanded(column):
            texts = texts.set(cells.is_missing(texts, missing) | pl.Series(~used), None)
            if (none := texts == "None").any() and texts.filter(~none).str.contains(r"^[-+.\d]").all():
                texts = texts.set(none.fill_null(False), None)  # among numbers, Python's gap; else a class
            found.append(TargetCells(rows, column, texts))
    return found


def infer_task(found: list[TargetCells], settings: DataSettings) -> tuple[Task, list[Target]]:
    for each in found:
        if not each.filled.any():
            raise GritformerError(f"{each.rows.block.origin}: the target {each.name!r} has no values.")
    origin = found[0].rows.block.origin
    if settings.task is not None:
        numeric = settings.task == "regression"
    elif settings.log_target or settings.censored:
        numeric = True
    else:
        verdicts = {_is_numeric(each): each.name for each in reversed(found)}
        if len(verdicts) > 1:
            raise GritformerError(
                f"{origin}: {verdicts[True]!r} holds amounts and {verdicts[False]!r} classes, "
                "but a run has one kind of target. "
                "Pass --task regression to treat all as amounts, or train a run for each."
            )
        numeric = True in verdicts

    needless = ("balance_classes", "positive") if numeric else ("log_target", "censored")
    for name in (name for name in needless if getattr(settings, name)):
        kind = "regression" if numeric else "classification"
        raise GritformerError(f"--{name.replace('_', '-')} does not apply to {kind}, which this task is.")
    if numeric:
        return "regression", [
            Target(name=each.name, column=each.column, log=settings.log_target) for each in found
        ]

    classes = [_classes(each, found) for each in found]
    if settings.task != "multiclass" and all(len(labels) == 2 for labels in classes):
        task: Task = "binary" if len(found) == 1 else "multilabel"
        classes = [_positive_last(labels, settings.positive) for labels in classes]
    elif settings.task in ("binary", "multilabel") or settings.positive:
        each, labels = max(zip(found, classes, strict=True), key=lambda pair: len(pair[1]))
        raise GritformerError(
            f"{origin}: {each.name!r} must have two classes for this task, and has {listed(labels)}. "
            "Pass --task multiclass, or name those that mean a gap with --missing."
        )
    else:
        task = "multiclass"
    pairs = zip(found, classes, strict=True)
    return task, [Target(name=each.name, column=each.column, classes=labels) for each, labels in pairs]


def read_labels(found: list[TargetCells], targets: list[Target], censored: Censoring | None) -> Labels:
    values = [
        _class_indices(each, target) if target.classes else _amounts(each, target, censored)
        for each, target in zip(found, targets, strict=True)
    ]
    bound = np.column_stack([each.bound for each in found]) if censored == "bound" else None
    return Labels(np.column_stack(values), bound)


def _is_numeric(found: TargetCells) -> bool:
    numbers = found.numbers[~np.isnan(found.numbers)]
    with_units = found.texts.str.contains(r"^[-+~]?[.,]?\d").sum() > max(found.filled.sum() / 2, 0)
    if found.bound.any() and len(numbers):
        return True
    if found.words.any():
        if len(numbers) or with_units:
            _refuse_words(found, ", or pass --task classification if these are classes")
        return False
    distinct = np.unique(numbers)
    if set(distinct) <= {0, 1} or set(distinct) == {-1, 1}:
        return False
    if len(distinct) == 1 or found.texts.str.contains(r"[.,eE]").any():
        return True
    # In files of graphs, integers are categories.
    if found.column == "y" and not found.rows.block.of_molecules:
        if len(distinct) <= _FEW_INTEGERS or len(distinct) == np.ptp(distinct) + 1:
            return False
    elif len(distinct) > _FEW_INTEGERS or np.ptp(distinct) > 2 * _FEW_INTEGERS:
        return True
    holds = f"{found.rows.block.origin}: {found.name!r} holds the whole numbers "
    holds += listed([int(number) for number in distinct])
    # Counts have a 0 or a gap sooner or later, and classes are numbered without one.
    from_one = np.array_equal(distinct, np.arange(len(distinct)) + 1) and len(numbers) >= 2 * len(distinct)
    if from_one or re.fullmatch(_CLASS_COLUMN, cells.folded(found.column)):
        notice(f"{holds}, which are read as classes. If they are amounts, pass --task regression.")
        return False
    raise GritformerError(
        f"{holds}, which could be classes or amounts. "
        "Settle it with --task classification or --task regression."
    )


def _refuse_words(found: TargetCells, alternative: str = "") -> None:
    found.refuse(
        found.words,
        "is not a number. Write a plain number without a unit, "
        f"or treat it as a gap with --missing TEXT{alternative}.",
    )


def _amounts(found: TargetCells, target: Target, censored: Censoring | None) -> Float[np.ndarray, "rows"]:
    _refuse_words(found)
    if censored is None:
        found.refuse(
            found.bound != 0,
            "is a bound, not a number. Train with --censored bound to use it as one, or --censored drop.",
        )
    values = np.where(found.bound != 0, np.nan, found.numbers) if censored == "drop" else found.numbers
    if target.log:
        found.refuse(values <= 0, "has no logarithm. Correct it, or train without --log-target.")
    found.refuse(np.abs(values) > 1e30, "is too large to compute with. Use larger units.")
    return values


def _spellings(found: TargetCells) -> dict[str, str]:
    """Each class's commonest spelling, by its key."""
    counts = pl.DataFrame({"key": found.keys, "text": found.texts}).drop_nulls().group_by("key", "text").len()
    return dict(counts.sort("len", "text").select("key", "text").iter_rows())


def _classes(found: TargetCells, all_targets: list[TargetCells]) -> list[str]:
    spellings = _spellings(found)
    where = f"{found.rows.block.origin}: the target {found.name!r}"
    if len(spellings) == 1:  # one of many assays may have no hit, and share its labels with the others
        spellings = {key: text for each in all_targets for key, text in _spellings(each).items()}
        if len(spellings) != 2:
            raise GritformerError(
                f"{where} has only the class {found.texts.drop_nulls()[0]!r}. If it is an amount, "
                "pass --task regression."
            )
        notice(f"{where} has only one class.")
    if len(spellings) > MOST_CLASSES or len(spellings) == found.filled.sum() > _FEW_INTEGERS:
        raise GritformerError(
            f"{where} has {len(spellings):,} different values, too many for classes. "
            "Check --target and --task."
        )
    for text in (text for text in spellings.values() if re.fullmatch(_UNMEASURED, text)):
        if len(spellings) > 2:
            notice(f"{where} has {text!r} as a class. If it means a gap, pass --missing={text!r}.")
    numeric = not (found.words.any() or found.bound.any()) and all(key[-1].isdigit() for key in spellings)
    return [spellings[key] for key in sorted(spellings, key=float if numeric else str)]


def _positive_last(labels: list[str], positive: str | None) -> list[str]:
    if positive is not None:
        if (chosen := cells.column_named(positive, labels)) is None:
            raise unknown_name("class", positive, labels)
        return sorted(labels, key=lambda label: label == chosen)
    texts = pl.Series(labels)
    score = texts.str.contains(_POSITIVE).cast(int) - texts.str.contains(_NEGATIVE).cast(int)
    return labels[::-1] if score[0] > score[1] else labels


def _class_indices(found: TargetCells, target: Target) -> Float[np.ndarray, "rows"]:
    keys = TargetCells(found.rows, found.column, pl.Series(target.classes)).keys
    indices = found.keys.replace_strict(
        keys, range(len(keys)), default=None, return_dtype=pl.Float64
    ).to_numpy()
    found.refuse(
        found.filled & np.isnan(indices), f"is not one of the run's classes, {listed(target.classes)}."
    )
    return indices

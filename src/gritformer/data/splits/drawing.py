"""Drawing a split. Every kind lines up groups of rows in some order, and cuts the line."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from jaxtyping import Bool, Float, Int

from gritformer.data.block import FILE_PART, IDENTITY, SCAFFOLD
from gritformer.data.rows import Rows
from gritformer.data.settings import DataSettings
from gritformer.data.splits.dates import read_times
from gritformer.data.splits.plan import TEST, TRAIN, UNUSED, VAL, Plan
from gritformer.errors import GritformerError, notice


def assign_parts(
    plan: Plan,
    rows: Rows,
    given: Int[np.ndarray, "rows"] | None,
    classes: Float[np.ndarray, "rows targets"] | None,
    settings: DataSettings,
    seed: int,
) -> Int[np.ndarray, "rows"]:
    """Each row's part: as given, as its file says, or else drawn."""
    rng = np.random.default_rng(seed)
    separate = separate_parts(rows)
    parts = np.where(separate != UNUSED, separate, TRAIN if given is None else given).astype(np.int8)
    parts[~rows.readable] = UNUSED
    shares = np.array(settings.split_sizes)
    shares[[part for part in (VAL, TEST) if (separate == part).any()]] = 0
    strata = np.zeros(len(parts), int) if classes is None else _strata(classes)

    def draw(plan: Plan, shares: Sequence[float] | np.ndarray) -> np.ndarray:
        """Cut the rows that are still in training into pieces of these shares."""
        free = parts == TRAIN
        groups = np.unique(_groups(plan, rows, free, settings)[free], return_inverse=True)[1]
        sizes, needed = np.bincount(groups), np.count_nonzero(shares)
        if len(sizes) < needed:
            units = "rows" if plan.kind == "random" else "groups"
            raise GritformerError(
                f"{rows.block.origin} has {len(sizes)} distinct usable {units}, too few for {needed} parts "
                f"(split: {plan}). Add data, or choose another --split or --split-sizes."
            )
        shares = np.divide(shares, np.sum(shares))
        if plan.kind == "time":
            order = np.arange(len(sizes))
        elif plan.kind == "random":
            order = _stratified(sizes, strata[free][np.unique(groups, return_index=True)[1]], rng)
        else:  # a large group would swamp validation or test, so it goes to the front, into training
            large = sizes > shares[shares > 0].min() * sizes.sum() / 2
            order = np.lexsort((rng.random(len(sizes)), ~large))
        pieces = np.full(len(parts), UNUSED)
        pieces[free] = _cut(sizes, order, shares)[groups]
        return pieces

    if plan.folds is not None:
        if settings.fold >= plan.folds:
            raise GritformerError(
                f"There is no fold {settings.fold}: --fold must be from 0 to {plan.folds - 1}."
            )
        folds = draw(plan, np.ones(min(plan.folds, len(parts) + 1)))
        parts[folds == settings.fold] = TEST if shares[TEST] else VAL
    elif given is None:
        parts = np.where(parts == TRAIN, draw(plan, shares), parts).astype(np.int8)
    if not (parts == VAL).any() and (parts == TRAIN).any():
        if given is not None:
            notice("The split has no validation rows, so some are drawn from the training rows.")
        share = settings.split_sizes[VAL]
        parts[draw(plan if given is None else Plan("random"), [1 - share, share]) == VAL] = VAL
    return parts


def separate_parts(rows: Rows) -> Int[np.ndarray, "rows"]:
    """The part of each row that came from a validation or test file."""
    return rows.block.table[FILE_PART].replace(TRAIN, UNUSED).to_numpy()[rows.graph]


def _groups(plan: Plan, rows: Rows, free: Bool[np.ndarray, "rows"], settings: DataSettings) -> np.ndarray:
    """A key that is equal for rows that must stay together."""
    table = rows.block.table
    if plan.kind == "random":
        together = IDENTITY in table and rows.level == "graph"
        return table[IDENTITY].fill_null(0).to_numpy() if together else np.arange(len(free))
    if plan.kind == "scaffold":
        if SCAFFOLD not in table:
            raise GritformerError(f"A scaffold split needs molecules, and {rows.block.origin} holds graphs.")
        return table[SCAFFOLD].fill_null(0).to_numpy()[rows.graph]
    texts = rows.column(plan.argument).set(pl.Series(~free), None)
    for row in np.flatnonzero(free & texts.is_null().to_numpy())[:1]:
        raise GritformerError(f"{rows.place(row)}: column {texts.name!r} is blank, and the split needs it.")
    if plan.kind == "time":
        return read_times(texts, rows, settings.date_format)
    return texts.rank("dense").fill_null(0).to_numpy()


def _strata(classes: Float[np.ndarray, "rows targets"]) -> Int[np.ndarray, "rows"]:
    """Each row's rarest class over all targets, as one number."""
    strata, rarity = np.full(len(classes), -1), np.full(len(classes), np.inf)
    for target, column in enumerate(classes.T):
        labels = np.nan_to_num(column, nan=-1).astype(int) + 1
        counts = np.where(labels > 0, np.bincount(labels)[labels], np.inf)
        strata = np.where(counts < rarity, labels * classes.shape[1] + target, strata)
        rarity = np.minimum(counts, rarity)
    return strata


def _stratified(
    sizes: Int[np.ndarray, "groups"], strata: Int[np.ndarray, "groups"], rng: np.random.Generator
) -> Int[np.ndarray, "groups"]:
    """A random order along which every stratum is spread evenly, so that any cut is stratified."""
    shuffled = rng.permutation(len(sizes))
    groups = pl.DataFrame({"size": sizes[shuffled], "stratum": strata[shuffled]})
    size = pl.col("size")
    position = groups.select(((size.cum_sum() - size / 2) / size.sum()).over("stratum")).to_series()
    return shuffled[np.argsort(position.to_numpy(), kind="stable")]


def _cut(
    sizes: Int[np.ndarray, "groups"], order: Int[np.ndarray, "groups"], shares: Float[np.ndarray, "pieces"]
) -> Int[np.ndarray, "groups"]:
    """Each group's piece. Every piece with a share gets at least one group."""
    wanted = np.flatnonzero(shares)
    middles = (np.cumsum(sizes[order]) - sizes[order] / 2) / sizes.sum()
    pieces, start = np.empty(len(sizes), int), 0
    for later, piece, end in zip(range(len(wanted))[::-1], wanted, np.cumsum(shares[wanted]), strict=True):
        stop = int(np.clip(np.searchsorted(middles, end), start + 1, len(sizes) - later))
        pieces[order[start:stop]], start = piece, stop
    return pieces

"""Giving every model the same number of parameters, by its width."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from gritformer.data import Schema
from gritformer.errors import notice
from gritformer.training.models import count_parameters
from gritformer.workflows.compare.rows import Row

_TOLERANCE = 0.1


def parameters_of(row: Row, schema: Schema) -> int:
    return count_parameters(row.model.build(schema, row.resolved(), "auto"))


def within_budget(row: Row, schema: Schema, budget: int) -> Row:
    """The row at the width that comes nearest.

    A width is a multiple of the heads. Where that is too coarse they are halved, unless the user set them.
    """
    recipe = row.resolved()
    used, heads = row.model.settings_used(recipe), recipe.model.heads

    def sized(heads: int, head_width: int) -> Row:
        size = {
            key: value for key, value in {"heads": heads, "width": heads * head_width}.items() if key in used
        }
        return replace(row, settings=row.settings | size)

    @cache
    def count(heads: int, head_width: int) -> int:
        return parameters_of(sized(heads, head_width), schema)

    candidates = [heads] if "heads" in row.settings else [heads >> k for k in range(3) if heads >> k]
    misses: dict[tuple[int, int], float] = {}
    for heads in candidates:
        size = heads, _nearest(partial(count, heads), budget, max(recipe.model.width // heads, 1))
        misses[size] = abs(count(*size) / budget - 1)
        if misses[size] <= _TOLERANCE:
            return sized(*size)
    size = min(misses, key=misses.__getitem__)
    notice(f"No width gives {row.label} about {budget:,} parameters. It has {count(*size):,}.")
    return sized(*size)


def _nearest(count: Callable[[int], int], budget: int, start: int) -> int:
    """The positive argument at which `count`, which never falls, is nearest to the budget."""
    high = start
    while count(high) < budget:
        if count(2 * high) == count(high):  # a model of the user's own may ignore its width
            return high
        high *= 2
    above = 1 + bisect_left(range(1, high + 1), budget, key=count)
    return min(max(above - 1, 1), above, key=lambda size: abs(count(size) - budget))

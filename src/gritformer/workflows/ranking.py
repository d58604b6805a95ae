"""Keeping the best rows of a table of predictions."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from gritformer.data import Schema, Target
from gritformer.data.cells import column_named
from gritformer.data.predictions import DISTANCE
from gritformer.errors import GritformerError, notice, unknown_name
from gritformer.validation import whole
from gritformer.workflows.predictor import Predictor


@dataclass(frozen=True)
class Ranking:
    count: int
    column: str
    lowest: bool

    @classmethod
    def asked(
        cls, predictor: Predictor, interval: float | None, top: int | None, by: str | None, lowest: bool
    ) -> Self | None:
        """`by` is a target, or any numeric column that the run adds to the table."""
        if top is None:
            if by is not None or lowest:
                raise GritformerError(
                    "--by and --lowest say how --top ranks. Add --top N, or leave them out."
                )
            return None
        count, schema = whole("--top", top), predictor.schema
        targets = {target.name: _main_columns(schema, target) for target in schema.targets}
        columns = [column for own in targets.values() for column in own]
        columns += [
            f"{name}_{suffix}" for name in predictor.with_interval(interval) for suffix in ("lower", "upper")
        ]
        columns += [f"{name}_std" for name in targets if len(predictor.members) > 1]
        columns += [DISTANCE] * bool(predictor.calibration and predictor.calibration.domain)
        by = by and (column_named(by, [*targets, *columns]) or by)
        if by in columns:
            return cls(count, by, lowest)

        name = schema.targets[0].name if by is None else by
        if name.endswith(("_lower", "_upper")) and name not in targets and interval is None:
            raise GritformerError(f"--by {name} needs an interval. Add --interval 0.9.")
        if name not in targets:
            raise unknown_name("target or column to rank by", name, [*targets, *columns])
        column, *others = targets[name]
        if others:
            raise GritformerError(
                f"{name!r} has several classes. Name the one to rank by, as in --by {column}."
            )
        if by is None and len(targets) > 1:
            notice(f"Ranking by the first target, {name!r}. Choose another with --by.")
        return cls(count, column, lowest)

    def __call__(self, table: pl.DataFrame) -> pl.DataFrame:
        """Best first. Equal rows keep their order, and those without a value go."""
        values = table[self.column]
        order = pl.DataFrame({"value": values}).with_row_index().drop_nulls()
        order = order.sort("value", descending=not self.lowest, maintain_order=True)
        return table[order["index"].head(self.count)]

    def __str__(self) -> str:
        return f"the {'lowest' if self.lowest else 'highest'} {self.column}"


def _main_columns(schema: Schema, target: Target) -> list[str]:
    if schema.task == "multiclass":
        return [f"{target.name}_prob_{label}" for label in target.classes]
    return [f"{target.name}_prob" if target.classes else f"{target.name}_pred"]

"""Choosing the target columns, and whether they belong to graphs or to nodes."""

import re

import numpy as np
import polars as pl

from gritformer.data import cells
from gritformer.data.block import Block
from gritformer.data.rows import Rows, has_node_lists, list_lengths
from gritformer.data.settings import DataSettings, Level
from gritformer.errors import GritformerError, listed, notice

_IDENTIFIER = re.compile(r"(.*_)?(id|idx|index|identifier|name|no|num|number|date)|column_\d+|unnamed:_\d+")
_MOST_LABELS = 20
_NO_COINCIDENCE = 5  # nodes in every graph, and as many values


def target_columns(block: Block, settings: DataSettings, reserved: set[str]) -> list[str]:
    """The columns named, or else the only ones that can be meant. `reserved` have another use."""
    rows = Rows(block, "graph")
    if settings.target:
        return rows.matching(settings.target)

    columns = [name for name in rows.names if name not in reserved | set(block.key_columns.values())]
    usual = cells.column_named("y", columns)
    if usual and (usual in block.table or not cells.column_named("x", columns)):  # not a node's coordinates
        return [usual]
    values = {name: cells.text(block.table[name]) for name in columns if name in block.table}
    values = {
        name: column.filter(~cells.is_missing(column) & pl.Series(block.readable))
        for name, column in values.items()
    }
    candidates = [name for name, column in values.items() if _could_be_target(name, column)]
    if len(candidates) == 1 or (
        candidates and all(values[name].is_in(["0", "1"]).all() for name in candidates)
    ):
        return candidates
    if not candidates and (
        labelled := [name for name in columns if cells.folded(name) in ("label", "class")]
    ):
        return labelled[:1]
    if not columns:
        raise GritformerError(f"{block.origin} has no column or field to predict. Add one, such as 'y'.")
    raise GritformerError(
        f"{block.origin}: name the column to predict with --target. Choose from: "
        f"{listed(candidates or columns, 20)}."
    )


def target_level(block: Block, columns: list[str], wanted: Level | None) -> Level:
    if wanted is not None:
        return wanted
    levels = {_level(block, name) for name in columns}
    if len(levels) > 1:
        raise GritformerError(
            f"{block.origin}: some of {listed(columns)} belong to graphs and some to nodes. "
            "Train a run for each."
        )
    return levels.pop()


def _could_be_target(name: str, filled: pl.Series) -> bool:
    distinct = filled.n_unique()
    if not distinct or _IDENTIFIER.fullmatch(cells.folded(name)):
        return False
    integers = filled.cast(pl.Int64, strict=False)
    if (
        not integers.has_nulls()
        and len(filled) > 3
        and integers[0] in (0, 1)
        and (integers.diff()[1:] == 1).all()
    ):
        return False  # a row counter
    numeric = filled.str.contains(r"^[<>≤≥=\s'+−-]*[.,]?\d").sum() > len(filled) / 2
    return numeric or cells.holds_lists(filled) or 1 < distinct <= min(_MOST_LABELS, len(filled) / 2)


def _level(block: Block, name: str) -> Level:
    if name not in block.table:
        return "node"
    lengths, nodes = list_lengths(block, name)
    if len(np.unique(lengths)) > 1:
        # Either way some list may have a wrong length: the likelier reading will name it.
        return "node" if np.mean(lengths % nodes == 0) > np.mean(lengths == np.median(lengths)) else "graph"
    if not has_node_lists(block, name) or nodes[0] == 1:
        return "graph"
    # All graphs have one size, and the lists would fit it.
    nested = cells.text(block.table[name]).drop_nulls().str.count_matches("[", literal=True)
    if len(nodes) == 1 or (nested == nodes[0] + 1).all():
        return "node"
    if lengths[0] == nodes[0] >= _NO_COINCIDENCE:
        notice(
            f"{name!r} is read as one target per node. If it lists targets of the graph, pass --level graph."
        )
        return "node"
    raise GritformerError(
        f"{block.origin}: every graph has {nodes[0]} nodes and {lengths[0]} values in {name!r}, which could "
        "belong to the nodes or to the graph. Settle it with --level node or --level graph."
    )

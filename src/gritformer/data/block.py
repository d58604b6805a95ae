"""Consecutive rows of an input, as every reader yields them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from gritformer.data.packed import Graphs, concatenate

ROWS = 1024  # in one block
_MEASUREMENT = re.compile(r"-?\d*[.,]\d+")

# The package's own notes on each row travel as columns beside the user's.
_NOTE = "gritformer:"
ORIGIN = _NOTE + "origin"  # the file's name
ROW = _NOTE + "row"  # counted from 0 within that file
LINE = _NOTE + "line"
PROBLEM = _NOTE + "problem"  # why the row cannot be read
IDENTITY = _NOTE + "identity"  # equal for two spellings of one molecule
SMILES = _NOTE + "smiles"  # canonical
SCAFFOLD = _NOTE + "scaffold"
FILE_PART = _NOTE + "part"  # in training: whether the row is from the main, validation or test file


@dataclass(frozen=True)
class Block:
    """A row of `table` per graph, and a row of `node_table` per node, if the input has one."""

    table: pl.DataFrame
    graphs: Graphs
    node_table: pl.DataFrame | None = None
    key_columns: dict[str, str] = field(default_factory=dict)  # by role, such as "smiles"
    of_molecules: bool = False
    structures: list[Any] | None = None  # what molecules were featurised from, until blocks are joined

    def __len__(self) -> int:
        return self.table.height

    def from_row(self, start: int) -> "Block":
        nodes = None if self.node_table is None else self.node_table[int(self.graphs.node_ptr[start]) :]
        graphs = self.graphs[np.arange(start, len(self))]
        return replace(self, table=self.table[start:], graphs=graphs, node_table=nodes)

    @property
    def origin(self) -> str:
        return self.table[ORIGIN][0]

    @property
    def readable(self) -> np.ndarray:
        return self.table[PROBLEM].is_null().to_numpy()

    @property
    def problems(self) -> dict[int, str]:
        reasons = self.table[PROBLEM]
        return dict(zip(reasons.is_not_null().arg_true(), reasons.drop_nulls(), strict=True))

    def with_problems(self, problems: Mapping[int, str]) -> "Block":
        """A row keeps the first problem that was found in it."""
        if not problems:
            return self
        found = pl.Series([problems.get(row) for row in range(len(self))], dtype=pl.String)
        return replace(self, table=self.table.with_columns(pl.col(PROBLEM).fill_null(found)))

    def place(self, row: int) -> str:
        """Where the user finds this row."""
        origin, number, line = self.table.select(ORIGIN, ROW, LINE).row(int(row))
        named = f"{'row' if self.of_molecules else 'graph'} {number}"
        if (column := self.key_columns.get("graph")) in self.table.columns:
            named = f"graph {self.table[column][int(row)]!r}"
        return f"{origin}, {named}" + ("" if line is None else f" (line {line})")


@dataclass(frozen=True)
class Molecules:
    """A block before it is featurised. A structure is a SMILES, a molfile's text or an RDKit molecule."""

    table: pl.DataFrame
    structures: list[Any]
    key_columns: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.table.height

    def from_row(self, start: int) -> "Molecules":
        return replace(self, table=self.table[start:], structures=self.structures[start:])


def annotated(
    columns: pl.DataFrame,
    origin: str,
    rows: range,
    lines: Sequence[int | None] | None = None,
    problems: Sequence[str | None] | None = None,
) -> pl.DataFrame:
    """The user's columns with the notes that every block has."""
    blank = [None] * len(rows)
    notes = [
        pl.Series(ORIGIN, [origin] * len(rows), pl.String),
        pl.Series(ROW, np.arange(rows.start, rows.stop)),
        pl.Series(LINE, lines or blank, pl.Int64),
        pl.Series(PROBLEM, problems or blank, pl.String),
    ]
    return pl.DataFrame([*(column.alias(literal_name(column.name)) for column in own_part(columns)), *notes])


def literal_name(name: str) -> str:
    """Polars takes "*" and "^…$" for patterns, even as a column's own name, unless a space follows."""
    return f"{name} " if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def own_columns(table: pl.DataFrame | None) -> list[str]:
    return [] if table is None else [name for name in table.columns if not name.startswith(_NOTE)]


def own_part(table: pl.DataFrame, without: Collection[str | None] = ()) -> pl.DataFrame:
    return pl.DataFrame([table[name] for name in own_columns(table) if name not in without])


def text_cells(table: pl.DataFrame, row: int, without: Collection[str] = ()) -> dict[str, str]:
    """The first few of a row's own cells, but for measurements. They usually hold its name."""
    names = [
        name
        for name in own_columns(table)
        if name not in (*without, "split") and not table[name].dtype.is_nested()
    ]
    cells = ((name, str(cell)) for name in names if (cell := table[name][row]) is not None)
    return dict(islice(((name, text) for name, text in cells if not _MEASUREMENT.fullmatch(text)), 2))


def join(blocks: Sequence[Block], graphs: Graphs | None = None) -> Block:
    """One block of all rows. `graphs` are theirs, if these are joined already."""
    return replace(
        blocks[0],
        table=pl.concat([block.table for block in blocks], how="diagonal_relaxed", rechunk=True),
        graphs=concatenate([block.graphs for block in blocks]) if graphs is None else graphs,
        node_table=join_node_tables([(block.node_table, block.graphs) for block in blocks]),
        structures=None,
    )


def join_node_tables(parts: Sequence[tuple[pl.DataFrame | None, Graphs]]) -> pl.DataFrame | None:
    if all(table is None for table, _ in parts):
        return None
    tables = [
        pl.DataFrame({ROW: np.arange(graphs.node_ptr[-1])}) if table is None else table
        for table, graphs in parts
    ]
    return pl.concat(tables, how="diagonal_relaxed", rechunk=True)

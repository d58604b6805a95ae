"""Blocks from inputs with one record per graph or molecule, such as a mapping or a table's row."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from gritformer.data import cells, limits
from gritformer.data.block import (
    LINE,
    ORIGIN,
    PROBLEM,
    ROWS,
    Block,
    Molecules,
    annotated,
    join_node_tables,
    literal_name,
    own_part,
)
from gritformer.data.packed import Graphs, Matrix, concatenate
from gritformer.data.readers.columns import Finder
from gritformer.data.readers.matrices import from_lists
from gritformer.data.settings import PARTS
from gritformer.errors import GritformerError

MASKS = {"train_mask": "train", "val_mask": "val", "valid_mask": "val", "test_mask": "test"}
_STRUCTURE = {"edge_index", "node_feat", "x", "edge_attr", "edge_feat", "edge_weight", "num_nodes", *MASKS}
_BLOCK_ENTRIES = 2**21  # a block of large graphs has fewer than ROWS


@dataclass
class Record:
    fields: dict[str, Any] = field(default_factory=dict)
    graph: Graphs = field(default_factory=Graphs.placeholder)
    nodes: pl.DataFrame | None = None
    line: int | None = None
    problem: str | None = None

    def attempt(self, fill: Callable[["Record"], None]) -> "Record":
        """Let `fill` set the graph. If it cannot, the row stays, with the reason."""
        try:
            if self.problem is None:
                fill(self)
        except GritformerError as error:
            self.problem = str(error).rstrip(".")
        return self


def blocks(
    records: Iterable[Record], origin: str, key_columns: dict[str, str] | None = None
) -> Iterator[Block]:
    start = 0
    for piece in _pieces(records):
        graphs = concatenate([record.graph for record in piece])
        nodes = join_node_tables([(record.nodes, record.graph) for record in piece])
        yield Block(_table(piece, origin, start), graphs, nodes, key_columns or {})
        start += len(piece)


def from_mapping(content: Mapping[str, Any], line: int | None = None, problem: str | None = None) -> Record:
    fields = {str(name): value for name, value in content.items() if name not in _STRUCTURE}
    return Record(fields, line=line, problem=problem).attempt(partial(_fill, content))


def field_tables(records: Iterable[Record], origin: str) -> Iterator[pl.DataFrame]:
    for index, piece in enumerate(_pieces(records)):
        yield _table(piece, origin, index * ROWS)


def from_tables(tables: Iterable[pl.DataFrame], finder: Finder) -> Iterator[Block | Molecules]:
    """Graphs if the rows have an `edge_index`, and otherwise molecules."""
    tables = iter(tables)
    first = next(tables, None)
    if first is None:
        return
    origin, tables = first[ORIGIN][0], chain([first], tables)
    if "edge_index" in first:
        yield from blocks(chain.from_iterable(map(_table_records, tables)), origin)
        return
    column = finder.smiles_column(first, origin)
    for table in tables:
        smiles = cells.text(table[column]).to_list() if column in table else [None] * table.height
        yield Molecules(table, smiles, {"smiles": column})


def split_of_masks(masks: Mapping[str, Any], nodes: int) -> list[str | None]:
    """Each node's part, from masks or from lists of node numbers."""
    split = np.full(nodes, None, object)
    for name, mask in masks.items():
        chosen = _numbers(mask, name)
        if chosen.shape == (nodes,) and np.isin(chosen, (0, 1)).all():
            chosen = np.flatnonzero(chosen)
        if chosen.ndim != 1 or not np.isin(chosen, np.arange(nodes)).all():
            raise GritformerError(f"{name} must have one true or false for each of the {nodes} nodes")
        chosen = chosen.astype(int)
        for node in chosen[np.isin(split[chosen], PARTS)][:1]:
            raise GritformerError(f"node {node} is in {name} and in {split[node]}_mask")
        split[chosen] = MASKS[name]
    return split.tolist()


def _pieces(records: Iterable[Record]) -> Iterator[list[Record]]:
    piece, entries = [], 0
    for record in records:
        piece.append(record)
        nodes, edges = record.graph.nodes.values, record.graph.edges.values
        entries += len(nodes) + nodes.size + len(edges) + edges.size
        if len(piece) == ROWS or entries > _BLOCK_ENTRIES:
            yield piece
            piece, entries = [], 0
    if piece:
        yield piece


def _table(records: list[Record], origin: str, start: int) -> pl.DataFrame:
    names = dict.fromkeys(chain.from_iterable(record.fields for record in records))
    limits.check(len(names), limits.COLUMNS, "columns", origin)
    columns = (series(name, [record.fields.get(name) for record in records]) for name in names)
    frame = pl.DataFrame({column.name: column for column in columns})
    lines, problems = [record.line for record in records], [record.problem for record in records]
    return annotated(frame, origin, range(start, start + len(records)), lines, problems)


def series(name: object, values: list[Any]) -> pl.Series:
    """Python values as a column: of their own type if they share a simple one, and otherwise of text."""
    label = literal_name(cells.cell_text(name) or "column")
    values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    types = {type(value) for value in values} - {type(None)}
    if types <= {int, float} and all(abs(value) < 2**63 for value in values if type(value) is int):
        return pl.Series(label, values, pl.Float64 if float in types else pl.Int64 if types else pl.Null)
    if types == {bool}:
        return pl.Series(label, values, pl.Boolean)
    return pl.Series(label, [cells.cell_text(value) for value in values], pl.String)


def parse_json(source: str) -> tuple[Any, str | None]:
    try:
        return json.loads(source), None
    except (ValueError, RecursionError) as error:
        return None, f"it is not valid JSON ({getattr(error, 'msg', error)})"


def _table_records(table: pl.DataFrame) -> Iterator[Record]:
    rows = own_part(table).iter_rows(named=True)
    for content, line, problem in zip(rows, table[LINE], table[PROBLEM], strict=True):
        for name in _STRUCTURE & content.keys():
            if isinstance(content[name], str):  # lists in a text table
                content[name], fault = parse_json(content[name])
                problem = problem or (fault and f"{name}: {fault}")
        yield from_mapping(content, line, problem)


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(values, dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        raise GritformerError(f"{name} must hold numbers, in lists of one length") from None


def _fill(content: Mapping[str, Any], record: Record) -> None:
    def given(*names: str) -> Any:
        return next((content[name] for name in names if content.get(name) is not None), None)

    if given("edge_index") is None:
        raise GritformerError("it has no edge_index; a graph without edges has [[], []]")
    ends = _numbers(content["edge_index"], "edge_index")
    if ends.size and (ends.ndim != 2 or len(ends) != 2):
        raise GritformerError(
            f"edge_index has the shape {list(ends.shape)}, but must be two lists: "
            "the edges' starts and their ends"
        )
    if not ((np.abs(ends) < 2**31) & (ends == np.round(ends))).all():
        raise GritformerError("edge_index must hold node numbers, counted from 0")
    edge_index = ends.reshape(2, -1).T.astype(np.int64)

    node_values, edge_values = given("node_feat", "x"), given("edge_attr", "edge_feat")
    nodes = None if node_values is None else from_lists(node_values, "node_feat")
    count = int(edge_index.max(initial=-1)) + 1 if nodes is None else len(nodes.values)
    if given("num_nodes") is not None:
        stated = _numbers(content["num_nodes"], "num_nodes").ravel()
        if len(stated) != 1 or stated[0] < 0 or not stated[0].is_integer():
            raise GritformerError("num_nodes must be a whole number, and not negative")
        count = int(stated[0])
    limits.check(count, limits.NODES, "nodes", "the graph")
    nodes = nodes if nodes is not None and len(nodes.values) else Matrix.featureless(count)
    edges = (
        Matrix.featureless(len(edge_index)) if edge_values is None else from_lists(edge_values, "edge_attr")
    )
    weight = None if given("edge_weight") is None else _numbers(content["edge_weight"], "edge_weight").ravel()
    for name, rows, needed, unit in (
        ("node_feat", nodes.values, count, "nodes"),
        ("edge_attr", edges.values, len(edge_index), "edges"),
        ("edge_weight", weight, len(edge_index), "edges"),
    ):
        if rows is not None and len(rows) != needed:
            raise GritformerError(f"{name} has {len(rows)} entries for {needed} {unit}")
    if masks := {name: content[name] for name in MASKS if given(name) is not None}:
        record.fields["split"] = split_of_masks(masks, count)
    with np.errstate(over="ignore"):
        record.graph = Graphs.single(
            edge_index, nodes, edges, None if weight is None else weight.astype(np.float32)
        )

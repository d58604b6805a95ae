"""Graphs as tables of nodes, edges and graphs, joined by identifiers of any kind."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from gritformer.data import cells
from gritformer.data.block import LINE, ORIGIN, PROBLEM, ROW, Block, annotated, own_columns, own_part
from gritformer.data.readers import tables, text
from gritformer.data.readers.assembly import assemble
from gritformer.data.readers.columns import Finder
from gritformer.data.readers.matrices import edge_attributes, from_columns
from gritformer.data.readers.records import MASKS, split_of_masks
from gritformer.errors import GritformerError, listed

Tables = dict[str, Callable[[], pl.DataFrame]]  # read only when needed
_ROLES = {"nodes": "node", "edges": "from", "graphs": "graph"}  # the column by which each header is known
_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xls", ".ods")


def in_folder(files: list[Path], finder: Finder) -> Tables:
    found = {}
    for name, role in _ROLES.items():
        paths = [
            path for path in files if text.suffix(path) in _SUFFIXES and _is_named(text.stem(path), name)
        ]
        if len(paths) > 1:
            raise GritformerError(
                f"{listed(list(map(str, paths)))} could each be the {name}. Keep one in the folder."
            )
        if paths:
            found[name] = partial(_whole, paths[0], finder, role, None)
    return found  # type: ignore[return-value]


def in_workbook(path: Path, finder: Finder) -> Tables:
    sheets = tables.workbook(path).sheet_names
    found: Tables = {
        name: partial(_whole, path, finder, role, sheet)
        for name, role in _ROLES.items()
        for sheet in sheets
        if _is_named(sheet, name)
    }
    return found if "edges" in found else {}


def read(found: Tables, origin: str, finder: Finder) -> Iterator[Block]:
    edges = found["edges"]()
    nodes, graphs = (found[name]() if name in found else None for name in ("nodes", "graphs"))

    def key(table: pl.DataFrame, role: str, required: bool = True) -> str | None:
        return finder.find(role, own_columns(table), origin_of(table), required)

    def origin_of(table: pl.DataFrame) -> str:
        return table[ORIGIN][0] if table.height else origin

    start, end = key(edges, "from"), key(edges, "to")
    many = graphs is not None and graphs.height > 1
    graph_key = key(edges if nodes is None else nodes, "graph", required=many)
    edge_graph_key = key(edges, "graph", required=False)
    if nodes is None:
        nodes, node_key = _nodes_of(edges, graph_key, start, end), "node"
    else:
        node_key = key(nodes, "node") or ""

    graph_ids = identifiers(nodes, graph_key)
    if graphs is None:
        names = graph_ids.unique(maintain_order=True)
        graphs = annotated(pl.DataFrame({graph_key: names} if graph_key else {}), origin, range(len(names)))
    elif graph_key is not None:
        own = cells.column_named("id", own_columns(graphs))
        graphs = graphs.rename({key(graphs, "graph", required=own is None) or own or "": graph_key})
    graph_of_node = lookup([graph_ids], nodes, [identifiers(graphs, graph_key)], graphs, "graph")

    # Without a graph column of its own, an edge names nodes by identifiers that are unique over all graphs.
    scope = [[graph_ids], [identifiers(edges, edge_graph_key)]] if graph_key and edge_graph_key else [[], []]
    known = [*scope[0], identifiers(nodes, node_key)]
    ends = np.column_stack(
        [
            lookup([*scope[1], identifiers(edges, column)], edges, known, nodes, "node")
            for column in (start, end)
        ]
    )

    masks = {name: _flags(nodes[name]) for name in MASKS if name in nodes}
    node_table = own_part(nodes, without=[graph_key, *masks])
    if masks:
        node_table = node_table.with_columns(
            split=pl.Series(split_of_masks(masks, nodes.height), dtype=pl.String)
        )
    decimal = finder.settings.decimal
    node_features = [column for column in node_table if column.name != node_key]
    edge_features = [edges[name] for name in own_columns(edges) if name not in (start, end, edge_graph_key)]
    edge_matrix, weight = edge_attributes(edge_features, edges.height, decimal, partial(_place, edges))
    key_columns = {"graph": graph_key, "node": node_key, "from": start, "to": end}
    yield from assemble(
        annotated(graphs, origin, range(graphs.height)),
        graph_of_node,
        ends,
        from_columns(node_features, nodes.height, decimal, partial(_place, nodes)),
        edge_matrix,
        weight,
        node_table,
        {role: name for role, name in key_columns.items() if name},
        partial(_place, edges),
    )


def identifiers(table: pl.DataFrame, column: str | None) -> pl.Series:
    """As text, so that 7 in one table meets "7" or 7.0 in another. Without a column, all rows share one."""
    if column is None:
        return pl.Series([""] * table.height, dtype=pl.String)
    texts = cells.text(table[column])
    for row in texts.is_null().arg_true()[:1]:
        raise GritformerError(f"{_place(table, row)}: column {column!r} is blank.")
    return texts.str.replace(r"^(\d+)\.0$", "$1")


def lookup(
    wanted: list[pl.Series], table: pl.DataFrame, known: list[pl.Series], home: pl.DataFrame, item: str
) -> np.ndarray:
    """For each row of `table`, the row of `home` that it names."""
    left, right = (pl.DataFrame({str(i): key for i, key in enumerate(keys)}) for keys in (wanted, known))
    for row in (~right.select(pl.struct(pl.all()).is_first_distinct()).to_series()).arg_true()[:1]:
        raise GritformerError(
            f"{_place(home, row)}: the {item} {known[-1][row]!r} is listed twice. Remove one, or, if they "
            "belong to different graphs, give each table a graph column (--graph-column)."
        )
    rows = left.join(right.with_row_index(), on=left.columns, how="left", maintain_order="left")["index"]
    for row in rows.is_null().arg_true()[:1]:
        scope = f" of graph {wanted[0][row]!r}" if len(wanted) > 1 else ""
        raise GritformerError(
            f"{_place(table, row)}: the {item} {wanted[-1][row]!r}{scope} is not among the {item}s."
        )
    return rows.to_numpy().astype(np.int64)


def _is_named(given: str, name: str) -> bool:
    given = cells.folded(given).replace("-", "_")
    return given in (name, name[:-1], f"{name[:-1]}_list", f"{name[:-1]}list") or given.endswith(f"_{name}")


def _whole(path: Path, finder: Finder, role: str, sheet: str | None) -> pl.DataFrame:
    pieces = list(tables.read_table(path, finder, role, sheet))
    if not pieces and role == "from":  # graphs without edges
        columns = {finder.names(end)[0]: pl.String for end in ("graph", "from", "to")}
        return annotated(pl.DataFrame(schema=columns), str(path), range(0))
    if not pieces:
        raise GritformerError(f"{path} has no rows of data.")
    table = pl.concat(pieces, rechunk=True)
    for row in table[PROBLEM].is_not_null().arg_true()[:1]:
        raise GritformerError(f"{_place(table, row)}: {table[PROBLEM][row]}.")
    blank = np.all([table[name].is_null().to_numpy() for name in own_columns(table)], axis=0)
    # An unnamed column that counts the rows is the index that pandas saves.
    counts = "column_1" in table and table["column_1"].cast(pl.String).equals(table[ROW].cast(pl.String))
    return table.filter(~blank).drop(["column_1"] if counts and finder.names_key(table.columns, role) else [])


def _nodes_of(edges: pl.DataFrame, graph_key: str | None, *ends: str | None) -> pl.DataFrame:
    """The nodes that the edges name, in order of appearance."""
    graph = {graph_key: identifiers(edges, graph_key)} if graph_key else {}
    named = pl.concat(
        pl.DataFrame({**graph, "node": identifiers(edges, end), ROW: edges[ROW]}) for end in ends
    )
    nodes = named.sort(ROW, maintain_order=True).drop(ROW).unique(maintain_order=True)
    if not nodes.height:
        raise GritformerError("The table of edges is empty, and there is no table of nodes.")
    return annotated(nodes, edges[ORIGIN][0], range(nodes.height))


def _flags(column: pl.Series) -> np.ndarray:
    return (
        cells.text(column).str.to_lowercase().is_in(["1", "1.0", "true", "yes"]).fill_null(False).to_numpy()
    )


def _place(table: pl.DataFrame, row: int) -> str:
    origin, number, line = table.select(ORIGIN, ROW, LINE).row(int(row))
    return f"{origin}, row {number}" if line is None else f"{origin}, line {line}"

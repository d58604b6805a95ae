"""NetworkX graphs, and the files that NetworkX parses: GraphML and graph6."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from gritformer.data import cells, limits
from gritformer.data.block import Block, own_columns, own_part
from gritformer.data.packed import Graphs
from gritformer.data.readers import text
from gritformer.data.readers.columns import Finder
from gritformer.data.readers.matrices import edge_attributes, from_columns
from gritformer.data.readers.records import MASKS, Record, blocks, series, split_of_masks
from gritformer.data.readers.relational import identifiers
from gritformer.errors import GritformerError

KEY_COLUMNS = {"node": "node"}
_VECTORS = {"x": "node_feat", "edge_feat": "edge_attr"}


def from_networkx(graph: Any, fields: Mapping[str, Any] | None = None) -> Record:
    """Attributes are features, `weight` is an edge's weight, and an undirected edge runs both ways."""
    own = {
        str(name): value
        for name, value in graph.graph.items()
        if name not in ("node_default", "edge_default")
    }
    return Record(own | dict(fields or {})).attempt(partial(_fill, graph))


def read_graphml(
    paths: list[Path], table: Callable[[], pl.DataFrame] | None, origin: str, finder: Finder
) -> Iterator[Block]:
    """In a folder, a file's name identifies its graph, and `table` may give that graph's columns."""
    columns: dict[str, dict[str, Any]] = {}
    if table is not None:
        frame = table()
        key = finder.find("graph", own_columns(frame), origin, required=True)
        rows = own_part(frame, without=[key]).iter_rows(named=True)
        names = identifiers(frame, key).str.replace(r"\.graphml(\.gz)?$", "")
        columns = dict(zip(names, rows, strict=False))

    def records(path: Path) -> Iterator[Record]:
        name = text.stem(path)
        if columns and name not in columns:
            raise GritformerError(f"{origin}: the table of graphs has no row for {name!r}.")
        fields = {} if str(path) == origin else {"graph": name, **columns.get(name, {})}
        return (from_networkx(graph, fields) for graph in _graphml(path))

    named = {} if str(paths[0]) == origin else {"graph": "graph"}
    return blocks(chain.from_iterable(map(records, paths)), origin, KEY_COLUMNS | named)


def read_graph6(path: Path) -> Iterator[Block]:
    import networkx

    def fill(code: str, record: Record) -> None:
        try:
            if not all("?" <= character <= "~" for character in code):
                raise ValueError
            graph = networkx.from_graph6_bytes(code.encode())
        except (networkx.NetworkXError, ValueError, IndexError):
            raise GritformerError("the line is not valid graph6") from None
        _fill(graph, record)
        record.nodes = None

    codes = enumerate((line.strip().removeprefix(">>graph6<<") for line in text.lines(path)), 1)
    records = (
        Record({"graph6": code}, line=line).attempt(partial(fill, code)) for line, code in codes if code
    )
    return blocks(records, str(path))


def _graphml(path: Path) -> list[Any]:
    import networkx

    with text.binary(path) as file:
        content = file.read()
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise GritformerError(
            f"{path} defines XML entities, which can expand without limit. Save it without them."
        )
    content = content.replace(b"<graphml>", b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">')
    try:
        return list(networkx.readwrite.graphml.GraphMLReader()(string=content))
    except (networkx.NetworkXError, ParseError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise GritformerError(f"{path} is not valid GraphML: {error}.") from None


def _fill(graph: Any, record: Record) -> None:
    limits.check(len(graph), limits.NODES, "nodes", "the graph")
    number = {node: index for index, node in enumerate(graph)}
    edges = [(number[start], number[end], data) for start, end, data in graph.edges(data=True)]
    if not graph.is_directed():
        edges += [(end, start, data) for start, end, data in edges if start != end]

    node_data = [data for _, data in graph.nodes(data=True)]
    columns = _columns(node_data, graph.graph.get("node_default", {}))
    masks = {column.name: column.fill_null(False).to_list() for column in columns if column.name in MASKS}
    columns = [column for column in columns if column.name not in (*masks, "node")]
    if masks:
        columns = [column for column in columns if column.name != "split"]
        columns.append(pl.Series("split", split_of_masks(masks, len(graph)), pl.String))
    weighted = any("weight" in data for _, _, data in edges)
    defaults = ({"weight": 1.0} if weighted else {}) | graph.graph.get("edge_default", {})
    edge_columns = _columns([data for _, _, data in edges], defaults)

    nodes = from_columns(columns, len(graph), ".", "node {}".format)
    edge_matrix, weight = edge_attributes(edge_columns, len(edges), ".", "edge {}".format)
    edge_index = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2)
    record.graph = Graphs.single(edge_index, nodes, edge_matrix, weight)
    record.nodes = pl.DataFrame([series("node", list(graph)), *columns])


def _columns(attributes: Sequence[Mapping[Any, Any]], defaults: Mapping[str, Any]) -> list[pl.Series]:
    names = dict.fromkeys(chain(defaults, *attributes))
    limits.check(len(names), limits.COLUMNS, "attributes", "the graph")
    columns = {}
    for name in names:
        column = series(name, [each.get(name, defaults.get(name)) for each in attributes])
        if name in _VECTORS and cells.holds_lists(cells.text(column)):
            column = column.alias(_VECTORS[name])
        columns[column.name] = column
    return list(columns.values())

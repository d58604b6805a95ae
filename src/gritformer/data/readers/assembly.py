"""Sorting the nodes and edges of many graphs into blocks."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from gritformer.data import limits
from gritformer.data.block import ORIGIN, ROWS, Block
from gritformer.data.packed import Graphs, Matrix, offsets
from gritformer.errors import GritformerError


def assemble(
    table: pl.DataFrame,
    graph_of_node: np.ndarray,
    ends: np.ndarray,
    nodes: Matrix,
    edges: Matrix,
    weight: np.ndarray | None,
    node_table: pl.DataFrame | None,
    key_columns: dict[str, str],
    edge_place: Callable[[int], str],
) -> Iterator[Block]:
    """Blocks from nodes and edges in any order. `ends` count nodes over all graphs."""
    graph_of_edge = graph_of_node[ends[:, 0]]
    for edge in np.flatnonzero(graph_of_edge != graph_of_node[ends[:, 1]])[:1]:
        raise GritformerError(f"{edge_place(edge)}: this edge joins two different graphs.")
    node_order, edge_order = (np.argsort(graph, kind="stable") for graph in (graph_of_node, graph_of_edge))
    node_counts, edge_counts = (
        np.bincount(graph, minlength=table.height) for graph in (graph_of_node, graph_of_edge)
    )
    limits.check(node_counts.max(initial=0), limits.NODES, "nodes in a graph", table[ORIGIN][0])
    number = np.empty_like(node_order)
    number[node_order] = np.arange(len(number)) - np.repeat(offsets(node_counts)[:-1], node_counts)
    graphs = Graphs(node_counts, edge_counts, number[ends], nodes[node_order], edges, weight)
    graphs = graphs.with_edges(edge_order, edge_counts)
    for start in range(0, table.height, ROWS):
        chosen = np.arange(start, min(start + ROWS, table.height))
        own_nodes = None if node_table is None else node_table[node_order[graphs.node_rows(chosen)]]
        yield Block(table.slice(start, ROWS), graphs[chosen], own_nodes, key_columns)

"""The path that training and prediction share: read, featurise, check."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from gritformer.data import cells
from gritformer.data.block import IDENTITY, ORIGIN, SCAFFOLD, SMILES, Block, Molecules
from gritformer.data.molecules.job import Job
from gritformer.data.parallel import ordered_map
from gritformer.data.schema import Schema
from gritformer.data.structure import runs_one_way, structure_problems, undirected
from gritformer.errors import GritformerError, listed, notice


def ingest(
    read: Iterable[Block | Molecules], job: Job, both_ways: bool, workers: int | None
) -> Iterator[Block]:
    """Blocks of checked graphs."""
    read = iter(read)
    first = next(read, None)
    if first is None:
        return
    blocks = _of_one_kind(type(first), chain([first], read))
    if isinstance(first, Block):
        for block in blocks:
            block = block.with_problems(structure_problems(block.graphs))
            yield replace(block, graphs=(undirected(block.graphs) if both_ways else block.graphs).compact())
        return
    for molecules, result in ordered_map(job, ((each, each.structures) for each in blocks), workers):
        keys = [
            pl.Series(name, [found.get(row) for row in range(len(molecules))], dtype)
            for name, found, dtype, wanted in (
                (IDENTITY, result.identities, pl.Int64, job.identities),
                (SMILES, result.smiles, pl.String, job.identities),
                (SCAFFOLD, result.scaffolds, pl.Int64, job.scaffolds),
            )
            if wanted
        ]
        table = molecules.table.hstack(keys)
        block = Block(table, result.graphs, None, molecules.key_columns, True, molecules.structures)
        yield block.with_problems(result.problems)


def check_compatible(block: Block, schema: Schema) -> None:
    """Refuse data of another kind than the run's, and point out lesser differences."""
    if block.of_molecules:
        if schema.featuriser is None:
            raise GritformerError(
                f"{block.origin} holds molecules, but this run was trained on graphs, "
                "and does not know how their features were made. "
                "Give it graphs like those, or train on the molecules themselves."
            )
        return
    if schema.featuriser == "default" or schema.descriptors.computed:
        raise GritformerError(
            f"{block.origin} holds graphs, but this run was trained on molecules. Give it SMILES."
        )
    graphs = block.graphs
    for item, features, matrix in (
        ("node", schema.nodes, graphs.nodes),
        ("edge", schema.edges, graphs.edges),
    ):
        lacking = [name for name in features.names if name not in matrix.kinds]
        if lacking and len(matrix.values):
            raise GritformerError(
                f"{block.origin} lacks {item} features that the run needs: {listed(lacking)}."
            )
    if len(graphs.edge_index) and schema.weighted_edges != (graphs.edge_weight is not None):
        notice(f"Only one of {block.origin} and the training data has edge weights, so all are taken as 1.")
    if not schema.one_way_edges and runs_one_way(graphs):
        notice(
            f"The edges of {block.origin} run one way only, unlike those in training. "
            "List each in both directions, or train with --undirected."
        )


def given_targets(y: Any) -> dict[str, Any]:
    """Targets that were given apart from the data, as columns. Unless they have names, there is one: y."""
    names = list(y if isinstance(y, Mapping) else getattr(y, "columns", []))
    columns = {str(name): y[name] for name in names} if names else {"y": y}
    for name, values in columns.items():
        if isinstance(values, str | Mapping) or not np.iterable(values):
            raise GritformerError(
                "y must hold a value for each row, or map names to such lists. "
                "To predict a column of the data, name it with target."
            )
        if hasattr(values, "to_numpy"):
            columns[name] = values.to_numpy()
        elif not hasattr(values, "shape"):
            columns[name] = list(values)
    return columns


def with_targets(read: Iterable[Block | Molecules], y: dict[str, Any]) -> Iterator[Block | Molecules]:
    """Add the columns of `given_targets`."""
    rows = 0
    for block in read:
        given = [
            pl.Series(name, list(map(cells.cell_text, values[rows : rows + len(block)])), pl.String)
            for name, values in y.items()
        ]
        rows += len(block)
        if all(len(column) == len(block) for column in given):
            yield replace(block, table=block.table.with_columns(given))
    for name, values in y.items():
        if rows != len(values):
            raise GritformerError(f"The data has {rows:,} rows, but {name} has {len(values):,}.")


def _of_one_kind(kind: type, blocks: Iterable[Block | Molecules]) -> Iterator[Any]:
    for block in blocks:
        if not isinstance(block, kind):
            raise GritformerError(
                f"{block.table[ORIGIN][0]}: molecules and graphs cannot be mixed in one data set."
            )
        yield block

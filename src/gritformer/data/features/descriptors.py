"""Numbers that describe a whole graph: RDKit's descriptors, then the user's own columns."""

from dataclasses import replace

import numpy as np
import rdkit
from jaxtyping import Float, Int

from gritformer.data.block import Block, own_columns
from gritformer.data.cells import column_named
from gritformer.data.features.encoding import LARGEST
from gritformer.data.features.inference import usable_scale
from gritformer.data.molecules import descriptors as rdkit_descriptors
from gritformer.data.rows import Rows
from gritformer.data.schema import Descriptors, Numeric
from gritformer.data.settings import DataSettings, Level
from gritformer.errors import GritformerError, listed, notice

_SAMPLE = 100_000  # training rows are plenty for a mean and a deviation


def choose_descriptors(
    block: Block, settings: DataSettings, level: Level, columns: list[str], targets: list[str]
) -> Descriptors:
    """Not yet fitted."""
    if settings.descriptors == "rdkit" and not block.of_molecules:
        raise GritformerError(f"--descriptors rdkit needs molecules, and {block.origin} holds graphs.")
    for name in (name for name in columns if name in targets):
        raise GritformerError(f"{name!r} is a target, so it cannot be a --descriptor-column too.")
    for name in (name for name in columns if name not in block.table):
        raise GritformerError(f"{name!r} is a feature of nodes, so it cannot be a --descriptor-column.")
    own = Descriptors(columns=[Numeric(name=name) for name in columns])
    if block.graphs.descriptors is None or (settings.descriptors, level) == ("auto", "node"):
        return own
    computed = [Numeric(name=name) for name in rdkit_descriptors.NAMES]
    definitions = rdkit.__version__, rdkit_descriptors.checksum()
    return Descriptors(computed=computed, columns=own.columns, rdkit=definitions)


def with_descriptors(block: Block, wanted: Descriptors, decimal: str | None) -> Block:
    """The block with the `wanted` descriptors in its graphs, unscaled. A row that lacks one is skipped."""
    graphs, rows = block.graphs, Rows(block, "graph", decimal)
    if not wanted.columns:
        return block if wanted.computed else replace(block, graphs=replace(graphs, descriptors=None))
    names = own_columns(block.table)
    if lacking := [each.name for each in wanted.columns if not column_named(each.name, names)]:
        raise GritformerError(
            f"{block.origin} lacks descriptor columns that the run needs: {listed(lacking)}. "
            "Give it a table that has them."
        )
    values = [graphs.descriptors] if wanted.computed else []
    for column in wanted.columns:
        texts = rows.column(column.name)
        numbers = rows.numbers(texts)
        usable = np.abs(numbers - column.mean) <= LARGEST * column.std
        values.append(np.where(usable, numbers, column.mean))
        block = block.with_problems(
            {
                row: _complaint(column.name, texts[row], numbers[row])
                for row in np.flatnonzero(~usable).tolist()
            }
        )
    return replace(block, graphs=replace(graphs, descriptors=np.column_stack(values)))  # type: ignore[arg-type]


def fit_descriptors(
    unfitted: Descriptors, values: Float[np.ndarray, "graphs descriptors"], train: Int[np.ndarray, "train"]
) -> Descriptors:
    sample = unfitted.compressed(values[train[:: 1 + len(train) // _SAMPLE]])
    means, deviations = sample.mean(axis=0).tolist(), sample.std(axis=0).tolist()
    fitted = [
        Numeric(name=name, mean=mean, std=usable_scale(name, mean, std))
        for name, mean, std in zip(unfitted.names, means, deviations, strict=True)
    ]
    count = len(unfitted.computed)
    # No weight is ever trained on a constant, so new rows must not set it off.
    constant = [each.name for each, std in zip(fitted, deviations, strict=True) if each.std != std]
    if own := [name for name in constant if name in unfitted.names[count:]]:
        notice(f"All training rows have the same value for {listed(own)}, so the model will not read it.")
    return unfitted.model_copy(
        update={"computed": fitted[:count], "columns": fitted[count:], "constant": constant}
    )


def notice_other_rdkit(descriptors: Descriptors) -> None:
    if descriptors.rdkit and descriptors.rdkit[1] != rdkit_descriptors.checksum():
        version = descriptors.rdkit[0]
        notice(
            f"RDKit {rdkit.__version__} computes some descriptors otherwise than {version}, which the run "
            f"was trained with, so its predictions shift. Install rdkit=={version}, or train again."
        )


def _complaint(name: str, text: str | None, number: float) -> str:
    if text is None:
        return f"the descriptor {name!r} is blank"
    return (
        f"the descriptor {name!r} is {text!r}, which is {'not a number' if np.isnan(number) else 'too large'}"
    )

"""Folders in the text format of the TU Dortmund collection."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from gritformer.data import limits
from gritformer.data.block import Block, annotated
from gritformer.data.packed import Kind, Matrix
from gritformer.data.readers import text
from gritformer.data.readers.assembly import assemble
from gritformer.data.readers.records import series
from gritformer.errors import GritformerError

_COMMAS = str.maketrans(',"', "  ")
_SEMICOLONS = str.maketrans(',;"', ".  ")


def read(files: list[Path], origin: str) -> Iterator[Block]:
    """Labels are categories and attributes are measurements. The graphs' labels are the target `y`."""
    paths = {text.stem(path): path for path in files}
    name, *others = (
        stem.removesuffix("_graph_indicator") for stem in paths if stem.endswith("_graph_indicator")
    )
    if others:
        raise GritformerError(
            f"{origin} holds the data sets {name} and {others[0]}. Give each its own folder."
        )
    if f"{name}_A" not in paths:
        raise GritformerError(f"{origin} lacks {name}_A.txt, the list of edges.")

    def load(part: str, rows: int | None = None) -> np.ndarray | None:
        path = paths.get(f"{name}_{part}")
        return None if path is None else _load(path, rows, whole="attributes" not in part)

    def features(item: str, rows: int) -> Matrix:
        kinds: dict[str, Kind] = {}
        arrays = [np.empty((rows, 0))]
        for part in ("labels", "attributes"):
            if (array := load(f"{item}_{part}", rows)) is not None:
                stem, width = f"{item}_{part}", array.shape[1]
                names = [stem] if width == 1 else [f"{stem}[{index}]" for index in range(width)]
                kinds |= dict.fromkeys(names, "integer" if part == "labels" else "float")
                arrays.append(array)
        return Matrix(np.hstack(arrays), kinds)

    edge_path, indicator_path = paths[f"{name}_A"], paths[f"{name}_graph_indicator"]
    graph_of_node = _numbered(indicator_path, 1, None)[:, 0]
    if not len(graph_of_node):
        return
    ends = _numbered(edge_path, 2, len(graph_of_node))
    count = int(graph_of_node.max()) + 1
    targets = [
        array for part in ("labels", "attributes") if (array := load(f"graph_{part}", count)) is not None
    ]
    columns = [series("graph", list(range(1, count + 1)))]
    for column, array in zip(("y", "graph_attributes"), targets, strict=False):
        columns.append(series(column, (array[:, 0] if array.shape[1] == 1 else array).tolist()))
    nodes = features("node", len(graph_of_node))
    node_table = None
    if "node_labels" in nodes.kinds:  # so that they can be the target instead
        node_table = pl.DataFrame({"node_labels": nodes.values[:, 0].astype(np.int64)})
    table = annotated(pl.DataFrame(columns), origin, range(count))
    edges = features("edge", len(ends))
    yield from assemble(
        table,
        graph_of_node,
        ends,
        nodes,
        edges,
        None,
        node_table,
        {"graph": "graph"},
        lambda row: f"{edge_path}, line {row + 1}",
    )


def _load(path: Path, rows: int | None, whole: bool) -> np.ndarray:
    lines = (line.translate(_SEMICOLONS if ";" in line else _COMMAS) for line in text.lines(path))
    try:
        with warnings.catch_warnings(action="ignore"):  # about an empty file
            array = np.loadtxt(lines, ndmin=2, comments=None)
    except GritformerError:
        raise
    except ValueError as error:
        cause = str(error).partition(";")[0]
        raise GritformerError(f"{path} must hold only numbers, equally many on each line: {cause}") from None
    if whole:
        for row in np.flatnonzero(~((np.abs(array) < 2**53) & (array == array.round())).all(axis=1))[:1]:
            raise GritformerError(f"{path}, line {row + 1}: {array[row].tolist()} must be whole numbers.")
        array = array.astype(np.int64)
    limits.check(array.shape[1], limits.COLUMNS, "columns", str(path))
    if rows is not None and len(array) != rows:
        raise GritformerError(f"{path} has {len(array):,} lines, where the other files call for {rows:,}.")
    return array


def _numbered(path: Path, width: int, most: int | None) -> np.ndarray:
    """Numbers that the file counts from 1, counted from 0. `most` is the file's length if not given."""
    array = _load(path, None, whole=True)
    if array.size and array.shape[1] != width:
        raise GritformerError(f"{path} must have {width} numbers on each line, and has {array.shape[1]}.")
    most = len(array) if most is None else most
    for row in np.flatnonzero(((array < 1) | (array > most)).any(axis=1))[:1]:
        raise GritformerError(f"{path}, line {row + 1}: {array[row].tolist()} must be from 1 to {most:,}.")
    return array.reshape(-1, width) - 1

"""Explanations as one page, and as tables in a folder beside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from rdkit import Chem, rdBase

from gritformer.data import Chunk, ReadSettings, stream, write_table
from gritformer.data.block import text_cells
from gritformer.data.molecules.parsing import parse
from gritformer.errors import GritformerError, counted, notice
from gritformer.files import atomic
from gritformer.ops import Backend
from gritformer.report.drawings import MOST_NODES, Tints, draw_attention, draw_graph, draw_molecule
from gritformer.report.pages import render
from gritformer.training.display import Display
from gritformer.training.folder import RunFolder
from gritformer.validation import whole
from gritformer.workflows.explain.explainer import Explainer, Explanation
from gritformer.workflows.predictor import Predictor

_MARKER = "rows.csv"  # written first, so a folder without it is someone else's
_LARGEST = 6  # nodes and descriptors that the page lists


def explain_file(
    run: Path,
    data: str | Path,
    out: Path,
    reading: ReadSettings,
    target: str | None,
    node: str | None,
    limit: int,
    model: str | None,
    backend: Backend,
    device: str,
) -> tuple[int, Path]:
    """Return how many rows were explained, and the folder of tables."""
    folder = out.with_name(f"{out.stem}_data")
    if out.suffix.lower() not in (".html", ".htm"):
        raise GritformerError(f"explain writes a page, so --out must end in .html, as in {out.stem}.html.")
    if out.resolve() == (run / "report.html").resolve() or Path(data).resolve().is_relative_to(
        folder.resolve()
    ):
        raise GritformerError(f"{out} would replace the run's report or the data. Choose another --out.")
    if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / _MARKER).is_file()):
        raise GritformerError(
            f"The numbers would go into {folder}, which holds other files. Choose another --out."
        )
    explainer = Explainer.of(Predictor.read(RunFolder(run), backend, device, model), target, node)
    schema, rows = explainer.predictor.schema, []
    places = ((chunk, index) for chunk in stream(data, schema, reading) for index in range(len(chunk)))
    with Display().bar(total=None) as bar:
        for chunk, index in islice(places, whole("--limit", limit)):
            rows.append(_Row(chunk, index, explainer(chunk, index)))
            bar.update(len(rows), f"{len(rows):,} rows explained")
    if next(places, None):
        notice(f"{data} has more than the {counted(limit, 'row')} explained here. Raise --limit for more.")

    tables = [dict(row.tables()) for row in rows]
    for name in (_MARKER, "nodes.csv", "edges.csv", "descriptors.csv", "attention.parquet"):
        if parts := [each[name] for each in tables if name in each]:
            write_table(folder / name, pl.concat(parts, how="diagonal_relaxed"))
        else:  # or it would pass for part of this explanation
            (folder / name).unlink(missing_ok=True)
    shown = {"target": schema.targets[explainer.target].name, "baseline": explainer.baseline}
    with atomic(out) as scratch:
        scratch.write_text(render("explanation.html", rows=[row.shown() for row in rows], **shown), "utf-8")
    return len(rows), folder


@dataclass(frozen=True)
class _Row:
    chunk: Chunk
    index: int
    explanation: Explanation | None

    @property
    def number(self) -> int:
        return self.chunk.start + self.index

    @property
    def skip_reason(self) -> str | None:
        return dict(self.chunk.skipped).get(self.index)

    @cached_property
    def molecule(self) -> Chem.Mol | None:
        """With its atoms in the order of the graph's nodes."""
        if self.chunk.block.structures is None:
            return None
        with rdBase.BlockLogs():
            return parse(self.chunk.block.structures[self.index], self.chunk.schema.largest_fragment)

    @property
    def labels(self) -> list[str]:
        """Each node's element, or else its name in the input."""
        if self.molecule is not None:
            return [atom.GetSymbol() for atom in self.molecule.GetAtoms()]
        return self.chunk.node_names(self.index)

    def tables(self) -> Iterator[tuple[str, pl.DataFrame]]:
        def table(**columns: Any) -> pl.DataFrame:
            return pl.DataFrame(columns).select(pl.lit(self.number).alias("row"), pl.all())

        if (found := self.explanation) is None:
            yield "rows.csv", table(skip_reason=[self.skip_reason])
            return
        whole_row = {"quantity": found.quantity, "prediction": found.prediction, "baseline": found.baseline}
        yield "rows.csv", table(**whole_row, **_sums(found), skip_reason=pl.Series([None], dtype=pl.String))
        yield "nodes.csv", table(node=np.arange(len(found.nodes)), label=self.labels, attribution=found.nodes)
        if len(found.edges):
            source, target = found.edge_index
            yield "edges.csv", table(source=source, target=target, attribution=found.edges)
        if named := found.descriptors:
            yield "descriptors.csv", table(descriptor=list(named), attribution=list(named.values()))
        if found.attention is not None and found.pairs is not None:
            layer, pair, head = np.indices(found.attention.shape, np.int32).reshape(3, -1)
            node, other = found.pairs[:, pair].astype(np.int32)
            values = found.attention.ravel()
            yield "attention.parquet", table(layer=layer, head=head, node=node, other=other, attention=values)

    def shown(self) -> dict[str, Any]:
        """What the page's template reads."""
        own = self.chunk.table_of(self.index)
        cells = text_cells(own if self.chunk.schema.level == "graph" else own.select("graph"), 0)
        shown = {"number": self.number, "cells": cells, "skip_reason": self.skip_reason}
        if (found := self.explanation) is None:
            return shown
        nodes, tints = len(found.nodes), Tints.of(found.nodes, found.edges, found.edge_index)
        drawing = None if self.molecule is None else draw_molecule(self.molecule, tints)
        names = [label if label == str(node) else f"{node} {label}" for node, label in enumerate(self.labels)]
        maps = []
        if found.attention is not None and found.pairs is not None and nodes <= MOST_NODES:
            maps = [
                [draw_attention(nodes, found.pairs, head) for head in layer.T] for layer in found.attention
            ]
        return (
            shown
            | vars(found)
            | {
                "drawing": drawing or draw_graph(nodes, found.edge_index, tints),
                "sums": _sums(found),
                "largest": {
                    "largest nodes": _largest(dict(zip(names, found.nodes, strict=True))),
                    "largest descriptors": _largest(found.descriptors),
                },
                "maps": maps,
            }
        )


def _sums(found: Explanation) -> dict[str, float]:
    sums = {"nodes": found.nodes.sum(), "edges": found.edges.sum()}
    sums |= {"descriptors": sum(found.descriptors.values())} if found.descriptors else {}
    return sums | {"unexplained": found.prediction - found.baseline - sum(sums.values())}


def _largest(values: dict[str, float]) -> list[tuple[str, float]]:
    return sorted(values.items(), key=lambda item: -abs(item[1]))[:_LARGEST]

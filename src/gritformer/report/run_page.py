"""report.html: how a run learnt, how well it predicts, and where it fails."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from jaxtyping import Float
from rdkit import Chem, rdBase

from gritformer.data import Dataset, Part
from gritformer.data.block import LINE, SMILES, text_cells
from gritformer.data.packed import offsets
from gritformer.report import charts
from gritformer.report.drawings import draw_graph, draw_molecule
from gritformer.report.pages import render

_MOST_PANELS, _WORST_ROWS = 12, 12
_PARTS = {"val": "validation", "test": "test"}

Charts = dict[str, str]


@dataclass(frozen=True)
class Outcome:
    """The predictions for one part of a data set, as numbers in the user's units or as probabilities."""

    dataset: Dataset
    part: Part
    values: Float[np.ndarray, "rows outputs"]
    training_mean: Float[np.ndarray, "outputs"]

    @cached_property
    def truth(self) -> Float[np.ndarray, "rows targets"]:
        return self.dataset.truth(self.dataset.split[self.part], self.part).exact

    def probabilities(self, target: int) -> Float[np.ndarray, "rows classes"]:
        own = self.values[:, self.dataset.schema.output_slices[target]]
        return np.hstack([1 - own, own]) if own.shape[1] == 1 else own


def run_page(
    name: str,
    model: str,
    outcome: Outcome,
    metrics: Mapping[str, Any],
    histories: Sequence[charts.History],
    headline: str,
    settings: str,
) -> str:
    best_epochs = [member["best_epoch"] for member in metrics.get("members", [metrics])]
    scores = [(title, metrics[part]) for part, title in _PARTS.items() if metrics[part]]
    scores.append((f"{_PARTS[outcome.part]}, predicting the mean", metrics["mean_predictor"][outcome.part]))
    panels = list(_panels(outcome))
    return render(
        "run.html",
        name=name,
        model=model,
        summary=outcome.dataset.describe(),
        metrics=metrics,
        best_epochs=best_epochs,
        part=_PARTS[outcome.part],
        scores=scores,
        by_target=metrics.get("by_target", {}).get(outcome.part, {}).items(),
        curves={
            each: charts.learning_curve(histories, f"val_{each}", best_epochs) for each in ("loss", headline)
        },
        panels=[(title, draw()) for title, draw in panels[:_MOST_PANELS]],
        hidden_panels=len(panels[_MOST_PANELS:]),
        worst=_worst_rows(outcome),
        skipped=outcome.dataset.skipped,
        settings=settings,
    )


def _panels(outcome: Outcome) -> Iterator[tuple[str, Callable[[], Charts]]]:
    """One for each target, or for each class of a multiclass target."""
    schema = outcome.dataset.schema
    for index, target in enumerate(schema.targets):
        if not target.classes:
            yield target.name, partial(_of_numbers, outcome, index)
        for label in range(schema.task != "multiclass", len(target.classes)):
            yield f"{target.name} = {target.classes[label]}", partial(_of_class, outcome, index, label)


def _of_numbers(outcome: Outcome, target: int) -> Charts:
    actual, predicted = outcome.truth[:, target], outcome.values[:, target]
    if not (known := np.isfinite(actual + predicted)).any():
        return {}
    mean, log = outcome.training_mean[target], outcome.dataset.schema.targets[target].log
    return {"parity plot": charts.parity_plot(actual[known], predicted[known], mean, log)}


def _of_class(outcome: Outcome, target: int, label: int) -> Charts:
    known = ~np.isnan(outcome.truth[:, target])
    ranking = outcome.truth[known, target] == label, outcome.probabilities(target)[known, label]
    if ranking[0].all() or not ranking[0].any():
        return {}
    return {
        "ROC curve": charts.roc_plot(*ranking),
        "precision-recall curve": charts.precision_recall_plot(*ranking),
    }


def _errors(outcome: Outcome) -> Float[np.ndarray, "rows targets"]:
    """In the model's units, or as the probability of other classes than the true one. -1 for a gap."""
    schema, truth = outcome.dataset.schema, outcome.truth
    if schema.task == "regression":
        errors = np.abs(schema.encode(outcome.values) - schema.encode(truth))
    else:
        labels, rows = np.nan_to_num(truth).astype(int), np.arange(len(truth))
        errors = 1 - np.array([outcome.probabilities(at)[rows, own] for at, own in enumerate(labels.T)]).T
    return np.where(np.isnan(truth), -1, errors)


def _worst_rows(outcome: Outcome) -> list[dict[str, Any]]:
    """Each with the target that it misses most."""
    dataset, errors = outcome.dataset, _errors(outcome)
    graphs, is_by_node = dataset.split[outcome.part], dataset.schema.level == "node"
    first_rows = offsets(dataset.num_nodes[graphs] if is_by_node else np.ones_like(graphs))
    worst = []
    for row in np.argsort(-errors.max(axis=1), kind="stable")[:_WORST_ROWS]:
        if errors[row, index := int(errors[row].argmax())] < 0:
            break
        place = first_rows.searchsorted(row, side="right") - 1
        graph, target, actual = int(graphs[place]), dataset.schema.targets[index], outcome.truth[row, index]
        if target.classes:
            measured, probabilities = target.classes[int(actual)], outcome.probabilities(index)[row]
            predicted = f"{target.classes[probabilities.argmax()]} with probability {probabilities.max():.2g}"
        else:
            measured, predicted = f"{actual:.4g}", f"{outcome.values[row, index]:.4g}"
        worst.append(
            {
                "place": f"data row {graph}"
                + (f" (line {line})" if (line := dataset.block.table[LINE][graph]) else "")
                + (f", node {dataset.node_names(graph)[row - first_rows[place]]}" if is_by_node else ""),
                "drawing": _drawing(dataset, graph),
                "cells": text_cells(
                    dataset.block.table, graph, {each.column for each in dataset.schema.targets}
                ),
                "target": target.name,
                "measured": measured,
                "predicted": predicted,
            }
        )
    return worst


def _drawing(dataset: Dataset, row: int) -> str | None:
    if (
        SMILES in dataset.block.table and dataset.schema.level == "graph"
    ):  # canonical SMILES reorder the atoms
        with rdBase.BlockLogs():
            molecule = Chem.MolFromSmiles(dataset.block.table[SMILES][row])
        if molecule is not None and (drawing := draw_molecule(molecule)):
            return drawing
    return draw_graph(int(dataset.num_nodes[row]), dataset.graphs[np.array([row])].edge_index.T)

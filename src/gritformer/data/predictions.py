"""The table of predictions: the input's columns, then the model's answers in the user's terms."""

from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from gritformer.data.dataset import Chunk
from gritformer.data.schema import Target

DISTANCE = "distance_to_training"

_ByOutput = Float[np.ndarray, "rows outputs"]


class Answers(NamedTuple):
    """What a run says of some graphs, or of their nodes."""

    outputs: _ByOutput  # raw, as the model gives them. They choose the class
    values: _ByOutput  # numbers in the user's units, or probabilities
    std: _ByOutput | None = None
    bounds: tuple[_ByOutput, _ByOutput] | None = None
    distance: Float[np.ndarray, "rows"] | None = None


def prediction_table(chunk: Chunk, answers: Answers) -> pl.DataFrame:
    """The `answers` are for the chunk's readable graphs in order."""
    schema = chunk.schema
    columns = [
        column
        for target, own in zip(schema.targets, schema.output_slices, strict=True)
        for column in _columns(target, own, answers)
    ]
    if answers.distance is not None:
        columns.append(pl.Series(DISTANCE, answers.distance.astype(np.float64).round(4)))
    return beside_input(chunk, pl.DataFrame(columns))


def beside_input(chunk: Chunk, results: pl.DataFrame) -> pl.DataFrame:
    """The input's columns, the `results` for the readable graphs or their nodes, and `skip_reason`."""
    if chunk.skipped:
        places = chunk.spread(np.arange(results.height)[:, None])[:, 0]
        results = results.select(pl.all().gather(pl.Series(places, nan_to_null=True).cast(pl.Int64)))
    reasons = dict(chunk.skipped)
    by_graph = pl.Series("skip_reason", [reasons.get(row) for row in range(len(chunk))], pl.String)
    rows = np.maximum(chunk.num_nodes, 1) if chunk.schema.level == "node" else 1
    columns = [*results, by_graph.gather(np.repeat(np.arange(len(chunk)), rows))]

    # The input may be an earlier table of predictions, whose columns must survive.
    taken = {*chunk.table.columns, *(column.name for column in columns)}
    renamed = {}
    for name in (column.name for column in columns if column.name in chunk.table):
        renamed[name] = name
        while renamed[name] in taken:
            renamed[name] += "_input"
    return chunk.table.rename(renamed).hstack(columns)


def chosen_classes(logits: _ByOutput) -> Int[np.ndarray, "rows"]:
    """For one target. A binary one has a single logit."""
    return (logits[:, 0] > 0).astype(int) if logits.shape[1] == 1 else logits.argmax(axis=1)


def _columns(target: Target, own: slice, answers: Answers) -> list[pl.Series]:
    values, columns = answers.values[:, own], []
    shown = np.zeros(len(values), int)  # the output whose spread is given
    if not target.classes:
        numbers = {"pred": values[:, 0]}
    else:
        chosen = chosen_classes(answers.outputs[:, own])
        indices = pl.Series(chosen).set(pl.Series(np.isnan(values[:, 0])), None)
        columns.append(_labels(target).gather(indices))
        if values.shape[1] == 1:
            numbers = {"prob": values[:, 0]}
        else:
            numbers = {
                f"prob_{label}": column for label, column in zip(target.classes, values.T, strict=True)
            }
            shown = chosen
    if answers.std is not None:
        numbers["std"] = answers.std[:, own][np.arange(len(values)), shown]
    if answers.bounds is not None:
        numbers["lower"], numbers["upper"] = (bound[:, own.start] for bound in answers.bounds)
    return columns + [
        pl.Series(f"{target.name}_{suffix}", column, nan_to_null=True) for suffix, column in numbers.items()
    ]


def _labels(target: Target) -> pl.Series:
    """The classes as integers, if that changes no spelling, and otherwise as text."""
    labels = pl.Series(f"{target.name}_pred", target.classes)
    integers = labels.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).equals(labels) else labels

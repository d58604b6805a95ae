"""One graph's attributions and attention, in the user's terms."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from gritformer.data import Chunk
from gritformer.data.cells import column_named
from gritformer.errors import GritformerError, notice, unknown_name
from gritformer.graphs.transfer import to_device
from gritformer.nn import GRIT
from gritformer.nn.attention import OwnAttention
from gritformer.training.attribution import encoders_of, integrated_gradients
from gritformer.training.memory import Sizes
from gritformer.training.models import device_of
from gritformer.workflows.predictor import Predictor

_MOST_COPIES, _MOST_PAIRS = 64, 65_536  # in one pass


@dataclass(frozen=True, eq=False)
class Explanation:
    """`nodes`, `edges` and `descriptors` sum to about `prediction - baseline`, all in units of `quantity`."""

    quantity: str
    prediction: float
    baseline: float
    nodes: Float[np.ndarray, "nodes"] = field(repr=False)
    edges: Float[np.ndarray, "edges"] = field(repr=False)
    edge_index: Int[np.ndarray, "2 edges"] = field(repr=False)
    descriptors: dict[str, float] = field(repr=False)
    pairs: Int[np.ndarray, "2 pairs"] | None = field(repr=False)
    attention: Float[np.ndarray, "layers pairs heads"] | None = field(repr=False)


@dataclass(frozen=True)
class Explainer:
    predictor: Predictor
    target: int
    node: str | None  # as the table of predictions names it

    @classmethod
    def of(cls, predictor: Predictor, target: str | None, node: Any) -> Self:
        names, model = [each.name for each in predictor.schema.targets], predictor.members[0]
        if "x" not in encoders_of(model):
            raise GritformerError(
                "explain needs a model that reads its features through one GRIT or baseline."
            )
        if node is not None and predictor.schema.level != "node":
            raise GritformerError("--node is for a run that predicts nodes, and this one predicts graphs.")
        if target is None and len(names) > 1:
            notice(f"Explaining the first target, {names[0]!r}. Choose another with --target.")
        if (chosen := names[0] if target is None else column_named(target, names)) is None:
            raise unknown_name("target", str(target), names)
        return cls(predictor, names.index(chosen), None if node is None else str(node))

    @property
    def baseline(self) -> str:
        calibration = self.predictor.calibration
        features = "the average features of the training data" if calibration else "no features"
        descriptors = ", and with each descriptor at its training mean" * bool(
            self.predictor.schema.descriptors.names
        )
        return f"the same skeleton with {features} on every node and edge{descriptors}"

    def __call__(self, chunk: Chunk, row: int) -> Explanation | None:
        if not chunk.num_nodes[row]:
            return None
        members, calibration = self.predictor.members, self.predictor.calibration
        average = calibration.average if calibration else None
        graph, at_once = chunk.batch([row]), self._copies_at_once(chunk, row)
        rows = self._row_weights(chunk, row)
        quantity, slopes, offset = self._quantity(
            rows.numpy() @ self.predictor.outputs(lambda: [graph]).mean(axis=0)
        )
        weights = rows[:, None] * torch.from_numpy(slopes)
        by_member = [
            integrated_gradients(
                member,
                lambda count: chunk.batch([row] * count),
                at_once,
                weights,
                average.of_member(index) if average else {},
            )
            for index, member in enumerate(members)
        ]
        value, baseline, nodes, edges, descriptors = (
            np.mean(each, axis=0) for each in zip(*by_member, strict=True)
        )
        pairs = attention = None
        if isinstance(model := members[0], GRIT) and not any(
            isinstance(each, OwnAttention) for each in model.modules()
        ):
            pairs, attention = (
                each.cpu().numpy() for each in model.attention_maps(to_device(graph, device_of(model)))
            )
        named = dict(zip(chunk.schema.descriptors.names, descriptors.tolist(), strict=True))
        return Explanation(
            quantity,
            float(value + offset),
            float(baseline + offset),
            nodes,
            edges,
            graph.edge_index.numpy(),
            named,
            pairs,
            attention,
        )

    def _copies_at_once(self, chunk: Chunk, row: int) -> int:
        sizes = Sizes.of(self.predictor.members[0], chunk, chunk.start)
        pairs = sizes.affordable_pairs(np.full(_MOST_COPIES, row), _MOST_COPIES, _MOST_PAIRS, training=True)
        return int(np.clip(pairs // sizes.pairs[row], 1, _MOST_COPIES))

    def _row_weights(self, chunk: Chunk, row: int) -> Float[Tensor, "rows"]:
        """Each row's share in what is explained: the graph's one row, one node, or the mean of the nodes."""
        if chunk.schema.level == "graph":
            return torch.ones(1, dtype=torch.float64)
        names = chunk.node_names(row)
        if self.node is not None and self.node not in names:
            raise GritformerError(f"The graph in data row {chunk.start + row} has no node {self.node!r}.")
        chosen = torch.tensor([self.node in (None, name) for name in names], dtype=torch.float64)
        return chosen / chosen.sum()

    def _quantity(
        self, outputs: Float[np.ndarray, "outputs"]
    ) -> tuple[str, Float[np.ndarray, "outputs"], float]:
        """What is explained: its name, and its slopes and offset as a linear function of the raw outputs."""
        schema, calibration = self.predictor.schema, self.predictor.calibration
        target, own = schema.targets[self.target], schema.output_slices[self.target]
        slopes = np.zeros(schema.outputs)
        if not target.classes:
            slopes[own] = target.std
            return "log₁₀ of " * target.log + target.name, slopes, target.mean
        if schema.task == "multiclass":
            chosen, others = int(outputs[own].argmax()), len(target.classes) - 1
            slopes[own] = np.where(np.arange(others + 1) == chosen, 1, -1 / others)
            name = f"mean log-odds of {target.name} = {target.classes[chosen]} against another class"
        else:
            slopes[own], name = 1, f"log-odds of {target.name} = {target.classes[1]}"
        if scaling := calibration.scaling if calibration else None:
            return name, slopes * scaling.slopes, float(slopes @ scaling.offsets)
        return name, slopes, 0.0

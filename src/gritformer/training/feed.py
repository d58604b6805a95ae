"""A data set as the batches that one model trains and is scored on."""

import copy
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch_geometric.data import Batch

from gritformer.data.dataset import Dataset
from gritformer.data.settings import Part
from gritformer.errors import GritformerError
from gritformer.graphs.transfer import to_device
from gritformer.nn import GRIT
from gritformer.training.batching import Graphs, consecutive_share, count_steps, dealt_batches, shuffled_steps
from gritformer.training.devices import ahead
from gritformer.training.inference import infer, inference_batches
from gritformer.training.losses import Objective
from gritformer.training.memory import Sizes, gigabytes
from gritformer.training.models import Model, device_of
from gritformer.training.ranks import Ranks
from gritformer.training.settings import TrainingSettings
from gritformer.training.step import Work

_SCORED: tuple[Part, ...] = ("val", "test")


class Feed:
    """Making one checks that every graph fits in memory, and lowers `batch_pairs` until every batch does."""

    def __init__(
        self, model: Model, dataset: Dataset, settings: TrainingSettings, batch_pairs: int, ranks: Ranks
    ) -> None:
        self.model, self.dataset, self.settings, self._ranks = model, dataset, settings, ranks
        self._objective = Objective.of(dataset.schema, settings)
        self._sizes, split = Sizes.of(model, dataset), dataset.split
        affordable = self._sizes.affordable_pairs(split.train, settings.batch_size, batch_pairs, True)
        self.batch_pairs = min(ranks.gathered(affordable))
        own = {
            part: consecutive_share(split[part], self._sizes.pairs, ranks.rank, ranks.count)
            for part in _SCORED
        }
        self._scored = {part: list(inference_batches(self._sizes, graphs)) for part, graphs in own.items()}
        self.steps_per_epoch = count_steps(len(split.train), settings.graphs_per_step)
        self._is_one_graph = len(dataset.readable) == 1
        if self._is_one_graph and ranks.count > 1:
            raise GritformerError("One graph cannot be divided among processes. Train it without torchrun.")

    def steps(self, epoch: int, start: int = 0) -> Iterator[list[Work]]:
        """This process's work in each optimiser step of an epoch. For a GPU, it is prepared ahead."""
        settings = self.settings
        steps = shuffled_steps(self.dataset.split.train, settings.graphs_per_step, settings.seed, epoch)[
            start:
        ]
        is_serial = self._is_one_graph or device_of(self.model).type == "cpu"
        return (map if is_serial else ahead)(partial(self.work, epoch=epoch), steps)

    def work(self, graphs: Graphs, epoch: int = 1) -> list[Work]:
        """Every process weighs all of the step's labels, so none has to ask how many the others hold."""
        count, rank = self._ranks.count, self._ranks.rank
        batches = dealt_batches(graphs, self._sizes.pairs, self.settings.batch_size, self.batch_pairs, count)
        work = []
        for batch, shares in zip(batches, self._shares(batches), strict=True):
            if not any(share.any() for share in shares):
                continue
            if len(batch[rank]):
                work.append(Work(self._training_batch(batch[rank], epoch), shares[rank]))
            else:
                filler = self._batch(graphs[[self._sizes.pairs[graphs].argmin()]], "train")
                work.append(Work(filler, torch.zeros_like(filler.y), is_filler=True))
        return work

    def outputs(self, model: Model, part: Part) -> Float[np.ndarray, "rows outputs"]:
        """For all of a part's rows, in order. Each is computed by one process."""
        own = infer(model.eval(), (self._batch(group, part) for group in self._scored[part]))
        return np.concatenate(self._ranks.gathered(own))

    def sample_batches(self, rows: int) -> Iterator[tuple[Batch, Bool[np.ndarray, "rows"]]]:
        """Random training graphs with about so many rows of output, and which of those are trained on."""
        dataset = self.dataset
        graphs = np.random.default_rng(0).permutation(dataset.split.train)
        counts = dataset.num_nodes[graphs] if dataset.schema.level == "node" else np.ones_like(graphs)
        for group in inference_batches(self._sizes, np.sort(graphs[counts.cumsum() - counts < rows])):
            batch = self._batch(group, "train")
            yield batch, ~batch.y.isnan().all(dim=1).numpy()

    def describe(self) -> str:
        """What training will cost, to show before it starts."""
        train, size = self.dataset.split.train, self.settings.batch_size
        peak = self._sizes.peak(train, size, self.batch_pairs, training=True)
        need = f", needing about {gigabytes(peak)}" if peak else ""
        if self._is_one_graph and isinstance(self.model, GRIT):
            seconds = max(self.model.walk_seconds(self.dataset.batch(train)), 1)
            hint = "" if self.model.settings.hops else " (--set hops=2 would keep only nearby ones)"
            return (
                f"Batches:   one graph of {self._sizes.pairs[train[0]]:,} pairs{hint}{need}\n"
                f"Walks:     computed once, in about {seconds:,.0f} s"
            )
        lowered = " (lowered to fit the free memory)" if self.batch_pairs < self.settings.batch_pairs else ""
        return f"Batches:   up to {size} graphs and {self.batch_pairs:,} pairs{lowered}{need}"

    def _shares(self, batches: list[list[Graphs]]) -> list[tuple[Float[Tensor, "rows targets"], ...]]:
        """By batch and by rank."""
        dataset, groups = self.dataset, [group for batch in batches for group in batch]
        truth = dataset.truth(np.concatenate(groups), "train")
        y = torch.from_numpy(dataset.schema.encode(truth.values).astype(np.float32))
        weight = None if truth.weight is None else torch.from_numpy(truth.weight)
        rows = [
            len(each) if dataset.schema.level == "graph" else dataset.num_nodes[each].sum() for each in groups
        ]
        shares, count = self._objective.shares(y, weight).split(rows), self._ranks.count
        return [shares[start : start + count] for start in range(0, len(shares), count)]

    def _training_batch(self, graphs: Graphs, epoch: int) -> Batch:
        """With dropout on RDKit's descriptors. A user's own columns have no others to stand in for them."""
        batch, rate = self._batch(graphs, "train"), self.settings.descriptor_dropout
        if rate and (count := len(self.dataset.schema.descriptors.computed)):
            factors = np.ones(batch.descriptors.shape, np.float32)
            draws = np.random.default_rng([self.settings.seed, epoch, graphs[0]]).random((len(graphs), count))
            factors[:, :count] = (draws >= rate) / (1 - rate)
            batch.descriptors = batch.descriptors * torch.from_numpy(factors).to(batch.descriptors.device)
        return batch

    def _batch(self, graphs: Graphs, part: Part) -> Batch:
        batch = self.dataset.batch(graphs, part)
        return copy.copy(self._whole_graph).update({"y": batch.y}) if self._is_one_graph else batch

    @cached_property
    def _whole_graph(self) -> Batch:
        batch = to_device(self.dataset.batch(self.dataset.readable), device_of(self.model))
        return self.model.precompute(batch) if isinstance(self.model, GRIT) else batch

"""Training a run's models, one member of the ensemble after the other."""

from contextlib import nullcontext
from pathlib import Path

import torch
from jaxtyping import Int
from torch import Tensor

from gritformer.baselines.base import Baseline
from gritformer.baselines.own import OwnModel
from gritformer.data import Dataset
from gritformer.errors import GritformerError, notice
from gritformer.ops import Backend
from gritformer.training.display import Display
from gritformer.training.folder import Manifest, RunFolder
from gritformer.training.loop import Trainer
from gritformer.training.models import count_parameters, device_of
from gritformer.training.ranks import ALONE, Ranks
from gritformer.training.recipe import Recipe
from gritformer.training.tensorboard import tensorboard_log
from gritformer.workflows.fine_tuning import copy_body
from gritformer.workflows.finishing import finish
from gritformer.workflows.models import ModelChoice
from gritformer.workflows.run import load

_DEGREE_SAMPLE = 1000  # graphs


def fit(
    choice: ModelChoice,
    manifest: Manifest,
    dataset: Dataset,
    folder: RunFolder,
    backend: Backend,
    device: torch.device,
    ranks: Ranks,
    display: Display,
    tensorboard: bool,
) -> None:
    """Go on from wherever the folder stands, to a finished run."""
    display.say(dataset.describe())
    recipe, schema = manifest.settings, dataset.schema
    if (schema.level, schema.task, recipe.model.head) == ("node", "regression", "mlp"):
        notice("The mlp head normalises rows, which hampers node regression. Try --set head=plain.")
    trainers = []
    for member in range(count := recipe.training.ensemble):
        own = recipe.model_copy(update={"training": recipe.training.for_member(member)})
        trainer = make_trainer(choice, own, dataset, folder.member(member), backend, device, ranks)
        if manifest.started_from and not trainer.position.step:
            if not Path(manifest.started_from).exists():
                raise GritformerError(f"{manifest.started_from} has moved. Name its new place with --from.")
            parents = load(manifest.started_from, device="cpu", model=choice).models
            copy_body(parents[member % len(parents)], trainer.model)
        if not member:
            display.say(_describe(choice.title, trainer))
            _start(folder, manifest, dataset)
        if count > 1:
            display.say(f"Member {member + 1} of {count}")
        log = tensorboard_log(trainer.folder.path / "tensorboard", trainer.position.history)
        with log if tensorboard and folder.is_writer else nullcontext() as on_epoch:
            trainer.fit(display, on_epoch)
        trainers.append(trainer)
    finish(trainers, choice.title, recipe, folder)


def make_trainer(
    choice: ModelChoice,
    recipe: Recipe,
    dataset: Dataset,
    folder: RunFolder,
    backend: Backend,
    device: torch.device,
    ranks: Ranks = ALONE,
) -> Trainer:
    model = choice.build(dataset.schema, recipe, backend, device)
    if isinstance(model, Baseline):
        model.fit_degrees(_training_degrees(dataset))
    return Trainer(model, dataset, recipe.training.for_graphs(len(dataset.split.train)), folder, ranks)


def _start(folder: RunFolder, manifest: Manifest, dataset: Dataset) -> None:
    folder.write_manifest(manifest)
    folder.write_json("split.json", dataset.split.as_json(), indent=None)
    folder.write_json("skipped.json", [{"row": int(row), "reason": why} for row, why in dataset.skipped])


def _training_degrees(dataset: Dataset) -> Int[Tensor, "nodes"]:
    """The in-degrees in an evenly spaced sample of the training graphs."""
    graphs = dataset.split.train
    batch = dataset.batch(graphs[:: 1 + len(graphs) // _DEGREE_SAMPLE])
    return batch.edge_index[1].bincount(minlength=batch.num_nodes)


def _describe(title: str, trainer: Trainer) -> str:
    model, backend, device = trainer.model, trainer.backend, device_of(trainer.model)
    where = f"threads: {torch.get_num_threads()}" if device.type == "cpu" else f"device: {device.type}"
    where += f", processes: {trainer.ranks.count}" * (trainer.ranks.count > 1)
    with trainer.stepper.autocast():
        batches = trainer.feed.describe()
    size = (
        ""
        if isinstance(model, OwnModel)
        else f" of depth {model.settings.layers} and width {model.settings.width}"
    )
    why = f", because {backend.reason}" if backend.reason else ""
    return (
        f"Model:     {title}{size}, {count_parameters(model):,} parameters\n"
        f"Backend:   {backend.name}{why} ({where})\n{batches}"
    )

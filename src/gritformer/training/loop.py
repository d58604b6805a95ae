"""The training loop: steps, validation, the best epoch, and saving so that it can go on."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gritformer.data.dataset import Dataset
from gritformer.errors import GritformerError, notice
from gritformer.training.checkpoint import (
    Checkpoint,
    Position,
    load_checkpoint,
    prune_checkpoints,
    save_checkpoint,
)
from gritformer.training.devices import seed_generators
from gritformer.training.display import Bar, Display
from gritformer.training.feed import Feed
from gritformer.training.folder import RunFolder
from gritformer.training.interrupts import Interrupted, Interrupts
from gritformer.training.losses import Objective
from gritformer.training.metrics import Scores, choose_metric, headline, merit, score
from gritformer.training.models import Model, device_of, head_of
from gritformer.training.ranks import ALONE, Ranks
from gritformer.training.schedule import Schedule
from gritformer.training.settings import TrainingSettings
from gritformer.training.step import DivergedError, Stepper, Work, finite
from gritformer.training.tensor_files import Tensors

_SECONDS_BETWEEN_SAVES = 300  # within an epoch
_DIVERGED = 1e4  # an epoch's loss, as a multiple of the first step's
_STEPS_BETWEEN_LOOKS = 20  # at the losses, which makes the host wait for the device
_LINES = 100  # a long run of quick epochs reports only about this many


class Trainer:
    """Fits a model to a data set, going on from the folder's checkpoint if there is one.

    Making a trainer writes nothing new, and refuses whatever can be refused beforehand.
    """

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        settings: TrainingSettings,
        folder: RunFolder,
        ranks: Ranks = ALONE,
    ) -> None:
        self.ranks, self._device = ranks, device_of(model)
        self.model, self.dataset, self.settings, self.folder = model, dataset, settings, folder
        if settings.balance_batches and dataset.schema.task == "regression":
            raise GritformerError("balance_batches weights classes, and this task is a regression.")
        self.metric = choose_metric(dataset.schema, settings)
        # The part that learns. The rest stays in evaluation mode, so that its statistics are kept too.
        self._learner = head_of(model) if settings.freeze_body else model
        if settings.freeze_body:
            model.requires_grad_(False).eval()
            self._learner.requires_grad_()
        self.stepper = Stepper(model, Objective.of(dataset.schema, settings), settings, ranks)

        with ranks.first_then_the_rest():  # it sets a damaged checkpoint aside
            checkpoint = load_checkpoint(folder.path)
        batch_pairs = checkpoint.position.batch_pairs if checkpoint else settings.batch_pairs
        with self.stepper.autocast():  # it can change the backend, and so the need for memory
            self.backend = model.backend_choice()
            self.feed = Feed(model, dataset, settings, batch_pairs, ranks)
        per_epoch = self.feed.steps_per_epoch
        self.schedule = Schedule(
            settings.learning_rate,
            settings.final_learning_rate,
            round(settings.warmup_epochs * per_epoch),
            settings.epochs * per_epoch,
            settings.schedule,
        )
        self.position = Position(
            backend=self.backend.name,
            device=self._device.type,
            processes=ranks.count,
            threads=torch.get_num_threads(),
            batch_pairs=self.feed.batch_pairs,
        )
        self.best: Tensors = {}
        self._losses: list[Tensor] = []  # of the steps that `position` has yet to count
        if checkpoint:
            self._restore(checkpoint)
        self._last_save = time.monotonic()

    def fit(self, display: Display, on_epoch: Callable[[Mapping[str, Any]], None] | None = None) -> None:
        """Train to the end, and leave the best epoch's weights in the model.

        `on_epoch` hears each new row of the history once it is saved.
        """
        position = self.position
        if position.step:
            display.say(f"Going on from step {position.step:,} of {self.schedule.total_steps:,}.")
        if position.history:  # a kill may have come between the checkpoint and these
            self.folder.write_weights(self.best)
            self.folder.write_history(position.history)
        with Interrupts() as interrupts, display.bar(self.schedule.total_steps, position.step) as bar:
            try:
                for epoch in range(len(position.history) + 1, self.settings.epochs + 1):
                    self._train_epoch(epoch, interrupts, bar)
                    self._end_epoch(epoch, bar)
                    if on_epoch is not None:
                        on_epoch(position.history[-1])
            except DivergedError as error:
                raise GritformerError(self._divergence(str(error))) from None
            self._stop_if_asked(interrupts)
        self.model.load_state_dict(self.best)
        if self.folder.is_writer:
            prune_checkpoints(self.folder.path, keep=1)

    def _train_epoch(self, epoch: int, interrupts: Interrupts, bar: Bar) -> None:
        position = self.position
        self._learner.train()
        started = time.monotonic()
        for work in self.feed.steps(epoch, position.step - (epoch - 1) * self.feed.steps_per_epoch):
            self._stop_if_asked(interrupts)
            if time.monotonic() - self._last_save > _SECONDS_BETWEEN_SAVES:
                self._save()
            self._step(work)
            position.seconds, started = position.seconds + time.monotonic() - started, time.monotonic()
            loss = position.loss_sum / max(position.loss_count, 1)
            bar.update(position.step, f"epoch {epoch}/{self.settings.epochs}  loss {loss:.4g}")

    def _step(self, work: list[Work]) -> None:
        position, rank = self.position, self.ranks.rank
        # Seeded afresh, so that a checkpoint needs no generator's state.
        key = [position.step, rank] if rank else [position.step]
        seed_generators(
            int(np.random.SeedSequence(self.settings.seed, spawn_key=key).generate_state(1)[0]), self._device
        )
        if (loss := self.stepper.step(work, self.schedule(position.step))) is not None:
            self._losses.append(loss)
        position.step += 1
        if self._device.type == "cpu" or len(self._losses) >= _STEPS_BETWEEN_LOOKS:
            self._count_losses()

    def _count_losses(self) -> None:
        """This waits for the device. It comes before every save, so diverged weights are never kept."""
        position, losses = self.position, torch.stack(self._losses).tolist() if self._losses else []
        self._losses.clear()
        for loss in map(finite, losses):
            position.first_loss = position.first_loss or loss
            position.loss_sum += loss
            position.loss_count += 1

    def _end_epoch(self, epoch: int, bar: Bar) -> None:
        position, started = self.position, time.monotonic()
        self._count_losses()
        train_loss = position.loss_sum / max(position.loss_count, 1)
        if train_loss > _DIVERGED * max(position.first_loss or 0, 1):
            raise DivergedError(f"the loss rose from {position.first_loss:.3g} to {train_loss:.3g}")
        val_loss, scores = self._validate()
        if epoch == 1:
            scores.warn_of_unscorable("the validation rows")
        values = {"loss": val_loss} | scores.mean
        # A tie goes to the later epoch, which is then the last if validation can tell nothing.
        is_best = position.best_merit is None or merit(values, self.metric) >= position.best_merit
        if is_best:
            position.best_epoch, position.best_merit = epoch, merit(values, self.metric)
            self.best = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
        seconds = position.seconds + time.monotonic() - started
        position.history.append(
            {"epoch": epoch, "train_loss": train_loss}
            | {f"val_{name}": value for name, value in values.items()}
            | {"learning_rate": self.schedule(position.step - 1), "seconds": round(seconds, 3)}
        )
        position.loss_sum, position.loss_count, position.seconds = 0.0, 0, 0.0

        self._save()
        if is_best:
            self.folder.write_weights(self.best)
        self.folder.write_history(position.history)
        if seconds > 1 or epoch % max(self.settings.epochs // _LINES, 1) == 0:
            name = headline(values, self.metric, self.settings)
            shown = f"loss {train_loss:.4g}  val {name} {values[name]:.4g}  best epoch {position.best_epoch}"
            bar.say(f"epoch {epoch}/{self.settings.epochs}  {shown}")

    def _validate(self) -> tuple[float, Scores]:
        schema, objective = self.dataset.schema, self.stepper.objective
        self.ranks.copy_first(self.model.buffers())  # without sync_norms, each has its own statistics
        outputs = self.feed.outputs(self.model, "val")
        if not np.isfinite(outputs).all():
            raise DivergedError("some validation rows give no finite output")
        truth = self.dataset.truth(self.dataset.split.val, "val")
        y = torch.from_numpy(schema.encode(truth.values))
        weight, bound = (
            None if array is None else torch.tensor(array) for array in (truth.weight, truth.bound)
        )
        loss = objective.loss(torch.from_numpy(outputs).double(), y, objective.shares(y, weight), bound)
        return loss.item(), score(schema, schema.decode(outputs), truth)

    def _save(self) -> None:
        self._count_losses()
        if self.folder.is_writer:
            states = self.model.state_dict(), self.stepper.state_dict()
            save_checkpoint(self.folder.path, Checkpoint(self.position, *states, self.best))
        self._last_save = time.monotonic()

    def _restore(self, checkpoint: Checkpoint) -> None:
        now = self.position.model_dump(include={"backend", "device", "processes", "threads", "batch_pairs"})
        then = dict(checkpoint.position)
        if changes := [
            f"{name} was {then[name]} and is {now[name]}" for name in now if now[name] != then[name]
        ]:
            notice(f"The weights will not be exactly those of an unbroken run: {', '.join(changes)}.")
        self.position, self.best = checkpoint.position.model_copy(update=now), checkpoint.best
        try:
            self.model.load_state_dict(checkpoint.model)
        except RuntimeError:
            raise GritformerError(
                f"The checkpoint in {self.folder.path} does not fit the model. If its code has changed, "
                "restore it or choose another --out."
            ) from None
        self.stepper.load_state_dict(checkpoint.optimizer)

    def _stop_if_asked(self, interrupts: Interrupts) -> None:
        """A signal to any process stops all of them, at the same step."""
        if not (signal_number := self.ranks.largest(interrupts.received or 0)):
            return
        self._save()
        self.ranks.wait()  # torchrun ends the first process soon after any other has ended
        raise Interrupted(
            f"Stopped at step {self.position.step:,} of {self.schedule.total_steps:,}, and saved. "
            "Add --resume to go on.",
            signal_number,
        )

    def _divergence(self, reason: str) -> str:
        best = self.position.best_epoch
        kept = f" {self.folder.path} keeps the weights of epoch {best}, the best so far." if best else ""
        return (
            f"Training diverged in epoch {len(self.position.history) + 1}: {reason}.{kept} "
            "Look for extreme values in the data, or start a new run with a lower learning rate "
            f"(--set learning_rate={self.settings.learning_rate / 10:g})."
        )

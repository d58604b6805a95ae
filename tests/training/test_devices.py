import signal
from functools import partial

import numpy as np
import pytest
import torch
from small_runs import SMILES, VALUES, train_tiny
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gritformer import GritformerError, GritformerWarning, load, train
from gritformer.baselines import BASELINES
from gritformer.data import prepare
from gritformer.graphs.transfer import to_device
from gritformer.training import loop, step
from gritformer.training.devices import ahead, choose_device
from gritformer.training.folder import RunFolder
from gritformer.training.interrupts import Interrupts
from gritformer.training.recipe import Recipe, read_recipe
from gritformer.workflows.fitting import make_trainer
from gritformer.workflows.models import ModelChoice

META = torch.device("meta")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class OneDevice(TorchDispatchMode):
    """Refuses what a GPU would: an operation on tensors of two devices. Host scalars and copies are fine."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        tensors = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        assert len({each.device for each in tensors if each.ndim}) <= 1 or "copy" in str(function), function
        return function(*arguments, **options or {})


@pytest.mark.parametrize(
    ("gpus", "mps", "asked", "expected"),
    [
        (4, True, "auto", "cuda:2"),
        (0, True, "auto", "mps"),
        (0, False, "auto", "cpu"),
        (4, False, "cuda:1", "cuda:1"),
    ],
)
def test_auto_takes_cuda_then_mps_then_the_cpu(all_devices, monkeypatch, gpus, mps, asked, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert choose_device(asked) == torch.device(expected)
    for absent in ("cuda:4", "gpu", "cuda:x"):
        with pytest.raises(GritformerError, match="There is no device"):
            choose_device(absent)


@pytest.mark.parametrize(
    "settings",
    [{}, {"hops": 2, "dropout": 0.1}, {"encoding": "spd", "recompute": True}, {"encoding": "rwse"}],
)
def test_a_step_never_asks_the_device_for_a_value(tmp_path, monkeypatch, settings):
    """The meta device has shapes but no values, so whatever would wait for a GPU fails on it."""
    adamw = torch.optim.AdamW
    monkeypatch.setattr(torch.optim, "AdamW", lambda *given, fused, **options: adamw(*given, **options))
    recipe = Recipe().merged(
        read_recipe("default") | {"layers": 2, "width": 16, "batch_pairs": 900} | settings
    )
    dataset = prepare(SMILES, recipe.data, y=VALUES)
    trainer = make_trainer(ModelChoice.named("grit"), recipe, dataset, RunFolder(tmp_path), "auto", META)
    with OneDevice():
        for work in trainer.feed.steps(epoch=1):
            trainer._step(work)
    assert [loss.device for loss in trainer._losses] == [META] * 2


def test_the_host_checks_a_batch_before_it_leaves():
    batch = prepare(SMILES, Recipe().data, y=VALUES).batch([0, 1])
    assert to_device(batch, META).x.is_meta
    assert batch.x.is_cpu
    batch.edge_index[0, 0] = 99
    with pytest.raises(GritformerError, match="Graph 0 has the edge 99"):
        to_device(batch, META)


def test_a_divergence_that_is_seen_late_is_never_saved(tmp_path, monkeypatch):
    """As on a GPU, where the weights are spoilt before the host has read the loss."""
    steps, take = iter(range(99)), step.Stepper.step

    def spoilt(stepper, *arguments):
        if next(steps) == 4:
            next(stepper.model.head.parameters()).data.fill_(torch.inf)
        return take(stepper, *arguments)

    monkeypatch.setattr(step.Stepper, "step", spoilt)
    monkeypatch.setattr(step, "finite", lambda loss: loss)
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(loop, "device_of", lambda _: META)
    with pytest.raises(GritformerError, match="diverged in epoch 2"):
        train_tiny(SMILES, tmp_path, y=VALUES, device="cpu")
    assert max(tmp_path.glob("checkpoint-*")).name == "checkpoint-000000004.safetensors"
    with pytest.warns(GritformerWarning):
        assert np.isfinite(load(tmp_path).predict(SMILES)).all()


def test_work_is_prepared_ahead_in_order_and_within_bounds():
    taken = []
    results = ahead(lambda item: item**2, (taken.append(item) or item for item in range(9)))
    assert (next(results), taken) == (0, [0, 1, 2])
    assert list(results) == [item**2 for item in range(1, 9)]


def test_training_in_bf16_learns_and_says_why_it_leaves_the_kernel(tmp_path):
    run = train_tiny(SMILES, tmp_path, y=VALUES, precision="bf16", device="cpu", epochs=10, layers=2)
    assert (run.metrics["backend"], run.metrics["backend_reason"]) == (
        "torch",
        "the kernel does not run under autocast",
    )
    assert run.evaluate(SMILES, VALUES)["r2"] > 0.8


@needs_gpu
@pytest.mark.parametrize("model", ["grit", *BASELINES])
def test_a_run_from_a_gpu_predicts_the_same_on_the_cpu(all_devices, model, tmp_path):
    run = train(
        SMILES, tmp_path, y=VALUES, model=model, device="cuda", precision="bf16", epochs=2, quiet=True
    )
    assert run.metrics["backend"] == ("triton" if model == "grit" else "torch")
    on_cpu = load(tmp_path, device="cpu")
    np.testing.assert_allclose(run.predict(SMILES), on_cpu.predict(SMILES), atol=1e-3)
    assert run.explain(SMILES[:1])[0].prediction == pytest.approx(on_cpu.predict(SMILES[:1])[0, 0], abs=1e-3)


@pytest.mark.parametrize("model", [*BASELINES, "gcn+virtual+rwse"])
def test_baselines_make_their_tensors_on_the_batchs_device(model, monkeypatch):
    monkeypatch.setattr(torch, "as_tensor", partial(torch.as_tensor, device="cpu"))  # it never picks a GPU
    choice = ModelChoice.named(model)
    recipe = Recipe().merged({"layers": 1, "width": 16} | choice.option_settings)
    dataset = prepare(SMILES, recipe.data, y=VALUES)
    module, batch = choice.build(dataset.schema, recipe, "auto"), dataset.batch([0, 16, 27])
    with META, OneDevice():  # a tensor that is made without naming a device lands elsewhere
        assert module(batch).is_cpu


def test_a_model_that_changes_the_edges_is_not_given_the_checked_ones():
    batch = prepare(SMILES, Recipe().data, y=VALUES).batch([0, 1])
    changes = [lambda moved: moved.edge_index.mul_(0), lambda moved: moved.update({"edge_weight": moved.x})]
    for change in changes:
        moved = to_device(batch, META)
        assert moved.checked_topology.describes(moved)
        change(moved)
        assert not moved.checked_topology.describes(moved)


def test_a_second_sigterm_is_held_too():
    with Interrupts() as interrupts:
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
    assert interrupts.received == signal.SIGTERM

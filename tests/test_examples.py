"""The scripts in examples/ run as they stand."""

import runpy
from pathlib import Path

import pytest

from gritformer.cli import main
from gritformer.workflows.run import load

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return lambda name, **options: runpy.run_path(ROOT / "examples" / name, **options)


def test_a_loop_of_ones_own_solves_unseen_power_grids(example):
    assert example("custom_loop.py")["main"](grids=240, epochs=5) >= 0.9


def test_the_command_solves_unseen_power_grids(example, tmp_path):
    grids, data = example("power_grids.py"), tmp_path / "grids.jsonl"
    grids["write_grids"](grids["make_grids"](300), data)
    small = ["layers=3", "width=32", "heads=4", "batch_size=16", "learning_rate=0.005"]
    flags = [word for setting in small for word in ("--set", setting)]
    assert main(["train", str(data), "--epochs", "6", "--out", str(tmp_path / "run"), *flags]) == 0
    assert load(tmp_path / "run").metrics["test"]["r2"] >= 0.9


def test_the_layer_trains_inside_another_model(example):
    names = example("layer_in_a_model.py")
    batch, model = names["Batch"].from_data_list(names["make_grids"](3)), names["LocalThenGlobal"](features=1)
    (model(batch) - batch.y).square().mean().backward()
    assert model.local.lin.weight.grad.any()
    assert model.embed_walks.weight.grad.any()

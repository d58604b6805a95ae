"""What a released version stored still loads, resumes and predicts the same."""

import json
import shutil
import tomllib
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_runs import read_table

from gritformer import load
from gritformer.baselines import BASELINES
from gritformer.cli import main
from gritformer.data.molecules import descriptors
from gritformer.training.recipe import Recipe, read_recipe

HERE = Path(__file__).parent
SAME = 1e-4  # of a target's deviation, or of a probability


@pytest.fixture(params=sorted(HERE.glob("format-*/*/")), ids=lambda path: f"{path.parent.name}/{path.name}")
def stored(request, tmp_path):
    """A copy, since resuming writes."""
    schema = json.loads((request.param / "finished/run.json").read_bytes())["data_schema"]
    if (rdkit := schema["descriptors"]["rdkit"]) and rdkit[1] != descriptors.checksum():
        pytest.skip(f"needs an RDKit that defines its descriptors as {rdkit[0]} does")
    return shutil.copytree(request.param, tmp_path / "stored")


def data_of(stored):
    return str(next(stored.glob("data.*")))


def assert_predicts_as_it_did(stored, run, backend):
    expected, out = pl.read_csv(stored / "predictions.csv"), stored / "now.csv"
    target = json.loads((run / "run.json").read_bytes())["data_schema"]["targets"][0]
    flags = ["--backend", backend, "--device", "cpu", *([] if target["classes"] else ["--interval", "0.9"])]
    assert main(["predict", str(run), data_of(stored), "--out", str(out), *flags]) == 0
    found, distance = pl.read_csv(out).select(expected.columns), "distance_to_training"
    assert_frame_equal(found.drop(distance), expected.drop(distance), rel_tol=0, abs_tol=SAME * target["std"])
    assert found[distance].to_list() == pytest.approx(expected[distance].to_list(), abs=1e-3)  # it is rounded


def test_a_finished_run_predicts_as_it_did(stored, backend):
    assert_predicts_as_it_did(stored, stored / "finished", backend)
    assert main(["info", str(stored / "finished")]) == 0


def test_a_stopped_run_resumes_to_the_same_end(stored, backend):
    run = stored / "stopped"
    epochs = read_table(run / "history.csv")
    flags = ["--backend", backend, "--device", "cpu"]
    assert main(["train", data_of(stored), "--out", str(run), "--resume", *flags]) == 0
    assert read_table(run / "history.csv")[: len(epochs)] == epochs  # so it did not start anew
    assert_predicts_as_it_did(stored, run, backend)


def test_a_recipe_still_gives_the_settings_that_it_names(stored):
    path, then = stored / "recipe.toml", load(stored / "finished").settings
    now, named = Recipe().merged(read_recipe(path)).model_dump(), tomllib.loads(path.read_text())
    for section in ("model", "training", "data"):
        assert {key: now[section][key] for key in named[section]}.items() <= then[section].items()


@pytest.mark.parametrize("name", BASELINES)
def test_a_baselines_weights_keep_their_names_and_shapes(name):
    model = BASELINES[name](([3], 2), [4], 1, layers=2, width=16)
    shapes = {key: list(tensor.shape) for key, tensor in model.state_dict().items()}
    assert shapes == json.loads((HERE / "format-1/baseline-weights.json").read_bytes())[name]

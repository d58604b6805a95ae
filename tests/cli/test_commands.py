import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import xlsxwriter
from small_runs import SMILES, TINY_FLAGS, VALUES, read_table, write_table

import gritformer
from gritformer import cli
from gritformer.cli import main
from gritformer.data import DataSettings
from gritformer.training.recipe import Recipe
from gritformer.training.step import Stepper
from gritformer.workflows import demo

COMMANDS = [each.__name__ for each in cli.COMMANDS]


def command(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("data") / "a.csv", logS=VALUES)


@pytest.fixture(scope="module")
def run(data):
    assert command("train", data, "--target", "logS", "--out", data.with_name("run"), *TINY_FLAGS) == 0
    return data.with_name("run")


def test_help_has_examples_and_imports_nothing_heavy():
    script = (
        "import sys; from gritformer.cli import main\n"
        f"for words in [[], *([name] for name in {COMMANDS})]: assert main([*words, '--help']) == 0\n"
        "assert not {'torch', 'rdkit'} & set(sys.modules)"
    )
    shown = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, encoding="utf-8", check=True
    ).stdout
    assert shown.count("For example:") == 1 + len(COMMANDS)


def test_the_module_is_the_command():
    done = subprocess.run([sys.executable, "-m", "gritformer", "trian"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert 'Did you mean "train"' in done.stderr


def test_results_go_to_standard_output_and_progress_to_standard_error(data, tmp_path, capsys):
    flags = ["--backend", "torch", "--seed", 3, "--no-scale-targets", "--split", "random"]
    assert command("train", data, "--target", "logS", "--out", tmp_path, *flags, *TINY_FLAGS) == 0
    out, err = capsys.readouterr()
    assert "rmse" in out
    assert "epoch 1/2" not in out
    assert "Backend:   torch, because it was asked for" in err
    assert " left" in err
    settings = gritformer.load(tmp_path).settings
    assert (settings["training"]["seed"], settings["data"]["scale_targets"]) == (3, False)


def test_data_flags_repeat_and_take_odd_values(tmp_path):
    signs = [1 if row % 3 else -1 for row in range(60)]
    data = write_table(tmp_path / "a.csv", **{"a, b": signs, "[c]": ["?", *signs[1:]]})
    flags = ["--target", "a, b", "--target", "[c]", "--positive", "-1", "--missing", "?", "--delimiter", ","]
    assert command("train", data, "--out", tmp_path / "run", *flags, *TINY_FLAGS) == 0
    assert gritformer.load(tmp_path / "run").classes == {"a, b": ["1", "-1"], "[c]": ["1", "-1"]}
    assert command("evaluate", tmp_path / "run", data) == 0


def test_a_flag_that_is_not_given_leaves_the_recipe_alone(data, tmp_path):
    assert command("train", data, "--recipe", "zinc", "--target", "logS", "--out", tmp_path, *TINY_FLAGS) == 0
    assert gritformer.load(tmp_path).settings["data"]["scale_targets"] is False


def test_the_run_holds_what_the_manual_says(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert {"parameters", "backend", "best_epoch"} <= set(metrics)
    assert set(metrics["val"]) == set(metrics["test"]) == {"mae", "rmse", "r2", "spearman"}
    manual = (Path(__file__).parents[2] / "docs" / "runs.md").read_text()
    for name in [*metrics, *(path.name.split("-")[0] for path in run.iterdir())]:
        assert f"`{name}" in manual


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    recipe = Recipe()
    for name in [*dict(recipe.model), *dict(recipe.training)]:
        assert f"`{name}`" in manual
    assert not set(DataSettings.model_fields) & {*dict(recipe.model), *dict(recipe.training)}


def test_predict_keeps_every_row_and_evaluate_agrees_with_it(run, tmp_path, capsys):
    smiles = [*SMILES[:30], "xyz", *SMILES[31:]]
    new = write_table(tmp_path / "new.csv", smiles=smiles, logS=VALUES, id=[f"{row:03}" for row in range(60)])
    assert command("predict", run, new, "--out", tmp_path / "out.csv") == 0
    rows = read_table(tmp_path / "out.csv")
    assert [(row["smiles"], row["id"]) for row in rows] == [
        (each, f"{row:03}") for row, each in enumerate(smiles)
    ]
    assert [index for index, row in enumerate(rows) if row["skip_reason"]] == [30]

    capsys.readouterr()
    assert command("evaluate", run, new, "--json") == 0
    errors = [float(row["logS_pred"]) - float(row["logS"]) for row in rows if not row["skip_reason"]]
    assert json.loads(capsys.readouterr().out)["mae"] == pytest.approx(np.abs(errors).mean(), abs=1e-5)
    assert command("evaluate", run, new) == 0
    assert "spearman" in capsys.readouterr().out

    assert command("predict", run, new, "--out", tmp_path / "strict.csv", "--strict") == 2
    assert not (tmp_path / "strict.csv").exists()


def test_a_moved_run_predicts_without_its_data(tmp_path):
    data = write_table(tmp_path / "a.csv", y=VALUES)
    assert command("train", data, "--target", "y", "--out", tmp_path / "run", *TINY_FLAGS) == 0
    before = gritformer.load(tmp_path / "run").predict(SMILES)
    data.unlink()
    np.testing.assert_array_equal(
        gritformer.load(shutil.move(tmp_path / "run", tmp_path / "moved")).predict(SMILES), before
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train DATA --out NEW --trget logS", "Did you mean --target?"),
        ("train DATA --out NEW --target logs_", "Did you mean 'logS'?"),
        ("train DATA --out NEW --target logS logP", "'logP' belongs to no flag. Repeat a flag"),
        ("train DATA --out NEW --recipe zink", "Did you mean 'zinc'?"),
        ("train DATA --out NEW --set layer=2", "Did you mean 'layers'?"),
        ("train DATA --out NEW --set resume=1", "no setting 'resume'"),
        ("train DATA --out NEW --set layers", "KEY=VALUE"),
        ("train DATA --out NEW --set epochs=2 --epochs 3", "Give it once"),
        ("train DATA --out NEW --task regresion", "Did you mean 'regression'?"),
        ("train DATA --out NEW --epochs 0", "epochs cannot be 0"),
        ("train DATA --out NEW --backend gpu", "gpu"),
        ("train DATA --out NEW --backend cpu --set attention=graphormer", "cannot serve"),
        ("train DATA --out NEW --from NEW/absent", "does not exist"),
        ("train absent.csv --out NEW", "absent.csv"),
        ("train DATA --out RUN", "already holds a run"),
        ("predict NEW DATA --out NEW.csv", "does not exist"),
        ("predict RUN DATA --out DATA", "would replace"),
        ("predict RUN DATA --out NEW.docx", ".docx"),
        ("predict RUN absent.csv --out NEW.csv", "absent.csv"),
        ("evaluate DATA RUN", "not a run"),
        ("info DATA", "not a run"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(data, run, tmp_path, capsys, words, message):
    def path(word):
        return {"DATA": data, "RUN": run}.get(word, word.replace("NEW", str(tmp_path / "new")))

    assert command(*map(path, words.split())) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("error: ")) == ("", 1)
    assert message in err
    assert not list(tmp_path.glob("*new*"))


def test_a_signal_exits_with_its_usual_status(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Stepper, "step", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert command("train", data, "--target", "logS", "--out", tmp_path, *TINY_FLAGS) == 143
    assert "Add --resume" in capsys.readouterr().err


def test_info_names_the_backend_or_why_there_is_no_kernel(kernel, monkeypatch, capsys):
    monkeypatch.setenv("GRITFORMER_ISA", "baseline")
    assert command("info") == 0
    shown = " ".join(capsys.readouterr().out.split())
    for fact in (f"torch {torch.__version__}", "cpu, a fused kernel", "Instructions: baseline", "Threads: "):
        assert fact in shown
    monkeypatch.setattr("gritformer.ops.cpu.library.instruction_sets", tuple)
    assert command("info") == 0
    assert "torch, because the kernel is not built" in capsys.readouterr().out


def test_info_summarises_a_run_in_any_state(run, tmp_path, capsys):
    metrics = gritformer.load(run).metrics
    assert command("info", run) == 0
    shown = capsys.readouterr().out
    for fact in ("'logS'", f"{metrics['parameters']:,} parameters", f"{metrics['test']['rmse']:.4g}"):
        assert fact in shown
    (shutil.copytree(run, tmp_path / "stopped") / "metrics.json").unlink()
    assert command("info", tmp_path / "stopped") == 0
    assert "unfinished after 2 of 2 epochs" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ["weights.safetensors", "calibration.safetensors", "metrics.json", "run.json"]
)
def test_info_refuses_a_damaged_run(run, tmp_path, capsys, name):
    (shutil.copytree(run, tmp_path / "copy") / name).write_text("{}")
    assert command("info", tmp_path / "copy") == 2
    assert name in capsys.readouterr().err


def test_the_advice_on_lost_weights_restores_them(data, run, tmp_path, capsys):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "weights.safetensors").unlink()
    assert command("info", copy) == 2
    assert "delete its metrics.json" in capsys.readouterr().err
    (copy / "metrics.json").unlink()
    assert command("train", data, "--out", copy, "--resume") == 0
    np.testing.assert_array_equal(gritformer.load(copy).predict(SMILES), gritformer.load(run).predict(SMILES))


@pytest.mark.parametrize(
    ("name", "advice"), [("comparison.json", "runs/MODEL"), ("search.json", "best.toml")]
)
def test_another_jobs_folder_is_named_as_such(tmp_path, capsys, name, advice):
    (tmp_path / name).write_text("{}")
    assert command("info", tmp_path) == 2
    assert advice in capsys.readouterr().err


def test_a_laboratorys_workbook_from_training_to_an_explanation(tmp_path, capsys):
    book, run, values = tmp_path / "lab.xlsx", tmp_path / "run", [None, "n.d.", ">2", *VALUES[3:]]
    with xlsxwriter.Workbook(book) as workbook:
        workbook.add_worksheet("Notes").write_column(0, 0, ["The SMILES are from the supplier.", "At 25 °C."])
        sheet = workbook.add_worksheet("Results")
        sheet.write_column(0, 0, ["Structure (SMILES)", *SMILES])
        sheet.write_column(0, 1, ["log S\n(mol/L)", *values])
    target, flags = "log s (mol/L)", ["--missing", "n.d.", "--censored", "bound", *TINY_FLAGS]
    assert command("train", book, "--target", target, "--out", run, *flags) == 0
    assert "with 2 gaps and 1 bound" in capsys.readouterr().err
    assert "(line " in (run / "report.html").read_text("utf-8")
    assert command("predict", run, book, "--top", 3, "--by", target, "--out", tmp_path / "best.csv") == 0
    assert len(read_table(tmp_path / "best.csv")) == 3
    assert command("explain", run, book, "--target", target, "--limit", 1, "--out", tmp_path / "a.html") == 0


def test_a_notice_points_at_the_callers_line(run):
    with pytest.warns(gritformer.GritformerWarning, match="Skipping") as notices:
        gritformer.load(run).predict(["xyz"])
    assert {notice.filename for notice in notices} == {__file__}


def test_the_demo_compares_with_the_mean(tmp_path, monkeypatch, capsys):
    table = demo.demo_table()
    assert table.height == 1017
    monkeypatch.setattr(demo, "demo_table", lambda: table.head(40))
    monkeypatch.setattr(demo, "_SETTINGS", {"epochs": 1, "layers": 1})
    assert command("demo", "--out", tmp_path) == 0
    split, activity = json.loads((tmp_path / "split.json").read_text()), table["activity"].to_numpy()
    baseline = np.sqrt(np.mean((activity[split["test"]] - activity[split["train"]].mean()) ** 2))
    shown = capsys.readouterr().out
    assert f"predicting the mean  {baseline:.3f}" in shown
    assert f"{gritformer.load(tmp_path).metrics['test']['rmse']:.3f}" in shown

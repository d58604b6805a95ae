import numpy as np
import polars as pl
import pytest
from rdkit import Chem
from scipy.special import logit
from small_runs import SMILES, VALUES, ring, train_tiny, write_graphs

from gritformer import GritformerError, train
from gritformer.cli import main

SOME = SMILES[12::11]


def assert_complete(explanations):
    changes = np.array([each.prediction - each.baseline for each in explanations])
    sums = np.array(
        [each.nodes.sum() + each.edges.sum() + sum(each.descriptors.values()) for each in explanations]
    )
    assert np.median(np.abs(sums / changes - 1)) < 0.05


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train_tiny(SMILES, tmp_path_factory.mktemp("run"), y=VALUES, layers=2, ensemble=2)


def test_attributions_sum_to_the_change_from_the_baseline(run):
    explanations = run.explain(SOME)
    assert_complete(explanations)
    assert [each.prediction for each in explanations] == pytest.approx(run.predict(SOME)[:, 0], rel=1e-4)
    first = explanations[0]
    assert all(np.any(part) for part in (first.nodes, first.edges, list(first.descriptors.values())))
    assert first.attention.shape == (2, 9, 2)
    np.testing.assert_allclose(np.bincount(first.pairs[0], first.attention[1, :, 0]), 1, rtol=1e-5)


def test_attributions_follow_the_atoms_when_they_are_renumbered(run):
    forward, backward = run.explain(["CCCO", "OCCC"])
    np.testing.assert_allclose(forward.nodes, backward.nodes[::-1], atol=0.02 * np.abs(forward.nodes).max())


def test_halogens_rank_first_where_the_target_counts_them(tmp_path):
    random = np.random.default_rng(0)
    groups = ["", "", "(C)", "(O)", "(N)", "(F)", "(Cl)", "(Br)"]
    smiles = ["C" + "C".join(random.choice(groups, random.integers(2, 7))) + "C" for _ in range(260)]
    marks = [[atom.GetAtomicNum() > 8 for atom in Chem.MolFromSmiles(each).GetAtoms()] for each in smiles]
    settings = {"task": "regression", "descriptors": "none", "epochs": 10, "learning_rate": 0.01}
    run = train_tiny(smiles[:230], tmp_path, y=list(map(sum, marks[:230])), **settings)
    found = zip(run.explain(smiles[230:]), map(np.array, marks[230:]), strict=True)
    assert (
        np.mean([each.nodes[own].min() > each.nodes[~own].max() for each, own in found if own.any()]) >= 0.9
    )


def test_classes_are_explained_as_calibrated_log_odds(tmp_path):
    y = {"oxygen": ["O" in each for each in SMILES], "long": [len(each) > 6 for each in SMILES]}
    run = train_tiny(SMILES, tmp_path / "two", y=y, balance_classes=True)
    explanations = run.explain(SOME, target="long")
    assert [each.prediction for each in explanations] == pytest.approx(
        logit(run.predict(SOME)[:, 1]), abs=1e-4
    )
    assert_complete(explanations)

    run = train_tiny(SMILES, tmp_path / "three", y=list("abc") * 20)
    logarithms = np.sort(np.log(run.predict(SOME)))
    expected = logarithms[:, 2] - logarithms[:, :2].mean(axis=1)
    assert [each.prediction for each in run.explain(SOME)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("model", ["gcn", "gine+virtual", "graphormer", "gps"])
def test_baselines_have_attributions_but_no_maps(model, tmp_path):
    run = train(SMILES, tmp_path, y=VALUES, model=model, layers=1, width=16, epochs=1, quiet=True)
    explanations = run.explain(SOME)
    assert_complete(explanations)
    assert explanations[0].attention is None


def test_one_node_or_the_mean_of_all_is_explained(tmp_path):
    graphs = [ring(4, x=[0.1, 0.5, index / 9, 1.5], y=[0.5, 1.5, index / 9, 0.1]) for index in range(20)]
    run = train_tiny(graphs, tmp_path / "run", level="node")
    predicted = run.predict(graphs[:1])[:, 0]
    assert run.explain(graphs[:1], node=2)[0].prediction == pytest.approx(predicted[2], abs=1e-5)
    assert run.explain(graphs[:1])[0].prediction == pytest.approx(predicted.mean(), abs=1e-5)
    with pytest.raises(GritformerError, match="has no node '7'"):
        run.explain(graphs[:1], node=7)
    data = write_graphs(tmp_path / "a.jsonl", [graphs[0], {"edge_index": [[], []], "x": [0.5]}])
    assert main(["explain", str(run.path), str(data), "--out", str(tmp_path / "why.html")]) == 0
    assert pl.read_csv(tmp_path / "why_data" / "nodes.csv")["row"].to_list() == [0, 0, 0, 0, 1]


def test_the_command_writes_the_numbers_beside_the_page(run, tmp_path, capsys):
    (data := tmp_path / "a.smi").write_text("ClCC first\nxyz second\nC third\nCC fourth\n")
    assert (
        main(["explain", str(run.path), str(data), "--limit", "3", "--out", str(tmp_path / "why.html")]) == 0
    )
    assert "more than the 3 rows explained" in capsys.readouterr().err
    rows, nodes = (pl.read_csv(tmp_path / "why_data" / name) for name in ("rows.csv", "nodes.csv"))
    assert rows["skip_reason"].is_null().to_list() == [True, False, True]
    assert nodes["label"].to_list() == ["Cl", "C", "C", "C"]
    np.testing.assert_allclose(nodes["attribution"][:3], run.explain(["ClCC"])[0].nodes)
    attention = pl.read_parquet(tmp_path / "why_data" / "attention.parquet")
    np.testing.assert_allclose(
        attention.group_by("row", "layer", "head", "node").sum()["attention"], 1, rtol=1e-5
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "why.csv"], "must end in .html"),
        (["--out", "why.html", "--target", "z"], "target 'z'"),
        (["--out", "why.html", "--node", "1"], "predicts graphs"),
    ],
)
def test_mistakes_write_nothing(run, tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.smi").write_text("CCO\n")
    assert main(["explain", str(run.path), "a.smi", *flags]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["a.smi"]


def test_no_command_replaces_the_users_tables(run, tmp_path):
    (folder := tmp_path / "grid_data").mkdir()
    (edges := folder / "edges.csv").write_text(content := "source,target\na,b\nb,a\n")
    (tmp_path / "a.smi").write_text("CCO\n")
    assert (
        main(["explain", str(run.path), str(tmp_path / "a.smi"), "--out", str(tmp_path / "grid.html")]) == 2
    )
    bare = train_tiny([ring(3 + index % 5, y=index / 7) for index in range(30)], tmp_path / "bare")
    for command in ("predict", "embed"):
        assert main([command, str(bare.path), str(folder), "--out", str(edges)]) == 2
    assert edges.read_text() == content
    assert not bare.explain(folder)[0].nodes.any()  # without features, there is only rounding to share out

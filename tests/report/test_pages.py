"""The report and the explanation, as text and in a real browser."""

import os
import re
import shutil

import numpy as np
import pytest
from selenium import webdriver
from small_runs import SMILES, VALUES, in_part, read_table, ring, train_tiny, write_table
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gritformer.cli import main

OFFLINE = """headless disable-gpu disable-quic no-first-run disable-sync
    disable-background-networking disable-component-update"""
MARKUP = "</pre><script>document.title='ran'</script><b>$x^$"


@pytest.fixture(scope="module")
def browser():
    programs = shutil.which("chromium"), shutil.which("chromedriver")
    if not all(programs):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    for flag in OFFLINE.split():
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox refuses to run as root
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


def alternatives(run):
    return re.findall(r'<img src="data:[^"]+" alt="([^"]+)">', (run.path / "report.html").read_text("utf-8"))


def test_both_pages_show_their_pictures_and_keep_text_as_text(browser, tmp_path):
    smiles = [SMILES[0], MARKUP, *SMILES[2:]]
    data = write_table(tmp_path / "a.csv", smiles=smiles, name=[MARKUP] * 60, **{MARKUP: VALUES})
    run = train_tiny(data, tmp_path / "run", target=MARKUP)
    assert (
        main(["explain", str(run.path), str(data), "--limit", "3", "--out", str(tmp_path / "why.html")]) == 0
    )
    for page, pictures in ((run.path / "report.html", 2 + 1 + 8), (tmp_path / "why.html", 2 * (1 + 2))):
        for width in (1200, 420):
            browser.set_window_size(width, 900)
            browser.get(page.as_uri())
            ask = browser.execute_script
            assert (
                ask("return [...document.images].map(image => image.naturalWidth > 0)") == [True] * pictures
            )
            assert ask("return document.querySelectorAll('script, b').length") == 0
            assert ask("return performance.getEntriesByType('resource').length") == 0
            assert ask("return document.documentElement.scrollWidth <= innerWidth")
            assert f"name: {MARKUP}" in browser.find_element("tag name", "body").text
            assert not browser.get_log("browser")
    attention = browser.find_element("css selector", ".maps img")
    assert not attention.is_displayed()
    browser.find_element("tag name", "summary").click()
    assert attention.is_displayed()


def test_a_regression_report_has_the_worst_rows_in_order_and_the_mean_predictor(tmp_path):
    data = write_table(tmp_path / "a.csv", smiles=["<xyz>", *SMILES[1:]], y=VALUES)
    run = train_tiny(data, tmp_path / "run")
    rows, actual = in_part(range(60), "test"), in_part(VALUES, "test")
    errors = np.abs(run.predict(in_part(SMILES, "test"))[:, 0] - actual)
    structures = [f"the structure in data row {row} (line {row + 2})" for row in rows[np.argsort(-errors)]]
    assert alternatives(run) == ["loss by epoch", "rmse by epoch", "parity plot", *structures]
    constant = np.sqrt(np.mean((actual - in_part(VALUES, "train")[1:].mean()) ** 2))
    assert run.metrics["mean_predictor"]["test"]["rmse"] == pytest.approx(constant)
    page = (run.path / "report.html").read_text("utf-8")
    for text in (f"<td>{constant:.4g}</td>", "&lt;xyz&gt;&#39; is not valid SMILES", "width = 16"):
        assert text in page


@pytest.mark.parametrize(("labels", "panels"), [("ab", 1), ("abc", 3)])
def test_a_report_of_classes_has_both_curves(labels, panels, tmp_path):
    graphs = [ring(4, y=[labels[(index + node) % len(labels)] for node in range(4)]) for index in range(20)]
    found = alternatives(train_tiny(graphs, tmp_path, level="node", split_sizes=(0.8, 0.2, 0)))
    assert found.count("ROC curve") == found.count("precision-recall curve") == panels
    assert re.fullmatch(r"the structure in data row \d+, node [0-3]", found[-1])


def test_tensorboard_gets_the_history(tmp_path):
    train_tiny(SMILES, tmp_path, y=VALUES, tensorboard=True)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("val_rmse")
    expected = [float(row["val_rmse"]) for row in read_table(tmp_path / "history.csv")]
    assert [event.step for event in events] == [1, 2]
    assert [event.value for event in events] == pytest.approx(expected)

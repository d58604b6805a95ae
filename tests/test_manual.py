"""The manual's Python and commands run as they stand, on a tiny model, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from small_runs import SMILES, TINY, VALUES

from gritformer import cli, load, train
from gritformer.training.recipe import read_recipe
from gritformer.workflows.demo import demo_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
AT_HAND = {"solubility.csv", "assay.csv", "runs/solubility", "runs/five"}
SHORTER = {"tune": ["--trials", "1"]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(text):
    """The words after the program's name."""
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines())
    return [words[words.index("gritformer") + 1 :] for words in lines if "gritformer" in words]


def runnable(page):
    """The others need a download, or files that the page does not give."""
    return [words for words in commands("".join(blocks(page, "sh"))) if AT_HAND & set(words[1:2])]


def each_of(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("samples"), demo_table()[::10]
    table.rename({"activity": "logS"}).write_csv(folder / "solubility.csv")
    table.rename({"activity": "pIC50"}).write_csv(folder / "assay.csv")
    for name in ("new.csv", "candidates.csv", "library.smi"):
        (folder / name).write_text("smiles\nCCO\nc1ccccc1\n")
    train(folder / "solubility.csv", folder / "runs/solubility", target="logS", quiet=True, **TINY)
    return folder


@pytest.fixture
def desk(samples, page, tmp_path, monkeypatch):
    """The files that the manual speaks of, and the run too unless the page trains it."""
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "desk"))
    if re.search(r'out[ =]"?runs/solubility(?! --resume)', page.read_text("utf-8")):
        shutil.rmtree("runs")
    tiny = TINY | {"min_steps": 0}
    monkeypatch.setattr("gritformer.workflows.settings.read_recipe", lambda name: read_recipe(name) | tiny)


@each_of(page for page in PAGES if blocks(page, "python"))
def test_the_python_runs(page, desk):
    names = {"smiles": SMILES, "values": VALUES}
    for block in blocks(page, "python"):
        exec(block, names)
    assert names.keys() - {"smiles", "values", "__builtins__"}


@each_of(filter(runnable, PAGES))
def test_the_commands_run(page, desk):
    for words in runnable(page):
        assert cli.main([*words, *SHORTER.get(words[0], [])]) == 0, words
        if words[0] == "train":
            assert load(words[words.index("--out") + 1]).metrics["test"]


def test_every_command_in_the_manual_and_the_help_has_valid_flags():
    examples = [
        line for each in cli.COMMANDS for line in each.__doc__.splitlines() if "  gritformer " in line
    ]
    texts = [*examples, *(block for page in PAGES for block in blocks(page, "sh"))]
    app, used = cli.make_app(), set()
    for words in commands(re.sub(r"\$\w+", "0", "\n".join(texts))):
        used.add(app.parse_args(words, exit_on_error=False, print_error=False)[0])
    assert used == set(cli.COMMANDS)


@each_of(PAGES)
def test_links_lead_to_files_and_headings(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]

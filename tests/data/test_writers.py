import errno
import gzip
import io
from datetime import date, timedelta
from decimal import Decimal

import polars as pl
import pytest
from data_samples import SMILES, VALUES, predicted, prepared, refused, write

from gritformer import GritformerWarning
from gritformer.data import TableWriter
from gritformer.files import atomic

pytestmark = pytest.mark.filterwarnings("ignore::gritformer.GritformerWarning")

NAMES = ["007", "=1+1", "<script>", "-1.5", "+cmd", "@home", "é,\n", "{=1}"]
READERS = {
    "out.csv": lambda path: pl.read_csv(path, schema_overrides={"name": pl.String}),
    "out.tsv.gz": lambda path: pl.read_csv(io.BytesIO(gzip.decompress(path.read_bytes())), separator="\t"),
    "out.parquet": pl.read_parquet,
    "out.jsonl": pl.read_ndjson,
    "out.xlsx": pl.read_excel,
}


def save(path, *tables, **options):
    with TableWriter(path, **options) as writer:
        for table in tables:
            writer.write(table, table.height)


@pytest.mark.parametrize("name", READERS)
def test_text_comes_back_as_it_was(name, tmp_path):
    source = write(tmp_path / "in.csv", pl.DataFrame({"name": NAMES, "smiles": "CCO"}).write_csv())
    table = predicted(source, prepared(SMILES, y=VALUES, scale_targets=False).schema, 0.25)
    save(tmp_path / name, table[:3], table[3:], escape_formulas=False)
    saved = READERS[name](tmp_path / name)
    assert saved.columns == ["name", "smiles", "y_pred", "skip_reason"]
    assert saved.rows() == [(text, "CCO", 0.25, None) for text in NAMES]
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", name}


def test_csv_escapes_what_a_spreadsheet_would_run(tmp_path):
    with pytest.warns(GritformerWarning, match="4 cells.*--no-escape-formulas"):
        save(tmp_path / "out.csv", pl.DataFrame({"=name": NAMES}))
    expected = ["007", "'=1+1", "<script>", "-1.5", "'+cmd", "'@home", "é,\n", "{=1}"]
    assert pl.read_csv(tmp_path / "out.csv")["'=name"].to_list() == expected


@pytest.mark.parametrize("name", READERS)
def test_a_late_field_and_a_list_are_kept(name, tmp_path):
    first = pl.DataFrame({"name": ["a"], "y_pred": [0.5], "skip_reason": ["x"]})
    save(tmp_path / name, first, first.select("name", pl.lit([1, 2]).alias("late"), "y_pred", "skip_reason"))
    saved = READERS[name](tmp_path / name)
    assert saved.columns == ["name", "late", "y_pred", "skip_reason"]
    assert saved["late"].to_list() in ([None, [1, 2]], [None, "[1, 2]"])


@pytest.mark.parametrize("name", READERS)
def test_columns_of_any_type_and_name_pass_through(name, tmp_path):
    columns = {
        "name": "a",
        "smiles": "CCO",
        "*": "b",
        "^c$": "d",
        "day": date(2024, 1, 31),
        "time": timedelta(1),
    }
    columns |= {
        "time": timedelta(1),
        "bytes": b"e",
        "struct": {"f": 1},
        "price": Decimal("1.5"),
        "serial": 2**60 + 1,
    }
    pl.DataFrame([columns]).write_parquet(tmp_path / "in[1].parquet")
    save(tmp_path / name, predicted(tmp_path / "in[1].parquet", prepared(SMILES, y=VALUES).schema))
    saved = READERS[name](tmp_path / name)
    assert [key.strip() for key in saved.columns] == [*columns, "y_pred", "skip_reason"]
    assert [str(saved.row(0)[index]) for index in (2, 4, 9)] == ["b", "2024-01-31", str(2**60 + 1)]


def test_earlier_predictions_in_the_input_survive():
    table = predicted({"smiles": ["CCO"], "y_pred": ["old"]}, prepared(SMILES, y=VALUES).schema)
    assert table.columns == ["smiles", "y_pred_input", "y_pred", "skip_reason"]


def test_an_interrupted_job_resumes_and_leaves_the_old_file_until_then(tmp_path):
    path = write(tmp_path / "out.csv", "old")

    def interrupt():
        with TableWriter(path, "job") as writer:
            writer.write(pl.DataFrame({"a": [1, 2]}), 2)
            with refused("Another process"):
                save(path)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    assert path.read_text() == "old"
    with refused("another run or input"):
        save(path, job="other", resume=True)
    with TableWriter(path, "job", resume=True) as writer:
        assert writer.rows_done == 2
        writer.write(pl.DataFrame({"a": [3]}), 1)
    assert path.read_text() == "a\n1\n2\n3\n"

    with pytest.raises(KeyboardInterrupt):
        interrupt()
    save(path, pl.DataFrame({"a": [9]}), job="job")
    assert path.read_text() == "a\n9\n"


def test_an_unknown_format_is_refused_at_once(tmp_path):
    with refused("Did you mean '.xlsx'"):
        TableWriter(tmp_path / "out.xls")


def test_a_full_disk_keeps_the_old_file(tmp_path):
    path = write(tmp_path / "file", "old")

    def fill():
        with atomic(path) as scratch:
            scratch.write_text("half")
            raise OSError(errno.ENOSPC, "No space left on device")

    with refused("No space left"):
        fill()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]

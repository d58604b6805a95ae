"""Whatever a file holds, it gives graphs that the model can take, or the package's own error."""

import gzip
import io
import json
import tempfile
from contextlib import suppress
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
from data_samples import SMILES, VALUES, path_graph, prepared
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem

from gritformer import GritformerError
from gritformer.data import TableWriter, prediction_table, stream
from gritformer.data.predictions import Answers

pytestmark = pytest.mark.filterwarnings("ignore::gritformer.GritformerWarning")

FRAME = pl.DataFrame({"smiles": SMILES[:5], "y": VALUES[:5]})
GRAPH = path_graph(x=[[0, 0.5], [1, 1.5], [0, 2.5]], edge_attr=[1, 2, 1, 2], edge_weight=[1, 1, 0.5, 0.5])
MASKED = GRAPH | {"y": [0, 1, 0], "train_mask": [1, 0, 0], "val_mask": [0, 1, 0]}


def saved(writer):
    buffer = io.BytesIO()
    writer(buffer)
    return buffer.getvalue()


def network():
    graph = nx.path_graph(5)
    nx.set_node_attributes(graph, {node: {"y": node / 2, "kind": "ab"[node % 2]} for node in graph})
    return graph


SAMPLES = {
    "csv": {"a.csv": FRAME.write_csv().encode()},
    "gzip": {"a.csv.gz": gzip.compress(FRAME.write_csv().encode(), mtime=0)},
    "parquet": {"a.parquet": saved(FRAME.write_parquet)},
    "xlsx": {"a.xlsx": saved(FRAME.write_excel)},
    "smi": {"a.smi": FRAME.write_csv(separator=" ").encode()},
    "sdf": {
        "a.sdf": "".join(
            f"{Chem.MolToMolBlock(Chem.MolFromSmiles(s))}> <y>\n{y}\n\n$$$$\n" for s, y in FRAME.rows()
        ).encode()
    },
    "jsonl": {"a.jsonl": ((json.dumps(GRAPH) + "\n") * 4).encode()},
    "masks": {"a.json": json.dumps(MASKED).encode()},
    "graphml": {"a.graphml": saved(lambda file: nx.write_graphml(network(), file))},
    "graph6": {"a.g6": b"Bw\nDQc\n"},
    "tables": {
        "nodes.csv": b"graph,node,kind,size\na,1,u,0.5\na,2,v,1.5\nb,1,u,2.5\nc,1,v,0.5\n",
        "edges.csv": b"graph,source,target,weight\na,1,2,0.5\na,2,1,0.5\n",
        "graphs.csv": b"graph,y\na,0.5\nb,1.5\nc,2.5\n",
    },
    "tu": {
        "T_A.txt": b"1, 2\n2, 1\n",
        "T_graph_indicator.txt": b"1\n1\n2\n3\n",
        "T_graph_labels.txt": b"0\n1\n0\n",
        "T_node_labels.txt": b"0\n1\n0\n1\n",
    },
}
TOKENS = [
    '"',
    ",",
    ";",
    "\n",
    "\t",
    " ",
    "[",
    "]",
    "[]",
    "{}",
    "null",
    "NaN",
    "-1",
    "1e999",
    "9" * 25,
    ">",
    "é",
    "C",
    "y",
]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 9999),
        st.integers(0, 12),
        st.sampled_from(TOKENS).map(str.encode) | st.binary(max_size=3),
    ),
    min_size=1,
    max_size=3,
)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 4)
    | st.integers()
    | st.floats()
    | st.text(max_size=3)
    | st.sampled_from(TOKENS),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=8,
)


def check(graphs):
    batch = graphs.batch(graphs.readable)
    assert ((batch.edge_index >= 0) & (batch.edge_index < batch.num_nodes)).all()
    assert batch.batch[batch.edge_index[0]].equal(batch.batch[batch.edge_index[1]])
    assert all(batch[name].isfinite().all() for name in ("x", "edge_attr", "edge_weight") if name in batch)


def exercise(files, schema):
    with tempfile.TemporaryDirectory() as folder:
        source = place(files, Path(folder))
        with suppress(GritformerError):
            check(prepared(source))
        with suppress(GritformerError):
            list(stream(source, schema, targets=True))
        with suppress(GritformerError), TableWriter(Path(folder) / "out.csv") as writer:
            for chunk in stream(source, schema):
                check(chunk)
                rows = len(chunk.readable) if schema.level == "graph" else chunk.num_nodes.sum()
                outputs = np.zeros((rows, schema.outputs))
                writer.write(prediction_table(chunk, Answers(outputs, schema.decode(outputs))), len(chunk))


def place(files, folder):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder if len(files) > 1 else folder / name


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    sources = {kind: place(files, tmp_path_factory.mktemp(kind)) for kind, files in SAMPLES.items()}
    return {
        kind: prepared(source).schema for kind, source in (sources | {"graph6": [path_graph()] * 3}).items()
    }


@pytest.mark.parametrize("kind", SAMPLES)
@given(edits=EDITS)
def test_a_damaged_file(kind, schemas, edits):
    files = dict(SAMPLES[kind])
    for position, removed, inserted in edits:
        name = list(files)[position % len(files)]
        at = position * 7919 % (len(files[name]) + 1)
        files[name] = files[name][:at] + inserted + files[name][at + removed :]
    exercise(files, schemas[kind])


@given(kind=st.sampled_from(list(SAMPLES)), content=st.binary() | st.text().map(str.encode))
def test_any_bytes(kind, schemas, content):
    exercise(SAMPLES[kind] | {next(iter(SAMPLES[kind])): content}, schemas[kind])


@pytest.mark.parametrize("kind", ["jsonl", "masks"])
@given(
    changes=st.dictionaries(
        st.sampled_from([*MASKED, "split", "graph", "node", ""]), JSON, min_size=1, max_size=2
    ),
    all_rows=st.booleans(),
)
def test_any_value_in_any_field(kind, schemas, changes, all_rows):
    records = (
        [MASKED | changes]
        if kind == "masks"
        else [GRAPH | changes] + [GRAPH | (changes if all_rows else {})] * 3
    )
    exercise({"a.jsonl": "\n".join(map(json.dumps, records)).encode()}, schemas[kind])


@given(
    rows=st.lists(
        st.tuples(st.text("CNOc1()=[]@H+*/.%", max_size=8) | st.sampled_from(SMILES), JSON), min_size=3
    )
)
def test_any_cells(schemas, rows):
    frame = pl.DataFrame([(smiles, str(value)) for smiles, value in rows], ["smiles", "y"], orient="row")
    exercise({"a.csv": frame.write_csv().encode()}, schemas["csv"])

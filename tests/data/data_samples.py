"""Small inputs, and shorthands for reading them."""

import json

import numpy as np
import pytest

from gritformer import GritformerError
from gritformer.data import DataSettings, ReadSettings, prediction_table, prepare, stream
from gritformer.data.predictions import Answers

SMILES = [
    *("CCO", "c1ccccc1", "CC(=O)O", "C[C@H](N)C(=O)O", "C/C=C/C", "CCN"),
    *("Oc1ccccc1", "CC#N", "ClCCl", "C1CCCCC1", "CC(C)=O", "c1ccncc1"),
]
VALUES = [1.1, -1.64, 1234.5, 0.25, -2.125, 0.5, 0.0, 1e-12, -0.63, -3.1, 1.21, 0.7612345678912]


def prepared(source, seed=0, y=None, features=None, **settings):
    return prepare(source, DataSettings(**settings), seed, y=y, features=features)


def refused(message):
    return pytest.raises(GritformerError, match=message)


def alkanols(count):
    return ["C" * (1 + index % 20) + "N" * (index // 20) + "O" for index in range(count)]


def targets(*cells, **columns):
    """A table of distinct molecules with these cells as the column `y`."""
    return {"smiles": alkanols(len(cells)), "y": list(cells), **columns}


def path_graph(nodes=3, **fields):
    starts = list(range(nodes - 1))
    ends = [start + 1 for start in starts]
    return {"edge_index": [starts + ends, ends + starts], "num_nodes": nodes, "y": 0.5, **fields}


def write(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def write_jsonl(path, records):
    return write(path, "".join(json.dumps(record) + "\n" for record in records))


def tensors(graphs):
    """The batch of all readable graphs, as lists, with the edges in one order."""
    arrays = {name: np.asarray(value) for name, value in graphs.batch(graphs.readable).items()}
    order = np.lexsort(arrays["edge_index"][::-1])
    arrays["edge_index"] = arrays["edge_index"].T
    return {
        name: (array[order] if name.startswith("edge") else array).tolist() for name, array in arrays.items()
    }


def predicted(source, schema, output=0.0, **settings):
    """The table of predictions, had the model given `output` for every row."""
    (chunk,) = stream(source, schema, ReadSettings(**settings))
    rows = len(chunk.readable) if schema.level == "graph" else chunk.num_nodes.sum()
    outputs = np.broadcast_to(output, (rows, schema.outputs))
    return prediction_table(chunk, Answers(outputs, schema.decode(outputs)))

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from gritformer import GRIT, GritformerError, GRITLayer, Pairs, rrwp
from gritformer.ops.cpu import library

SMALL = {"layers": 3, "width": 12, "heads": 3, "steps": 5}
VARIANTS = [
    {},
    {"degree": "none"},
    {"degree": "encoding"},
    {"pair_update": False},
    {"hops": 1},
    {"hops": "walk"},
    {"encoding": "rwse"},
    {"encoding": "spd"},
    {"norm": "layer"},
    {"activation": "gelu", "pooling": "mean", "head": "plain"},
]
GRAPHORMER = {"attention": "graphormer"}


def model_of(level="graph", **settings):
    return GRIT(([5], 2), 3, 2, level, **SMALL | settings).double()


def random_graph(nodes, edges=None):
    edges = 2 * nodes if edges is None else edges
    return Data(
        x=torch.cat([torch.randint(5, (nodes, 1)), torch.randn(nodes, 2, dtype=torch.float64)], 1),
        edge_index=torch.randint(nodes, (2, edges)),
        edge_attr=torch.randn(edges, 3, dtype=torch.float64),
        edge_weight=torch.rand(edges, dtype=torch.float64),
    )


def random_batch(*sizes):
    return Batch.from_data_list([random_graph(size) for size in sizes])


def gradients(model, batch):
    torch.manual_seed(1)
    model(batch).square().sum().backward()
    return {name: weight.grad for name, weight in model.named_parameters() if weight.requires_grad}


def test_the_defaults_have_the_papers_size():
    assert sum(weight.numel() for weight in GRIT([21], [4], 1).parameters()) == 473_473


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_the_backends_train_alike_with_dropout(variant):
    settings = variant | {"dropout": 0.1, "attention_dropout": 0.2}
    fused, plain = model_of(backend="cpu", **settings), model_of(backend="torch", **settings)
    plain.load_state_dict(fused.state_dict())
    batch = random_batch(7, 1, 13)
    assert_close(gradients(fused, batch), gradients(plain, batch), rtol=1e-7, atol=1e-10)
    assert_close(fused.state_dict(), plain.state_dict(), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("variant", [*VARIANTS, GRAPHORMER], ids=str)
def test_every_trained_weight_gets_a_gradient(variant):
    assert all(
        gradient is not None for gradient in gradients(model_of(**variant), random_batch(7, 5)).values()
    )


@pytest.mark.parametrize("variant", [*VARIANTS, GRAPHORMER], ids=str)
@given(nodes=st.integers(1, 20))
def test_renumbering_changes_nothing(variant, nodes):
    model, graph = model_of("node", **variant).eval(), random_graph(nodes)
    order, edge_order = torch.randperm(nodes), torch.randperm(2 * nodes)
    renumbered = Data(
        x=graph.x[order],
        edge_index=order.argsort()[graph.edge_index[:, edge_order]],
        edge_attr=graph.edge_attr[edge_order],
        edge_weight=graph.edge_weight[edge_order],
    )
    assert_close(model(renumbered), model(graph)[order])


def test_batch_mates_change_nothing_in_evaluation(backend):
    model = model_of(backend=backend).eval()
    for graphs in (
        [random_graph(1, 0), random_graph(2, 0)],
        [random_graph(1, 0), *map(random_graph, (31, 1, 7))],
    ):
        together = model(Batch.from_data_list(graphs))
        assert together.isfinite().all()
        assert_close(together, torch.cat([model(graph) for graph in graphs]))


def test_a_batch_of_one_node_trains_on_the_running_statistics(backend):
    model, graph = model_of(backend=backend), random_graph(1, 0)
    before = copy.deepcopy(model.state_dict())
    assert all(gradient.isfinite().all() for gradient in gradients(model, graph).values())
    assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert_close(model(graph), model.eval()(graph))


def test_gradients_reach_float_inputs_and_the_batch_stays_as_it_is(backend):
    model, graph = GRIT(2, 3, 1, backend=backend, **SMALL).double().eval(), random_graph(4)
    graph.x = graph.x[:, 1:].clone()
    before = graph.clone()
    model(graph)
    assert_close(graph.to_dict(), before.to_dict(), rtol=0, atol=0)

    def run(x, edge_attr, edge_weight):
        return model(Data(x, graph.edge_index, edge_attr, edge_weight=edge_weight))

    inputs = [graph[name].requires_grad_() for name in ("x", "edge_attr", "edge_weight")]
    assert torch.autograd.gradcheck(run, inputs)


def test_the_stem_follows_walks_forwards_and_edges_backwards():
    model = GRIT(None, 1, 1, **SMALL)
    graph = Data(
        edge_index=torch.tensor([[0, 0], [1, 1]]), edge_attr=torch.tensor([[2.0], [3.0]]), num_nodes=2
    )
    _, e = model.stem(graph, model._structure(graph))
    expected = model.stem.pair_walks(rrwp(graph.edge_index, 2, 5))
    expected[1, 0] += model.stem.edges.linear(graph.edge_attr).sum(0)
    assert_close(e.view(2, 2, -1), expected)


def test_graphormer_attention_is_a_biased_dot_product():
    layer, pairs = GRITLayer(6, 2, **GRAPHORMER), Pairs.from_batch(random_graph(5))
    x, e, attention = torch.randn(5, 6), torch.randn(25, 6), layer.attention
    q, k, v = (
        each(x).view(5, 2, 3).transpose(0, 1) for each in (attention.query, attention.key, attention.value)
    )
    expected = torch.nn.functional.scaled_dot_product_attention(
        q, k, v, attention.pair_bias(e).T.view(2, 5, 5)
    )
    assert_close(attention(x, e, pairs).y, expected.transpose(0, 1))
    assert layer(x, e, pairs)[1] is e


def test_a_layer_returns_normalised_pairs_and_spares_its_input(backend):
    layer, pairs = GRITLayer(8, 2, backend=backend), Pairs.from_batch(random_batch(5, 3))
    x, e = torch.randn(8, 8), 3 + 2 * torch.randn(34, 8)
    before = e.clone()
    with torch.no_grad():
        _, next_e = layer(x, e, pairs)
    assert torch.equal(e, before)
    assert_close(next_e.mean(0), torch.zeros(8))
    assert_close(next_e.var(0, correction=0), torch.ones(8))
    with pytest.raises(GritformerError, match=r"e must have the shape \[34, 8\], not \[33, 8\]"):
        layer(x, e[1:], pairs)


def test_precomputed_structure_is_used_only_while_it_fits():
    model, graph = model_of(hops=2).eval(), random_graph(11)
    ready = model.precompute(graph)
    assert "grit_structure" not in graph
    assert model._structure(ready) is ready.grit_structure
    assert_close(model(ready), model(graph))
    ready.edge_index = graph.edge_index = graph.edge_index.flip(0)
    assert_close(model(ready), model(graph))


def test_a_cap_drops_edges_with_their_pairs():
    model = model_of("node", hops=1, max_pairs_per_node=1).eval()
    graph = random_graph(5, 0)
    graph.edge_index, graph.edge_weight = torch.tensor([[0, 1], [1, 2]]), torch.ones(2)
    graph.edge_attr = torch.randn(2, 3)
    expected = model(graph)
    graph.edge_attr = torch.randn(2, 3)
    assert torch.equal(model(graph), expected)


@pytest.mark.parametrize("features", [None, 2, [3], [3, 4], ([3], 1), (1, [3])], ids=str)
def test_every_kind_of_features(features):
    columns = {"None": 0, "[3]": 1}.get(str(features), 2)
    graph = Data(
        x=torch.ones(3, columns), edge_index=torch.tensor([[0], [1]]), edge_attr=torch.ones(1, columns)
    )
    assert GRIT(features, features, 7, **SMALL)(graph).shape == (1, 7)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (0, 5, "a category from 0 to 4"),
        (0, -1, "a category"),
        (0, 0.5, "a category"),
        (2, torch.nan, "a finite"),
    ],
)
def test_a_bad_feature_is_named(column, value, message):
    batch = random_batch(3, 4)
    batch.x[4, column] = value
    with pytest.raises(
        GritformerError, match=f"Graph 1 has .* in column {column} of x, which must hold {message}"
    ):
        model_of()(batch)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"widht": 8}, "Did you mean 'width'"),
        ({"heads": 5}, r"heads \(5\) must divide width \(12\)"),
        ({"dropout": 1}, "dropout cannot be 1"),
        ({"node_encoding": "rwse"}, "as modules"),
        ({"backend": "cpus"}, "Did you mean 'cpu'"),
        ({"max_pairs_per_node": 3}, "needs hops"),
        ({"backend": "cpu", **GRAPHORMER}, "The cpu backend cannot serve"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(GritformerError, match=message):
        model_of(**settings)


@pytest.mark.usefixtures("kernel")
def test_auto_says_why_it_falls_back(monkeypatch):
    assert model_of().backend_choice() == ("cpu", None)
    assert "bfloat16" in model_of().bfloat16().backend_choice().reason
    assert "own attention" in model_of(**GRAPHORMER).backend_choice().reason
    monkeypatch.setattr(library, "instruction_sets", tuple)
    assert "not built" in model_of().backend_choice().reason
    assert model_of()(random_graph(3)).isfinite().all()


def test_gradients_are_finite_under_autocast_where_every_gate_is_zero():
    model = model_of().float()
    for layer in model.layers:
        for weight in (*layer.attention.query.parameters(), layer.attention.key.weight):
            torch.nn.init.zeros_(weight)
    with torch.autograd.set_detect_anomaly(True), torch.autocast("cpu"):
        found = gradients(model, random_batch(5, 3))
    assert all(gradient.isfinite().all() for gradient in found.values())

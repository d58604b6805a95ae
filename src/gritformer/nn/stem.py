"""The first node and pair states, from features and walks."""

from jaxtyping import Float
from torch import Tensor, nn

from gritformer.errors import GritformerError
from gritformer.graphs import Pairs
from gritformer.graphs.topology import GraphBatch
from gritformer.nn.features import FeatureEncoder, Features
from gritformer.nn.settings import GRITSettings
from gritformer.nn.structure import Structure

MAX_ENCODED_DEGREE = 255


class Stem(nn.Module):
    """xᵢ = nodes(featuresᵢ) + W_node P[i, i], and eᵢⱼ = W_pair P[i, j] + edges(features of the edge j→i)."""

    def __init__(
        self,
        node_features: Features,
        edge_features: Features,
        settings: GRITSettings,
        node_encoding: nn.Module | None = None,
        pair_encoding: nn.Module | None = None,
    ) -> None:
        super().__init__()
        if isinstance(node_encoding, str) or isinstance(pair_encoding, str):
            raise GritformerError(
                "GRIT takes node_encoding and pair_encoding as modules. Its own is named by `encoding`."
            )
        width, steps = settings.width, settings.steps
        self.nodes = FeatureEncoder(node_features, width, "x")
        self.edges = FeatureEncoder(edge_features, width, "edge_attr")
        self.node_walks = _projection(steps, width)
        self.pair_walks = None if settings.encoding == "rwse" else _projection(steps, width)
        self.degrees = nn.Embedding(MAX_ENCODED_DEGREE + 1, width) if settings.degree == "encoding" else None
        self.node_encoding, self.pair_encoding = node_encoding, pair_encoding

    def forward(
        self, batch: GraphBatch, structure: Structure
    ) -> tuple[Float[Tensor, "nodes width"], Float[Tensor, "pairs width"]]:
        topology, pairs, dtype = structure.topology, structure.pairs, self.node_walks.weight.dtype
        x = self.nodes(batch.x, topology.graph_of_node) + self.node_walks(structure.node_walks.to(dtype))
        x = x.to(dtype)  # autocast may round the products, but not the states
        if self.degrees is not None:
            x = x + self.degrees(pairs.degree.round().long().clamp(max=MAX_ENCODED_DEGREE))

        if self.pair_walks is None or structure.pair_walks is None:
            e = x.new_zeros(len(pairs), x.shape[1])
        else:
            # In this layout, the weight's gradient is a product that BLAS does several times as fast.
            e = structure.pair_walks.to(dtype) @ self.pair_walks.weight.T.contiguous()
            e = e.to(dtype)
        edges = self.edges(batch.edge_attr, topology.graph_of_node[topology.sources])
        positions, kept = pairs.locate(topology.targets, topology.sources)
        if structure.settings.max_pairs_per_node:  # it may have dropped an edge's pair
            edges = edges * kept[:, None]
        e = e.index_add_(0, positions, edges.to(e.dtype))
        return _with_encoding(x, self.node_encoding, batch, pairs), _with_encoding(
            e, self.pair_encoding, batch, pairs
        )


def _with_encoding(
    state: Float[Tensor, "rows width"], encoding: nn.Module | None, batch: GraphBatch, pairs: Pairs
) -> Float[Tensor, "rows width"]:
    if encoding is None:
        return state
    extra = encoding(batch, pairs)
    if extra.shape != state.shape:
        name = type(encoding).__name__
        raise GritformerError(f"{name} must return the shape {list(state.shape)}, not {list(extra.shape)}.")
    return state + extra


def _projection(steps: int, width: int) -> nn.Linear:
    linear = nn.Linear(steps, width, bias=False)
    nn.init.xavier_uniform_(linear.weight)
    return linear

"""Loading the weights of the authors' implementation (github.com/LiamMa/GRIT)."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gritformer.errors import GritformerError
from gritformer.nn.heads import Level
from gritformer.nn.model import GRIT
from gritformer.ops import Backend

_RENAMES = {
    r"encoder\.(node|edge)_encoder\.(?:atom|bond)_embedding_list": r"stem.\1s.embeddings",
    r"rrwp_abs_encoder\.fc": "stem.node_walks",
    r"rrwp_rel_encoder\.fc": "stem.pair_walks",
    r"attention\.Q": "attention.query",
    r"attention\.K": "attention.key",
    r"attention\.V\b": "attention.value",
    r"attention\.E": "attention.gate",
    r"attention\.Aw": "attention.score",
    r"attention\.VeRow": "attention.pair_value",
    r"O_e": "attention.pair_update",
    r"O_h": "nodes.output",
    r"deg_coef": "nodes.degree_scaler",
    r"(?:batch|layer)_norm1_h": "nodes.attention_norm",
    r"(?:batch|layer)_norm1_e": "pair_norm",
    r"(?:batch|layer)_norm2_h": "nodes.feed_forward_norm",
    r"FFN_h_layer1": "nodes.expand",
    r"FFN_h_layer2": "nodes.contract",
    r"post_mp\.FC_layers": "head.linears",
    r"post_mp\.layer_post_mp\.model\.0\.Layer_(\d+)\.layer\.model": r"head.linears.\1",
}
_RESHAPES = {
    "score": lambda a: a[..., 0].T,
    "pair_value": lambda w: w.transpose(0, 1),
    "degree_scaler": lambda theta: theta[0].T,
}
# Options of the authors' code that no published model changes, and that GRIT therefore does not have.
_FIXED = {
    "model.type": "GritTransformer",
    "gt.layer_type": "GritTransformer",
    "posenc_RRWP.enable": True,
    "gnn.layers_pre_mp": 0,
    "gt.attn.use_bias": False,
    "gt.attn.clamp": 5.0,
    "gt.attn.act": "relu",
    "gt.attn.edge_enhance": True,
    "gt.attn.O_e": True,
    "gt.attn.norm_e": True,
    "gt.bn_no_runner": False,
    "gt.rezero": False,
    "dataset.node_encoder_bn": False,
    "dataset.edge_encoder_bn": False,
}
_HEADS = {"san_graph": "tapered", "default": "mlp", "graph": "mlp", "inductive_node": "mlp"}
_POOLINGS = {"add": "sum", "mean": "mean"}
_NEEDED = object()


def from_official(
    state_dict: Mapping[str, Any], config: Mapping[str, Any], backend: Backend = "auto"
) -> GRIT:
    """A GRIT with the authors' weights, in their dtype.

    `state_dict` is their model's or their trainer's checkpoint, and `config` is their YAML file as a dict.
    """
    if not (isinstance(state_dict, Mapping) and isinstance(config, Mapping)):
        raise GritformerError(
            "from_official takes two dicts: the weights as torch.load gives them, and the config as "
            "yaml.safe_load does. For files, use gritformer convert."
        )
    settings = official_settings(config)
    weights = translate(state_dict, settings["head_layers"])
    last = f"head.linears.{settings['head_layers'] - 1}.weight"
    if last not in weights:
        raise GritformerError(
            "These weights have no head of the kind that the config names. Do they belong together?"
        )
    level: Level = "node" if config_value(config, "gnn.head", "") == "inductive_node" else "graph"
    features = (_features(weights, "stem.nodes"), _features(weights, "stem.edges"))
    with torch.random.fork_rng(devices=[]):
        model = GRIT(*features, len(weights[last]), level, backend=backend, **settings)
    try:
        model.to(weights[last].dtype).load_state_dict(weights)
    except RuntimeError as error:
        raise GritformerError(f"These weights do not fit the config. {error}") from None
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = config_value(config, "gt.bn_momentum", 0.1)
    return model


def official_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `GRITSettings` that one of the authors' configs describes."""
    for key, fixed in _FIXED.items():
        if (value := config_value(config, key, fixed)) != fixed:
            raise GritformerError(f"The config sets {key} to {value!r}, and only {fixed!r} is supported.")
    head = _choice(config, "gnn.head", _HEADS, "default")
    if (
        config_value(config, "gnn.head", "") != "inductive_node"
    ):  # the task decides what their default head is
        _choice(config, "dataset.task", {"graph": "graph"}, "graph")
    layer_norm = config_value(config, "gt.layer_norm", False)
    if config_value(config, "gt.batch_norm", not layer_norm) == layer_norm:
        raise GritformerError("The config must set exactly one of gt.layer_norm and gt.batch_norm.")
    return {
        "layers": config_value(config, "gt.layers"),
        "width": config_value(config, "gt.dim_hidden"),
        "heads": config_value(config, "gt.n_heads"),
        "steps": config_value(config, "posenc_RRWP.ksteps"),
        "dropout": config_value(config, "gt.dropout", 0.0),
        "attention_dropout": config_value(config, "gt.attn_dropout", 0.0),
        "activation": config_value(config, "gnn.act", "relu"),
        "norm": "layer" if layer_norm else "batch",
        "degree": "scaler" if config_value(config, "gt.attn.deg_scaler", True) else "none",
        "pair_update": config_value(config, "gt.update_e", True),
        "hops": None if config_value(config, "gt.attn.full_attn", True) else "walk",
        "pooling": _choice(config, "model.graph_pooling", _POOLINGS, "add"),
        "head": head,
        # The authors' tapered head ignores layers_post_mp.
        "head_layers": 3 if head == "tapered" else max(config_value(config, "gnn.layers_post_mp", 1), 1),
    }


def translate(state_dict: Mapping[str, Any], head_layers: int) -> dict[str, Tensor]:
    """The authors' tensors, or their gradients, under our names and in our shapes."""
    theirs = {
        name.removeprefix("model."): value
        for name, value in state_dict.get("model_state", state_dict).items()
    }
    renames = _RENAMES | {r"post_mp\.layer_post_mp\.model\.\d\.model": f"head.linears.{head_layers - 1}"}
    for kind in ("node", "edge"):
        is_linear = f"encoder.{kind}_encoder.encoder.bias" in theirs
        renames[rf"encoder\.{kind}_encoder\.encoder"] = (
            f"stem.{kind}s.{'linear' if is_linear else 'embeddings.0'}"
        )
    theirs.pop("rrwp_rel_encoder.padding", None)
    ours = {}
    for name, tensor in theirs.items():
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        ours[name] = _RESHAPES.get(name.rpartition(".")[2], lambda same: same)(torch.as_tensor(tensor))
    return ours


def _features(weights: Mapping[str, Tensor], encoder: str) -> int | list[int] | None:
    if (linear := weights.get(f"{encoder}.linear.weight")) is not None:
        return linear.shape[1]
    counts: list[int] = []
    while (embedding := weights.get(f"{encoder}.embeddings.{len(counts)}.weight")) is not None:
        counts.append(len(embedding))
    return None if counts in ([], [1]) else counts


def config_value(config: Mapping[str, Any], key: str, default: Any = _NEEDED) -> Any:
    """An explicit None is a value, not a gap: for their clamp and their activation it means none."""
    value: Any = config
    for part in key.split("."):
        if isinstance(value, Mapping) and part in value:
            value = value[part]
        elif default is _NEEDED:
            raise GritformerError(
                f"The config has no {key}. Give the YAML file that the model was trained with."
            )
        else:
            return default
    return value


def _choice(config: Mapping[str, Any], key: str, meanings: Mapping[str, str], default: str) -> str:
    if (value := config_value(config, key, default)) not in meanings:
        raise GritformerError(f"The config sets {key} to {value!r}. Supported: {', '.join(meanings)}.")
    return meanings[value]

"""The configs and checkpoints of the authors' implementation, as recipes and runs."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import torch
import yaml

from gritformer.data import fixed_features
from gritformer.data.schema import Categorical, FeatureSchema, Numeric, Schema, Target
from gritformer.data.settings import Featuriser, Task
from gritformer.errors import GritformerError, notice
from gritformer.files import atomic
from gritformer.nn import GRIT, from_official
from gritformer.nn.features import Features
from gritformer.nn.official import config_value, official_settings
from gritformer.training.folder import Manifest, RunFolder
from gritformer.training.models import count_parameters
from gritformer.training.recipe import Recipe

Config = dict[str, Any]

# Their key, and our setting with the same value.
_COPIED = {
    "seed": "seed",
    "train.batch_size": "batch_size",
    "optim.batch_accumulation": "accumulate",
    "optim.base_lr": "learning_rate",
    "optim.min_lr": "final_learning_rate",
    "optim.weight_decay": "weight_decay",
    "optim.max_epoch": "epochs",
    "optim.num_warmup_epochs": "warmup_epochs",
}
# Their key, and the settings that each of its values means.
_TRANSLATED: dict[str, dict[Any, dict[str, Any]]] = {
    "optim.optimizer": {"adamW": {}},
    "optim.clip_grad_norm": {True: {"clip_norm": 1.0}, False: {"clip_norm": None}},
    "optim.scheduler": {
        "cosine_with_warmup": {"schedule": "cosine"},
        "linear_with_warmup": {"schedule": "linear"},
    },
    "model.loss_fun": {
        "l1": {"loss": "mae"},
        "mse": {"loss": "mse"},
        "smoothl1": {"loss": "huber"},
        "cross_entropy": {},
        "weighted_cross_entropy": {"balance_batches": True},
    },
    "metric_best": {
        "auto": {},
        "mae": {"metric": "mae"},
        "accuracy": {"metric": "accuracy"},
        "accuracy-SBM": {"metric": "balanced_accuracy"},
        "auc": {"metric": "roc_auc"},
        "ap": {"metric": "average_precision"},
    },
    "dataset.task_type": {
        "regression": {"task": "regression"},
        "classification": {"task": "classification"},
        "classification_multilabel": {"task": "multilabel"},
    },
}
_ZINC_FEATURISERS: dict[int, Featuriser] = {21: "zinc", 28: "zinc-full"}  # by their number of atom types


def convert_config(config_path: Path, out: Path) -> None:
    """Write the recipe that trains as the config does."""
    if out.suffix != ".toml":
        raise GritformerError("Without a checkpoint the result is a recipe, so --out must end in .toml.")
    if out.exists():
        raise GritformerError(f"{out} exists. Choose another --out.")
    recipe = _recipe(_read_config(config_path))
    with atomic(out) as scratch:
        scratch.write_text(recipe.as_toml(), encoding="utf-8")


def convert_run(config_path: Path, checkpoint: Path, out: Path) -> None:
    """Write a run that predicts as the checkpoint does."""
    folder, config = RunFolder(out), _read_config(config_path)
    with folder.claimed(resume=False):
        recipe, model = _recipe(config), from_official(_read_checkpoint(checkpoint), config).float()
        folder.write_manifest(Manifest(settings=recipe, data_schema=_schema(model, recipe)))
        folder.write_weights(model.state_dict())
        folder.write_json("metrics.json", {"parameters": count_parameters(model), "val": {}, "test": {}})


def _read_config(path: Path) -> Config:
    try:
        config = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise GritformerError(f"Cannot read {path} as YAML: {error}") from None
    if not isinstance(config, dict):
        raise GritformerError(f"{path} is not a config. Give the YAML file that the model was trained with.")
    if "posenc_RRWP" not in config and "posenc_RWPSE" in config:  # as in their file for PCQM4Mv2
        notice(f"{path} has posenc_RWPSE, which is read as a misspelling of posenc_RRWP.")
        config["posenc_RRWP"] = config["posenc_RWPSE"]
    return config


def _read_checkpoint(path: Path) -> Mapping[str, Any]:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise GritformerError(f"There is no file {path}.") from None
    except (pickle.UnpicklingError, EOFError, LookupError, OSError, RuntimeError, ValueError):
        content = None
    weights = content.get("model_state", content) if isinstance(content, Mapping) else None
    if not isinstance(weights, Mapping) or not all(map(torch.is_tensor, weights.values())):
        raise GritformerError(
            f"{path} is damaged, or holds more than tensors and plain values. Reading other objects could "
            "run code, so save the model's state_dict alone with torch.save, and convert that."
        )
    return weights


def _recipe(config: Config) -> Recipe:
    settings = official_settings(config) | {"scale_targets": False, "scale_features": False}
    settings |= {
        name: value for key, name in _COPIED.items() if (value := config_value(config, key, None)) is not None
    }
    for key, meanings in _TRANSLATED.items():
        if (value := config_value(config, key, None)) is None:
            continue
        if value not in list(meanings):
            supported = ", ".join(map(str, meanings))
            raise GritformerError(f"The config sets {key} to {value!r}. Supported: {supported}.")
        settings |= meanings[value]

    encoder, types = (
        config_value(config, f"dataset.node_encoder_{key}", None) for key in ("name", "num_types")
    )
    if encoder == "Atom":
        settings["featuriser"] = "ogb"
    elif encoder == "TypeDictNode" and config_value(config, "dataset.format", None) == "PyG-ZINC":
        settings["featuriser"] = _ZINC_FEATURISERS.get(types, "default")
    if config_value(config, "gnn.head", None) == "inductive_node":
        settings["level"] = "node"
    return Recipe().merged(settings)


def _schema(model: GRIT, recipe: Recipe) -> Schema:
    """Their checkpoints name neither targets nor classes, so those are y and 0, 1, 2 and so on."""
    outputs, task = model.outputs, recipe.data.task
    if task is None:
        raise GritformerError("The config has no dataset.task_type, which says what the outputs mean.")
    kind: Task = task if task != "classification" else "binary" if outputs == 1 else "multiclass"
    classes = [str(label) for label in range({"regression": 0, "multiclass": outputs}.get(kind, 2))]
    names = ["y"] if kind == "multiclass" or outputs == 1 else [f"y_{index}" for index in range(outputs)]
    targets = [Target(name=name, column="y", classes=classes) for name in names]
    featuriser = None if recipe.data.featuriser == "default" else recipe.data.featuriser
    nodes, edges = _features("node_feat", model.node_features), _features("edge_attr", model.edge_features)
    if featuriser:
        nodes, edges = fixed_features(featuriser)
        if (nodes.shape, edges.shape) != (model.node_features, model.edge_features):
            raise GritformerError(
                f"The checkpoint has the category counts {model.node_features} and {model.edge_features}, "
                f"and the {featuriser} featuriser {nodes.shape} and {edges.shape}. "
                "Load it with gritformer.from_official, and featurise as its training did."
            )
    return Schema(
        task=kind,
        level=model.level,
        targets=targets,
        nodes=nodes,
        edges=edges,
        featuriser=featuriser,
        one_way_edges=True,  # unknown, and so no cause for a notice
    )


def _features(field: str, shape: Features) -> FeatureSchema:
    """Their encoders take floats as they are, or categories, but never both."""
    if isinstance(shape, int):
        return FeatureSchema(numeric=[Numeric(name=f"{field}[{index}]") for index in range(shape)])
    counts = enumerate(cast(list[int], shape or []))
    columns = [Categorical(name=f"{field}[{index}]", values=list(range(count))) for index, count in counts]
    return FeatureSchema(categorical=columns, fixed=True)

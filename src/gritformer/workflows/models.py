"""From what `--model` says to a model. A user's code runs only when the user names it, never a run."""

import hashlib
import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from gritformer.baselines import BASELINES
from gritformer.baselines.base import Baseline
from gritformer.baselines.node_encodings import NODE_ENCODINGS
from gritformer.baselines.own import Factory, OwnModel, blaming, import_factory
from gritformer.data import Schema
from gritformer.errors import GritformerError, notice, unknown_name
from gritformer.nn import GRIT, GRITSettings
from gritformer.ops import Backend
from gritformer.training.folder import Manifest
from gritformer.training.models import Model
from gritformer.training.recipe import Recipe

MODELS: dict[str, Factory] = {"grit": GRIT, **BASELINES}
_OPTIONS: dict[str, dict[str, Any]] = {"virtual": {"virtual_node": True}} | {
    name: {"node_encoding": name} for name in NODE_ENCODINGS
}


@dataclass(frozen=True)
class ModelChoice:
    name: str  # as a run stores it: a key of MODELS, or FILE.py:FUNCTION
    factory: Factory
    options: tuple[str, ...] = ()  # the words after a plus, as in gcn+virtual
    code_hash: str | None = None

    @classmethod
    def named(cls, given: "ModelName") -> "ModelChoice":
        if isinstance(given, ModelChoice):
            return given
        if isinstance(given, nn.Module):
            raise GritformerError("model must be a name, or a function that makes a module, not the module.")
        if callable(given):
            name = f"python:{getattr(given, '__name__', type(given).__name__)}"
            return cls(next((key for key, known in MODELS.items() if known is given), name), given)
        if ":" in given or given.endswith(".py"):
            return cls._from_file(given)
        name, *options = given.lower().split("+")
        if name not in MODELS:
            raise unknown_name("model", name, MODELS)
        for option in options:
            if option not in _OPTIONS:
                raise unknown_name("model option", option, _OPTIONS)
        if len(set(options) & set(NODE_ENCODINGS)) > 1:
            raise GritformerError(f"{given} names two encodings, and a model takes one.")
        return cls(name, MODELS[name], tuple(options))

    @classmethod
    def for_run(cls, path: Path, manifest: Manifest, given: "ModelName | None") -> "ModelChoice":
        """The model of the run in `path`. If that is the user's own, `given` must name it again."""
        if given is None and manifest.model in MODELS:
            return cls.named(manifest.model)
        if given is None and ":" not in manifest.model:
            raise GritformerError(
                f"{path} holds the model {manifest.model!r}, which needs a newer gritformer."
            )
        if given is None:
            raise GritformerError(
                f"{path} was trained with the code {manifest.model!r}, which runs only if you name it again. "
                "If you trust it, add --model FILE.py:FUNCTION, or in Python model=."
            )
        choice = cls.named(given)
        # A file may have moved, so of the user's own code only the function's name must be the same.
        if choice.name.rpartition(":")[1:] != manifest.model.rpartition(":")[1:]:
            raise GritformerError(f"{path} holds the model {manifest.model}, not {choice.name}.")
        if choice.code_hash and manifest.model_code_hash not in (None, choice.code_hash):
            notice(f"The file of {choice.name} has changed since the run in {path} was started.")
        return choice

    @classmethod
    def _from_file(cls, text: str) -> Self:
        file, _, function = text.rpartition(":")
        if not function.isidentifier():
            raise GritformerError(f"Name your own model as FILE.py:FUNCTION, not as {text}.")
        path = Path(file).expanduser()
        factory = import_factory(path, function)
        return cls(
            f"{path.name}:{function}", factory, code_hash=hashlib.sha256(path.read_bytes()).hexdigest()
        )

    @property
    def is_built_in(self) -> bool:
        return self.name in MODELS

    @property
    def title(self) -> str:
        title = getattr(self.factory, "title", "GRIT") if self.is_built_in else self.name
        return "+".join([title, *self.options])

    @property
    def option_settings(self) -> dict[str, Any]:
        return {name: value for option in self.options for name, value in _OPTIONS[option].items()}

    def settings_used(self, recipe: Recipe) -> set[str]:
        """Those of the sections `model` and `baseline` that reach this model."""
        if self.name in BASELINES:
            return BASELINES[self.name].settings_used(recipe.baseline.node_encoding)
        return set(filter(self._accepts, GRITSettings.model_fields))

    def build(
        self, schema: Schema, recipe: Recipe, backend: Backend, device: torch.device | str = "cpu"
    ) -> Model:
        """The model with its initial weights, which follow from the recipe's seed alone."""
        used = self.settings_used(recipe)
        keywords = {name: value for name, value in (*recipe.model, *recipe.baseline) if name in used}
        if self.name not in BASELINES and self._accepts("backend"):
            keywords["backend"] = backend
        if recipe.training.recompute:
            if self.name in BASELINES or not self._accepts("recompute"):
                raise GritformerError(f"{self.title} does not use the setting recompute. Leave it out.")
            keywords["recompute"] = True
        if descriptors := len(schema.descriptors.names):
            if not self._accepts("descriptors"):
                raise GritformerError(
                    f"{self.title} has no argument `descriptors`, for the number of columns in "
                    "batch.descriptors. Add it, or train without descriptors."
                )
            keywords["descriptors"] = descriptors
        shape = (schema.node_features, schema.edge_features, schema.outputs, schema.level)
        with torch.random.fork_rng(devices=[]), blaming(f"Making {self.title}"):
            torch.default_generator.manual_seed(recipe.training.seed)
            module = self.factory(*shape, **keywords)
        model = self._adapted(module, schema).to(device)
        if backend not in ("auto", (choice := model.backend_choice()).name):
            why = choice.reason or "its function does not pass backend on"
            raise GritformerError(
                f"The {backend} backend cannot serve {self.title}: {why}. Use the backend auto."
            )
        return model

    def _adapted(self, module: object, schema: Schema) -> Model:
        if not isinstance(module, nn.Module):
            raise GritformerError(f"{self.title} must return an nn.Module, not a {type(module).__name__}.")
        weights = list(module.parameters())
        if any(map(nn.parameter.is_lazy, weights)) or not any(weight.requires_grad for weight in weights):
            raise GritformerError(f"{self.title} must make weights to train, and lazy layers have none yet.")
        if not isinstance(module, GRIT | Baseline):
            return OwnModel(module, schema.outputs, schema.level)
        if (module.outputs, module.level) != (schema.outputs, schema.level):
            raise GritformerError(f"{self.title} must pass on the outputs and the level that it is given.")
        return module

    def _accepts(self, keyword: str) -> bool:
        parameters = inspect.signature(self.factory).parameters
        return keyword in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


ModelName = str | Factory | ModelChoice

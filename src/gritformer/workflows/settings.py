"""A run's settings, from its recipe, its model, what the user gave, and the run that it goes on from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gritformer.baselines.settings import BaselineSettings
from gritformer.errors import GritformerError, notice
from gritformer.training.folder import Manifest
from gritformer.training.recipe import Recipe, qualified, read_recipe
from gritformer.workflows.models import ModelChoice

# What a fine-tuned model may change: none of it gives the body's weights another meaning.
_FREE_IN_FINE_TUNING = {
    "dropout",
    "attention_dropout",
    "hops",
    "max_pairs_per_node",
    "pooling",
    "head",
    "head_layers",
}


def choose_settings(
    choice: ModelChoice,
    recipe: str | Path | None,
    given: Mapping[str, Any],
    earlier: Manifest | None = None,
    parent: Manifest | None = None,
) -> Recipe:
    """`earlier` is the run to resume, and `parent` the one to fine-tune."""
    if earlier and not recipe:
        base = earlier.settings
    else:
        base = (Recipe(data=earlier.settings.data) if earlier else Recipe()).merged(
            read_recipe(recipe or "default")
        )
    if "heads" not in choice.settings_used(base):  # so that any width will do
        base = base.merged({"heads": 1})
    if base.data.descriptors == "auto" and not choice.is_built_in:  # it may not know to read them
        base = base.merged({"descriptors": "none"})
    if parent and (base.model, base.baseline) != (parent.settings.model, parent.settings.baseline):
        base = base.model_copy(update={"model": parent.settings.model, "baseline": parent.settings.baseline})
        if recipe:
            notice(f"Fine-tuning keeps the model's settings, so those of the recipe {recipe} are not used.")

    given = by_key(given) | choice.option_settings
    for name in unused(choice, base, given)[:1]:
        hint = " A baseline's encoding is node_encoding." if name == "encoding" else ""
        raise GritformerError(f"{choice.title} does not use the setting {name}. Leave it out.{hint}")
    chosen = base.overridden(given)

    if chosen.training.freeze_body and not parent:
        raise GritformerError("--freeze keeps the body of a trained run. Name that run with --from.")
    if earlier and (changed := changes(earlier.settings, chosen)):
        raise GritformerError(
            f"The run in --out was started with {'; '.join(changed.values())}. To resume it, leave out the "
            "recipe and the settings. To train on under new ones, give it as --from, with another --out."
        )
    for name, change in changes(base, chosen).items():
        if parent and name in BaselineSettings.model_fields and name not in _FREE_IN_FINE_TUNING:
            raise GritformerError(
                f"The run to start from has {change}, and fine-tuning cannot change that. "
                f"Leave {name} out, or train without --from."
            )
    return chosen


def by_key(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings, each named without its section."""
    return {name.partition(".")[2]: value for name, value in qualified(settings).items()}


def unused(choice: ModelChoice, base: Recipe, given: Mapping[str, Any]) -> list[str]:
    """The keys in `given` that shape other models, and would do nothing to this one."""
    used = choice.settings_used(base.merged({key: given[key] for key in given.keys() & {"node_encoding"}}))
    return [key for key in given if key in BaselineSettings.model_fields and key not in used]


def changes(old: Recipe, new: Recipe) -> dict[str, str]:
    """Where the settings of the model and of its training differ, in words."""
    then, now = (dict([*recipe.model, *recipe.baseline, *recipe.training]) for recipe in (old, new))
    return {name: f"{name} = {then[name]}, not {now[name]}" for name in then if then[name] != now[name]}

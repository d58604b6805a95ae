"""All the settings of a run, and the TOML files that hold them."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, Self, get_args

import tomli_w
from pydantic import BaseModel, ConfigDict

from gritformer.baselines.settings import BaselineOptions
from gritformer.data.settings import DataSettings
from gritformer.errors import GritformerError, unknown_name
from gritformer.nn import GRITSettings
from gritformer.training.settings import TrainingSettings
from gritformer.validation import validated

_SECTIONS: dict[str, type[BaseModel]] = {
    "model": GRITSettings,
    "baseline": BaselineOptions,
    "training": TrainingSettings,
    "data": DataSettings,
}


class Recipe(BaseModel):
    """A setting is named `section.key`, or by its key alone."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: GRITSettings = GRITSettings()
    baseline: BaselineOptions = BaselineOptions()
    training: TrainingSettings = TrainingSettings()
    data: DataSettings = DataSettings()

    def merged(self, settings: Mapping[str, Any]) -> Self:
        """With these values in place of its own."""
        sections = self.model_dump()
        for name, value in settings.items():
            section, key = _locate(name)
            sections[section][key] = None if _spells_none(section, key, value) else value
        return self.model_validate(
            {name: validated(kind, sections[name]) for name, kind in _SECTIONS.items()}
        )

    def overridden(self, settings: Mapping[str, Any]) -> Self:
        """As `merged`, and a number of epochs takes the warm-up with it unless that is given too."""
        recipe, given = self.merged(settings), {_locate(name)[1] for name in settings}
        if "epochs" not in given:
            return recipe
        fitted = self.training.with_epochs(recipe.training.epochs)
        return recipe.merged(fitted.model_dump(include={"warmup_epochs", "min_steps"} - given))

    def as_toml(self) -> str:
        """The model and its training in full, and the other settings that are not at their defaults."""
        sections = self.model_dump(mode="json", include={"model", "training"})
        sections |= self.model_dump(mode="json", include={"baseline", "data"}, exclude_defaults=True)
        return tomli_w.dumps(
            {
                name: {key: "none" if value is None else value for key, value in section.items()}
                for name, section in sections.items()
            }
        )


def read_recipe(name: str | Path) -> dict[str, Any]:
    """The settings of a recipe in the package, or of a TOML file, after those of its `base`."""
    packaged = {
        file.name.removesuffix(".toml"): file
        for file in files("gritformer.training").joinpath("recipes").iterdir()
    }
    if name not in packaged and not Path(name).is_file():
        if Path(name).suffix or len(Path(name).parts) > 1:
            raise GritformerError(f"There is no recipe file {name}.")
        raise unknown_name("recipe", str(name), packaged)
    try:
        file = packaged[str(name)] if name in packaged else Path(name)
        content = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        is_yaml = Path(name).suffix in (".yaml", ".yml")
        hint = " `gritformer convert` makes one from the authors' YAML." if is_yaml else ""
        raise GritformerError(f"Cannot read {name} as a TOML recipe: {error}.{hint}") from None

    base = content.pop("base", None)
    if base is not None and str(base) not in packaged:
        raise unknown_name("base recipe", str(base), packaged)
    settings = read_recipe(base) if base else {}
    try:
        for key, value in content.items():
            entries = (
                {f"{key}.{inner}": x for inner, x in value.items()}
                if isinstance(value, dict)
                else {key: value}
            )
            settings |= qualified(entries)
    except GritformerError as error:
        raise GritformerError(f"{name}: {error}") from None
    return settings


def qualified(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings, each named `section.key`."""
    return {".".join(_locate(name)): value for name, value in settings.items()}


def _spells_none(section: str, key: str, value: Any) -> bool:
    """TOML and the command line have no None. Data settings are spared, since a column may be named so."""
    optional = type(None) in get_args(_SECTIONS[section].model_fields[key].annotation)
    return optional and section != "data" and isinstance(value, str) and value.lower() in ("none", "null")


def _locate(name: str) -> tuple[str, str]:
    """The section and key of a setting."""
    given_section, _, key = name.replace("-", "_").rpartition(".")
    if given_section and given_section not in _SECTIONS:
        raise unknown_name("section", given_section, _SECTIONS)
    homes = [section for section, kind in _SECTIONS.items() if key in kind.model_fields]
    if not homes:
        raise unknown_name("setting", key, (key for kind in _SECTIONS.values() for key in kind.model_fields))
    if given_section and given_section not in homes:
        raise GritformerError(f"The setting {key} belongs in the section {homes[0]}, not in {given_section}.")
    return given_section or homes[0], key

"""Released names, arguments, defaults and flags stay. released.txt may gain lines, but none may change."""

import inspect
import re
from dataclasses import fields
from pathlib import Path
from typing import Literal, get_args, get_origin

import gritformer
from gritformer import cli
from gritformer.training import recipe
from gritformer.training.recipe import Recipe
from gritformer.workflows.compare.job import plan
from gritformer.workflows.explain.explainer import Explanation

HERE = Path(__file__).parent
PRIVATE_FIELDS = ("offsets", "complete")
ESTIMATOR = ["fit", "predict"]
MEMBERS = {
    "GRIT": ["forward", "encode", "precompute", "attention_maps", "backend_choice", "walk_seconds"],
    "GRITLayer": ["forward"],
    "GRITRegressor": ESTIMATOR,
    "GRITClassifier": [*ESTIMATOR, "predict_proba"],
    "Pairs": ["from_batch", "rows", "sum", "softmax", "to"],
    "Run": ["predict", "predict_table", "embed", "explain", "evaluate"],
}
MEMBERS["Run"] += ["targets", "classes", "settings", "model", "models"]
MADE_BY_OTHER_MEANS = (
    gritformer.Run,
    gritformer.Pairs,
    gritformer.GritformerError,
    gritformer.GritformerWarning,
)


def public_objects():
    for name in gritformer.__all__:
        yield name, (value := getattr(gritformer, name))
        for member in value.__all__ if inspect.ismodule(value) else MEMBERS.get(name, []):
            yield f"{name}.{member}", getattr(value, member)


def python_lines():
    for name, value in public_objects():
        yield name
        if callable(value) and value not in MADE_BY_OTHER_MEANS:
            given = (each for each in inspect.signature(value).parameters.values() if each.name != "self")
            for place, each in enumerate(given):
                position = f"{place}: " * (each.kind is each.POSITIONAL_OR_KEYWORD)
                yield f"{name}({position}{each.replace(annotation=each.empty)})"
    yield from (f"baselines.BASELINES[{name}]" for name in gritformer.baselines.BASELINES)
    yield from (f"compare({each.name})" for each in inspect.signature(plan).parameters.values())
    for kind in (gritformer.Pairs, Explanation):
        yield from (
            f"{kind.__name__}.{each.name}" for each in fields(kind) if each.name not in PRIVATE_FIELDS
        )


def setting_lines():
    for _, section in Recipe():
        for key, field in type(section).model_fields.items():
            yield f"setting {key}={field.default!r}"
            yield from (f"setting {key}: {choice}" for choice in choices(field.annotation))
    yield from (
        f"recipe {file.stem}" for file in sorted(Path(recipe.__file__).with_name("recipes").iterdir())
    )


def choices(kind):
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for inner in get_args(kind) for choice in choices(inner)]


def command_lines():
    app = cli.make_app()
    for command in (each.__name__ for each in cli.COMMANDS):
        for argument in app[command].assemble_argument_collection(default_parameter=app.default_parameter):
            yield from (f"gritformer {command} {name}" for name in argument.names if name != "*")
            if argument.keys:  # a setting, which has lines of its own
                continue
            if type(default := argument.field_info.default) in (int, str):
                yield f"gritformer {command} {argument.name} is {default} if not given"
            yield from (f"gritformer {command} {argument.name} {each}" for each in choices(argument.hint))


def test_the_interface_is_the_released_one():
    released, now = (
        set((HERE / "released.txt").read_text().splitlines()),
        {*python_lines(), *setting_lines(), *command_lines()},
    )
    assert not released - now, "programs that use these would break"
    assert not now - released, "add these to released.txt, if they are to be kept for good"


def test_the_manual_names_all_that_is_public():
    manual = "".join(page.read_text("utf-8") for page in (HERE.parents[1] / "docs").glob("*.md"))
    names = [name.rpartition(".")[2] for name, _ in public_objects()]
    flags = [line.split()[2].replace("--no-", "--") for line in command_lines()]
    words = set(re.findall(r"[\w-]+", manual.replace("--no-", "--")))
    assert {*names, *(flag for flag in flags if flag.startswith("--"))} - words == set()

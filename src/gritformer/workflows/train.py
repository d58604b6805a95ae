"""From data and settings to a finished run."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gritformer.data import Dataset, Source, benchmark_named, prepare
from gritformer.data.benchmarks.names import Benchmark
from gritformer.data.features.descriptors import notice_other_rdkit
from gritformer.errors import GritformerError
from gritformer.ops import Backend
from gritformer.training.devices import Device, choose_device, own_generators
from gritformer.training.display import Display
from gritformer.training.folder import Manifest, RunFolder
from gritformer.training.ranks import join
from gritformer.training.tensorboard import require_tensorboard
from gritformer.workflows.fitting import fit
from gritformer.workflows.models import ModelChoice, ModelName
from gritformer.workflows.run import Run, load
from gritformer.workflows.settings import choose_settings


def train(
    data: Source,
    out: str | Path,
    *,
    y: Any = None,
    model: ModelName | None = None,
    recipe: str | Path | None = None,
    start_from: str | Path | None = None,
    backend: Backend = "auto",
    device: Device = "auto",
    resume: bool = False,
    quiet: bool = False,
    tensorboard: bool = False,
    **settings: Any,
) -> Run:
    """Train a model on `data`, and write the run to the new folder `out`.

    `data` is a path, a DataFrame, or a sequence of SMILES, molecules or graphs, whose targets may be in `y`.
    It may also be a benchmark's name, which brings its split and, unless `recipe` is given, its recipe.
    `model` is "grit" if not given, a baseline's name, "FILE.py:FUNCTION", or such a function itself.
    `recipe` is a name or a TOML file, and any other keyword replaces one of its settings: `target`, `split`,
    `epochs`, `seed`, `layers` and so on. `start_from` is a run to fine-tune, under a new head.
    `resume` goes on with the run in `out`, under its own settings, or starts it if there is none.
    `tensorboard` also logs each epoch to the run's folder tensorboard.
    Under torchrun, every process calls this with the same arguments.
    """
    if y is not None and settings.get("target") not in (None, "y", ["y"]):
        raise GritformerError("Give either y or target. To name the values, write y={'logS': values}.")
    if tensorboard:
        require_tensorboard()
    ranks = join(device := choose_device(device))
    folder, display = RunFolder(Path(out).expanduser(), ranks.is_first), Display(quiet or not ranks.is_first)
    origin = Path(start_from).expanduser().resolve() if start_from else None
    benchmark = benchmark_named(data)  # before `out`, which may have the same name, is made
    with ExitStack() as held, own_generators(device), ranks.notices_once():
        with ranks.first_then_the_rest():  # the rest then find the data downloaded and cached
            held.enter_context(folder.claimed(resume))
            choice, manifest, dataset = _plan(
                benchmark or data, y, model, recipe, settings, folder, origin, display
            )
        if len(set(ranks.gathered(manifest.data_fingerprint))) > 1:
            raise GritformerError(
                "The processes have read different data. Give all the same files and flags."
            )
        if folder.is_finished:
            display.say(f"{folder.path} has finished already.")
        else:
            fit(choice, manifest, dataset, folder, backend, device, ranks, display, tensorboard)
            ranks.wait()
    return load(folder.path, backend, device=device, model=choice)


def _plan(
    data: Source,
    y: Any,
    model: ModelName | None,
    recipe: str | Path | None,
    settings: dict[str, Any],
    folder: RunFolder,
    origin: Path | None,
    display: Display,
) -> tuple[ModelChoice, Manifest, Dataset]:
    """What to train, under which settings and on what, given the run to resume and the one to start from."""
    earlier = folder.read_manifest() if folder.is_started else None
    if earlier is None:
        parent = RunFolder(origin).read_manifest() if origin else None
    elif origin and not earlier.started_from:
        raise GritformerError(f"{folder.path} was started without --from. Leave it out to resume.")
    else:  # a fine-tuned run has its parent's model and features, so the parent may be gone by now
        parent = earlier if earlier.started_from else None
    if earlier:
        choice = ModelChoice.for_run(folder.path, earlier, model)
    elif parent and origin:
        choice = ModelChoice.for_run(origin, parent, model)
    else:
        choice = ModelChoice.named(model or "grit")
    if isinstance(data, Benchmark) and not (recipe or earlier):
        recipe = data.name
    chosen = choose_settings(choice, recipe, settings, earlier, parent)

    with display.bar(total=None) as bar:
        dataset = prepare(
            data,
            chosen.data,
            chosen.training.seed,
            y=y,
            features=parent.data_schema if parent else None,
            new_categories=choice.is_built_in,  # where a user's own model keeps them is unknown
            progress=lambda rows: bar.update(rows, f"{rows:,} rows read"),
        )
    # Data settings may change, as a moved file's path does, while the data that they give does not.
    if earlier and earlier.data_fingerprint != dataset.fingerprint:
        notice_other_rdkit(earlier.data_schema.descriptors)
        raise GritformerError(
            f"{folder.path} was started on other data: the rows, targets or split differ. "
            "Resume with the same data and options, or choose another --out."
        )
    manifest = Manifest(
        model=choice.name,
        model_code_hash=earlier.model_code_hash if earlier else choice.code_hash,
        settings=chosen,
        data_schema=dataset.schema,
        data_fingerprint=dataset.fingerprint,
        started_from=str(origin) if origin else earlier.started_from if earlier else None,
    )
    return choice, manifest, dataset

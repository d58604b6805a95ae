from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from gritformer.cli.options import (
    BackendOption,
    DataArgument,
    DataOptions,
    DeviceOption,
    EpochsOption,
    RecipeOption,
    SetOption,
    gather_settings,
)
from gritformer.cli.tables import print_run_scores


def train(
    data: DataArgument,
    /,
    *,
    out: Path,
    model: str | None = None,
    recipe: RecipeOption = None,
    assignments: SetOption = None,
    epochs: EpochsOption = None,
    seed: int | None = None,
    ensemble: int | None = None,
    start_from: Annotated[Path | None, Parameter(name="--from", metavar="RUN")] = None,
    freeze: bool = False,
    backend: BackendOption = "auto",
    device: DeviceOption = "auto",
    precision: Literal["float32", "bf16"] | None = None,
    resume: bool = False,
    tensorboard: bool = False,
    reading: DataOptions = None,
) -> None:
    """Train a model on a table of molecules or on graphs.

    For example:

    gritformer train solubility.csv --target logS --split scaffold --out runs/solubility

    Parameters
    ----------
    out
        A new folder for the run.
    model
        grit if not given. Or mpnn, gcn, gin, gine, gat, graphsage, monet, gatedgcn, pna, transformer,
        graphormer, san, sat or gps, with options as in gcn+virtual+rwse. Or your own, as FILE.py:FUNCTION.
    seed
        Decides the split, the initial weights, the order of batches and dropout. 0 if not given.
    ensemble
        Train this many models on the same split. Predictions are their mean, with their spread.
    start_from
        Fine-tune this run, under a new head.
    freeze
        With --from, train the head alone.
    precision
        bf16 rounds the matrix products of training, which is faster on a GPU.
    resume
        Go on with the run in --out, or start it if there is none.
    tensorboard
        Also log each epoch for TensorBoard, in the run's folder.
    """
    flags = {"epochs": epochs, "seed": seed, "ensemble": ensemble, "freeze_body": freeze or None}
    settings = gather_settings(assignments, reading, **flags, precision=precision)

    from gritformer.workflows.train import train

    run = train(
        data,
        out,
        model=model,
        recipe=recipe,
        start_from=start_from,
        backend=backend,
        device=device,
        resume=resume,
        tensorboard=tensorboard,
        **settings,
    )
    best = ", ".join(str(member["best_epoch"]) for member in run.metrics.get("members", [run.metrics]))
    print(f"The best epoch was {best} of {run.metrics['epochs']}. The run is in {out}: see its report.html.")
    if imitated := run.metrics.get("regenerated"):
        print(f"These scores are on regenerated graphs, not on the published benchmark {imitated}.")
    print_run_scores(run.metrics)

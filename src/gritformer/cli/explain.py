from pathlib import Path

from gritformer.cli.options import (
    BackendOption,
    DataArgument,
    DeviceOption,
    OwnModelOption,
    ReadingOptions,
    RunArgument,
)
from gritformer.data.settings import ReadSettings
from gritformer.errors import counted


def explain(
    run: RunArgument,
    data: DataArgument,
    /,
    *,
    out: Path,
    target: str | None = None,
    node: str | None = None,
    limit: int = 20,
    model: OwnModelOption = None,
    backend: BackendOption = "auto",
    device: DeviceOption = "auto",
    reading: ReadingOptions = None,
) -> None:
    """Show which atoms, bonds and descriptors a prediction rests on, and the attention maps.

    For example:

    gritformer explain runs/solubility candidates.csv --out why.html

    Parameters
    ----------
    out
        The page to write. The numbers go into a folder beside it, such as why_data.
    target
        The target to explain. The first if not given.
    node
        For a run that predicts nodes, the node to explain. The mean over a graph's nodes if not given.
    limit
        Explain at most this many rows, from the first on.
    """
    from gritformer.workflows.explain.files import explain_file

    rows, folder = explain_file(
        run, data, out, reading or ReadSettings(), target, node, limit, model, backend, device
    )
    print(f"The explanation of {counted(rows, 'row')} is in {out}, and its numbers are in {folder}.")

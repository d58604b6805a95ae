from pathlib import Path

from gritformer.cli.tables import print_lines, print_run_scores


def info(run: Path | None = None, /) -> None:
    """Show the versions, backends, instruction set and threads, or summarise a run.

    For example:

    gritformer info

    gritformer info runs/solubility

    Parameters
    ----------
    run
        The folder that train wrote.
    """
    from gritformer.training.folder import RunFolder
    from gritformer.workflows.info import describe_installation, describe_run

    if run is None:
        print_lines(describe_installation())
        return
    folder = RunFolder(run.expanduser())
    print_lines(describe_run(folder))
    print_run_scores(folder.read_metrics())

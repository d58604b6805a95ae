from pathlib import Path


def convert(config: Path, /, checkpoint: Path | None = None, *, out: Path) -> None:
    """Turn a YAML config of GRIT's authors into a recipe or, with their checkpoint, into a run.

    For example:

    gritformer convert zinc-GRIT-RRWP.yaml --out zinc.toml

    gritformer convert zinc-GRIT-RRWP.yaml --checkpoint 1999.ckpt --out runs/zinc

    Parameters
    ----------
    config
        One of the YAML files of github.com/LiamMa/GRIT.
    checkpoint
        Weights that their trainer saved with that config.
    out
        A new TOML file or, with a checkpoint, a new folder.
    """
    from gritformer.workflows.convert import convert_config, convert_run

    if checkpoint is None:
        convert_config(config, out)
        print(f"The recipe is in {out}. Use it with: gritformer train DATA --recipe {out} --out RUN")
    else:
        convert_run(config, checkpoint, out)
        print(f"The run is in {out}. Use it with: gritformer predict {out} DATA --out FILE")

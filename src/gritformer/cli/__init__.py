"""The `gritformer` command. Each subcommand imports its workflow only when it runs, so help is instant."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError
from pydantic import ValidationError

from gritformer.cli.compare import compare
from gritformer.cli.convert import convert
from gritformer.cli.demo import demo
from gritformer.cli.embed import embed
from gritformer.cli.evaluate import evaluate
from gritformer.cli.explain import explain
from gritformer.cli.generate import generate
from gritformer.cli.info import info
from gritformer.cli.predict import predict
from gritformer.cli.train import train
from gritformer.cli.tune import tune
from gritformer.cli.wl import wl
from gritformer.errors import GritformerError, GritformerWarning
from gritformer.validation import explained

_HELP = """Train GRIT, the graph transformer without message passing, on your own molecules and graphs.

For example:

gritformer train solubility.csv --target logS --out runs/solubility

gritformer predict runs/solubility new.csv --out predictions.csv
"""
_ONE_VALUE = "Repeat a flag for each value, as in --target a --target b, and quote a name that has spaces."
COMMANDS: list[Callable[..., None]] = [
    demo,
    train,
    predict,
    evaluate,
    explain,
    embed,
    tune,
    compare,
    generate,
    wl,
    convert,
    info,
]
_NO_NEGATIVES = Parameter(negative_bool=(), negative_iterable=(), negative_none=())


def make_app() -> App:
    app = App("gritformer", help=_HELP, help_format="plaintext", default_parameter=_NO_NEGATIVES)
    for order, command in enumerate(COMMANDS):
        app.command(command, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for a user's mistake, or 128 plus a signal's number."""
    # Of the processes that torchrun starts, the first prints the results.
    results = sys.stdout if os.environ.get("RANK", "0") == "0" or "MASTER_ADDR" not in os.environ else None
    with warnings.catch_warnings(), redirect_stdout(results):
        warnings.simplefilter("default", GritformerWarning)
        warnings.showwarning = _show_warning
        try:
            command, bound, _ = make_app().parse_args(arguments, print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
        except UnusedCliTokensError as error:
            return _fail(
                f"error: {' '.join(error.unused_tokens or [])!r} belongs to no flag. {_ONE_VALUE}", 2
            )
        except CycloptsError as error:
            error.verbose, cause = False, error.__cause__
            return _fail(f"error: {explained(cause) if isinstance(cause, ValidationError) else error}", 2)
        except GritformerError as error:
            return _fail(f"error: {error}", 2)
        except KeyboardInterrupt as stop:
            return _fail(str(stop) or "Stopped.", 128 + getattr(stop, "signal_number", 2))
    return 0


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    print(f"{'notice' if category is GritformerWarning else category.__name__}: {message}", file=sys.stderr)

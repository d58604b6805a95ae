"""Planning a comparison's cells, and running them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl
import torch

from gritformer.data import Source, benchmark_named, prepare
from gritformer.errors import GritformerError, unknown_name
from gritformer.ops import Backend
from gritformer.report.published import published_figures
from gritformer.training.devices import Device, choose_device
from gritformer.training.display import Display
from gritformer.validation import whole
from gritformer.workflows.compare.budget import parameters_of, within_budget
from gritformer.workflows.compare.folder import Cell, ComparisonFolder
from gritformer.workflows.compare.rows import Row, plan_rows
from gritformer.workflows.models import ModelChoice, ModelName
from gritformer.workflows.settings import by_key, choose_settings, unused
from gritformer.workflows.train import train

_SEEDS = 3


def compare(
    data: Source,
    out: str | Path,
    *,
    cell: int | None = None,
    resume: bool = False,
    quiet: bool = False,
    **options: Any,
) -> pl.DataFrame:
    """Train several models on `data`, write their runs, tables and a plot to `out`, and return a row per run.

    `cell` trains that cell alone. The other keywords are those of `plan`, and any setting of `train`.
    """
    folder = ComparisonFolder(Path(out).expanduser())
    folder.check(resume or cell is not None)
    return plan(data, folder.path, **options).run(cell, quiet)


@dataclass(frozen=True)
class Plan:
    data: Source
    y: Any
    backend: Backend
    device: torch.device
    published: str | None
    folder: ComparisonFolder
    cells: list[Cell]

    def run(self, only: int | None, quiet: bool) -> pl.DataFrame:
        """A cell that fails does not stop the others."""
        last, display, failures = len(self.cells) - 1, Display(quiet), []
        if only is not None and not 0 <= only <= last:
            raise GritformerError(f"There is no cell {only}: this comparison has the cells 0 to {last}.")
        self.folder.start()
        for number, cell in enumerate(self.cells):
            if only not in (None, number) or cell.run.is_finished:
                continue
            display.say(f"\nCell {number} (of 0 to {last}): {cell}")
            try:
                self._train(cell, quiet)
            except GritformerError as error:
                failures.append(f"Cell {number} ({cell}): {error}")
                display.say(failures[-1])
            else:
                self.folder.write_results(self.cells, self.published)
        results = self.folder.write_results(self.cells, self.published)
        if failures:
            kept = f" The tables in {self.folder.path} have the finished cells." if len(results) else ""
            raise GritformerError(f"{len(failures)} of {last + 1} cells failed.{kept} {failures[0]}")
        return results

    def _train(self, cell: Cell, quiet: bool) -> None:
        row, path = cell.row, cell.run.path
        settings: dict[str, Any] = row.settings | cell.repeat | {"model": row.model, "recipe": row.recipe}
        train(
            self.data,
            path,
            y=self.y,
            backend=self.backend,
            device=self.device,
            resume=True,
            quiet=quiet,
            **settings,
        )


def plan(
    data: Source,
    out: Path,
    *,
    models: ModelName | Sequence[ModelName] = (),
    ablations: bool = False,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    seeds: int | None = None,
    folds: int | None = None,
    parameters: int | None = None,
    published: str | None = None,
    y: Any = None,
    recipe: str | Path | None = None,
    backend: Backend = "auto",
    device: Device = "auto",
    **settings: Any,
) -> Plan:
    """Every cell, with all that can be refused refused now rather than hours into training."""
    parameters = None if parameters is None else round(parameters)  # 5e5 is a natural way to write one
    for name, count in {"seeds": seeds, "folds": folds, "parameters": parameters}.items():
        if count is not None:
            whole(f"--{name}", count)
    if "model" in settings:
        raise GritformerError("compare takes models=[...], not model=.")
    if isinstance(data, Iterator):  # every cell reads it again
        data = list(data)
    if benchmark := benchmark_named(data):
        data, recipe, published = benchmark, recipe or benchmark.name, published or benchmark.name
    benchmarks = [name for name in published_figures() if not name.endswith("-ablation")]
    if published and published not in benchmarks:
        raise unknown_name("benchmark", published, benchmarks)
    settings, grit = by_key(settings), ModelChoice.named("grit")
    if folds and "fold" in settings:
        raise GritformerError("--folds runs each fold from 0 on. Leave out --fold.")
    base = choose_settings(grit, recipe, {})
    if base.data.descriptors == "auto":  # they would hide the differences between the models
        settings.setdefault("descriptors", "none")
    if folds and not settings.get("split", base.data.split):
        if folds == 1:
            raise GritformerError("Without --split, --folds divides the data, and so must be at least 2.")
        settings["split"] = f"kfold:{folds}"
    named = [models] if isinstance(models, str | ModelChoice) or callable(models) else list(models)
    rows = plan_rows(named, ablations, sweep or {}, recipe, settings)

    first_seed = rows[0].resolved().training.seed
    repeats = [
        {"seed": first_seed + seed} | ({"fold": fold} if folds else {})
        for seed, fold in product(range(seeds or (1 if folds else _SEEDS)), range(folds or 1))
    ]
    schemas, fingerprints = [], []
    for repeat in repeats:
        dataset = prepare(data, rows[0].resolved(**repeat).data, repeat["seed"], y=y)
        schemas.append(dataset.schema)
        fingerprints.append(dataset.fingerprint)

    has_width = any("width" in row.settings for row in rows)
    if parameters and has_width:
        raise GritformerError("--parameters chooses each model's width. Leave out the one or the other.")
    if not (parameters or has_width) and len({row.model for row in rows}) > 1:
        shared = {key: settings[key] for key in settings.keys() - unused(grit, base, settings)}
        parameters = parameters_of(Row("GRIT", grit, recipe, shared), schemas[0])
    if parameters:
        rows = [within_budget(row, schemas[0], parameters) for row in rows]
    for row in rows:
        row.model.build(schemas[0], row.resolved(), backend, choose_device(device))

    folder = ComparisonFolder(out)
    cells = [
        Cell(row, repeat, row.resolved(**repeat), fingerprint, folder.run_of(row, repeat))
        for repeat, fingerprint in zip(repeats, fingerprints, strict=True)
        for row in rows
    ]
    for cell in cells:
        cell.check()
    return Plan(data, y, backend, choose_device(device), published, folder, cells)

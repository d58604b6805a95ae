"""A comparison's folder: a run for each cell, and the tables of those that have finished."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from gritformer.data import write_table
from gritformer.errors import GritformerError
from gritformer.files import atomic
from gritformer.report.comparison import Comparison, Line
from gritformer.report.plot import draw_comparison
from gritformer.report.tables import as_latex, as_markdown
from gritformer.training.folder import RunFolder
from gritformer.training.job_folder import JobFolder
from gritformer.training.metrics import headline, less_is_better
from gritformer.training.recipe import Recipe
from gritformer.workflows.compare.rows import Row
from gritformer.workflows.models import ModelChoice
from gritformer.workflows.settings import changes

FORMAT = 1


@dataclass(frozen=True)
class Cell:
    """One row at one seed and fold."""

    row: Row
    repeat: dict[str, int]
    recipe: Recipe
    data_fingerprint: str
    run: RunFolder

    def __str__(self) -> str:
        return ", ".join([self.row.label, *(f"{key} {value}" for key, value in self.repeat.items())])

    def check(self) -> None:
        """Refuse a run that is there already, and is not what this cell would make."""
        if not self.run.is_started:
            return
        manifest = self.run.read_manifest()
        ModelChoice.for_run(self.run.path, manifest, self.row.model)
        differences = list(changes(manifest.settings, self.recipe).values())
        if manifest.data_fingerprint != self.data_fingerprint:
            differences.insert(0, "other rows, targets or splits")
        if differences:
            raise GritformerError(
                f"{self.run.path} was started with {'; '.join(differences)}. "
                "Repeat the command that started the comparison, or choose another --out."
            )


class ComparisonFolder(JobFolder):
    holds = "comparison"

    def run_of(self, row: Row, repeat: dict[str, int]) -> RunFolder:
        name = "-".join(f"{key}-{value}" for key, value in repeat.items())
        return RunFolder(self.path / "runs" / row.folder_name / name)

    def check(self, resume: bool) -> None:
        # Listed first: a job that starts meanwhile writes comparison.json before any other visible file.
        holds_files = self.path.is_file() or any(self.path.glob("[!.]*"))
        if not self.is_started:
            if holds_files:
                raise GritformerError(f"{self.path} exists and is not a comparison. Choose another --out.")
        elif self.read_json(self.manifest_path.name).get("format") != FORMAT:
            raise GritformerError(f"{self.path} was written by a newer gritformer. Upgrade to go on with it.")
        elif not resume:
            raise GritformerError(
                f"{self.path} already holds a comparison. Choose another --out, or add --resume to go on."
            )

    def start(self) -> None:
        self.write_json(self.manifest_path.name, {"format": FORMAT})

    def write_results(self, cells: Sequence[Cell], benchmark: str | None) -> pl.DataFrame:
        """Write the CSV, the tables and the plot, from the cells that any job has finished."""
        with self.locked():
            finished = [(cell, cell.run.read_metrics()) for cell in cells if cell.run.is_finished]
            if not finished:
                return pl.DataFrame()
            for cell, _ in finished:
                cell.check()
            results = pl.DataFrame([self._record(*each) for each in finished], infer_schema_length=None)
            write_table(self.path / "results.csv", results)

            cell, metrics = finished[0]
            metric = headline(metrics["val"], metrics["chosen_by"], cell.recipe.training)
            metric = next(iter(metrics["val"])) if metric == "loss" else metric  # runs do not keep their loss
            labels = dict.fromkeys(cell.row.label for cell in cells)
            lines = [_line(label, results.filter(model=label), metric) for label in labels]
            repeats, regenerated = len(cells) // len(labels), cell.run.read_manifest().data_schema.regenerated
            comparison = Comparison(lines, metric, less_is_better(metric), repeats, regenerated)
            comparison = comparison.beside_published(benchmark) if benchmark else comparison
            self.write_text("table.md", as_markdown(comparison))
            self.write_text("table.tex", as_latex(comparison))
            with atomic(self.path / "plot.png") as scratch:
                draw_comparison(comparison).savefig(scratch, format="png", dpi=200)
        return results

    def _record(self, cell: Cell, metrics: dict[str, Any]) -> dict[str, Any]:
        used = cell.row.model.settings_used(cell.recipe)
        return (
            {"model": cell.row.label, "seed": cell.recipe.training.seed, "fold": cell.recipe.data.fold}
            | {f"{part}_{name}": value for part in ("val", "test") for name, value in metrics[part].items()}
            | {
                key: getattr(cell.recipe.model, key) if key in used else None
                for key in ("layers", "width", "heads")
            }
            | {key: metrics[key] for key in ("parameters", "epochs", "best_epoch", "seconds", "backend")}
            | {"run": cell.run.path.relative_to(self.path).as_posix()}
        )


def _line(label: str, results: pl.DataFrame, metric: str) -> Line:
    val, test, parameters, seconds = (
        results[name].drop_nulls().to_list() if name in results else []
        for name in (f"val_{metric}", f"test_{metric}", "parameters", "seconds")
    )
    return Line(label, val, test, parameters, seconds)

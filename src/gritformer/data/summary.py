"""Telling the user what was read, what was inferred, and what deserves a look."""

import numpy as np

from gritformer.data.block import IDENTITY, Block
from gritformer.data.features.encoding import unseen_categories
from gritformer.data.features.inference import describe_features
from gritformer.data.generators import LABEL, REGENERABLE
from gritformer.data.labels import Labels
from gritformer.data.rows import Rows
from gritformer.data.schema import Schema, Target
from gritformer.data.settings import PARTS
from gritformer.data.splits.plan import Plan, Split
from gritformer.errors import counted, listed, notice

_SHOWN = 10


def describe(
    block: Block, schema: Schema, plan: Plan, parts: np.ndarray, units: Rows, labels: Labels
) -> list[str]:
    """`labels` are those of the rows that are in a part."""
    sizes = block.graphs.node_counts[block.readable]
    kind, item = ("molecule", "atoms") if block.of_molecules else ("graph", "nodes")
    span = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
    data = f"{counted(len(sizes), kind)} of {span} {item}, from {block.origin}"
    if skipped := len(block) - len(sizes):
        data += f"; {skipped:,} skipped"
    lines = {"Data": data} | describe_schema(schema, block.of_molecules)
    gaps = int(np.isnan(labels.values).sum())
    inexact = {"gap": gaps, "bound": int(np.isnan(labels.exact).sum()) - gaps}
    if found := [counted(count, name) for name, count in inexact.items() if count]:
        lines["Targets"] += f"; with {' and '.join(found)}"
    counts = ", ".join(f"{np.count_nonzero(parts == index):,} {part}" for index, part in enumerate(PARTS))
    lines["Split"] = f"{plan}: {counts}" + " nodes" * (units.level == "node")
    if unused := np.count_nonzero((parts < 0) & units.readable):
        lines["Split"] += f"; {unused:,} in no part"
    return [f"{title + ':':<11}{text}" for title, text in lines.items()]


def describe_schema(schema: Schema, of_molecules: bool = True) -> dict[str, str]:
    """By title. A fixed vocabulary serves molecules and graphs alike."""
    lines = {}
    if schema.regenerated:
        lines["Origin"] = f"regenerated {schema.regenerated}: scores are not those of the published benchmark"
    if schema.featuriser and of_molecules:
        column = schema.key_columns.get("smiles")
        lines["Molecules"] = f"column {column!r}, " * bool(column) + f"{schema.featuriser} featuriser"
        lines["Molecules"] += ", largest fragment only" * schema.largest_fragment
    else:
        lines["Nodes"] = describe_features(schema.nodes)
        lines["Edges"] = describe_features(schema.edges) + "; weighted" * schema.weighted_edges
    computed, columns = schema.descriptors.computed, [each.name for each in schema.descriptors.columns]
    if sources := [f"{len(computed)} RDKit descriptors"] * bool(computed) + [listed(columns)] * bool(columns):
        lines["Also read"] = ", ".join(sources)
    lines["Task"] = f"{schema.task}, per {schema.level}"
    more = len(schema.targets) - _SHOWN
    lines["Targets"] = ", ".join(map(_target, schema.targets[:_SHOWN])) + f" and {more:,} more" * (more > 0)
    return lines


def regenerated(block: Block) -> str | None:
    """The benchmark that `generate` has named in any of these rows."""
    labels = block.table[LABEL].unique().to_list() if LABEL in block.table else []
    return next((name for name in REGENERABLE if name in labels), None)


def give_notices(block: Block, schema: Schema, split: Split) -> None:
    notice_skipped(block)
    notice_unseen(block, schema)
    if schema.one_way_edges:
        notice(f"The edges of {block.origin} run one way only. If each stands for both, pass --undirected.")
    if IDENTITY in block.table and split.node_parts is None:
        identity = block.table[IDENTITY].fill_null(0).to_numpy()
        for part in PARTS[1:]:
            shared = split[part][np.isin(identity[split[part]], identity[split.train])]
            if len(shared):
                notice(
                    f"The molecule of {counted(len(shared), f'{part} row')} is also in training, "
                    f"which flatters the {part} score. The first is {block.place(shared[0])}."
                )


def notice_skipped(block: Block) -> None:
    if problems := block.problems:
        lines = [f"{block.place(row)}: {reason}" for row, reason in list(problems.items())[:_SHOWN]]
        if len(problems) > _SHOWN:
            lines.append(f"and the rows {listed(list(problems)[_SHOWN:], 30)}")
        notice("\n  ".join([f"Skipping {counted(len(problems), 'row')}:", *lines]))


def notice_unseen(block: Block, schema: Schema) -> bool:
    unseen = unseen_categories(schema.nodes, block.graphs.nodes) | unseen_categories(
        schema.edges, block.graphs.edges
    )
    if unseen:
        notice(
            f'{block.origin} has categories that no training row has, which are read as "other": '
            f"{listed(sorted(unseen))}."
        )
    return bool(unseen)


def _target(target: Target) -> str:
    if len(target.classes) == 2:
        return f"{target.name!r} ({target.classes[1]} against {target.classes[0]})"
    if target.classes:
        return f"{target.name!r} (classes {listed(target.classes)})"
    return repr(target.name) + " (as log10)" * target.log

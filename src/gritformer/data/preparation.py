"""From a user's data to a training set."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gritformer.data import summary
from gritformer.data.benchmarks.names import benchmark_named
from gritformer.data.block import IDENTITY, Block
from gritformer.data.dataset import Dataset, Skipped
from gritformer.data.features.descriptors import (
    choose_descriptors,
    fit_descriptors,
    with_descriptors,
)
from gritformer.data.features.encoding import feature_problems
from gritformer.data.features.inference import (
    check_feature_names,
    fit_features,
    fixed_features,
    infer_features,
    usable_scale,
    with_new_categories,
)
from gritformer.data.ingestion import check_compatible, given_targets
from gritformer.data.labels import Labels
from gritformer.data.loading import load
from gritformer.data.readers import Source, table_and_split
from gritformer.data.rows import Rows
from gritformer.data.schema import FeatureSchema, Schema, Target
from gritformer.data.settings import PARTS, DataSettings
from gritformer.data.splits.drawing import assign_parts, separate_parts
from gritformer.data.splits.plan import TEST, TRAIN, UNUSED, VAL, Plan, Split, given_split
from gritformer.data.structure import runs_one_way
from gritformer.data.targets.columns import target_columns, target_level
from gritformer.data.targets.tasks import infer_task, read_labels, target_cells
from gritformer.data.targets.weighting import merge_replicates, row_weights, weighted
from gritformer.errors import GritformerError, notice


def prepare(
    source: Source,
    settings: DataSettings,
    seed: int = 0,
    *,
    y: Any = None,
    features: Schema | None = None,
    new_categories: bool = False,
    progress: Callable[[int], None] | None = None,
) -> Dataset:
    """Read and featurise `source`, infer its task, split it, and fit all scaling to the training rows.

    `y` gives targets apart from the data, one entry per row. `progress` hears how many rows are read.
    `features` is an earlier run's schema, whose features are kept as they are, to fine-tune it.
    With `new_categories`, their vocabularies grow by what the training rows bring.
    """
    plan = None if settings.split is None else Plan.parse(settings.split)
    if (benchmark := benchmark_named(source)) and benchmark.part:
        raise GritformerError(f"Training needs all parts of a benchmark. Name it as {benchmark.name}.")
    if plan is None and (pair := table_and_split(source)):
        plan = Plan("file", str(pair[1]))
    if y is not None:
        y = given_targets(y)
        settings = settings.model_copy(update={"target": list(y)})
    if features is not None:
        settings = _reading_as(features, settings)
    block = load(source, settings, plan is not None and plan.kind == "scaffold", y, progress)
    _refuse_unreadable(block, settings)
    plan = plan or Plan.default(block)
    reserved = {Rows(block, "graph").find(name) for name in (plan.column, settings.weight_column) if name}
    inputs = Rows(block, "graph").matching(settings.descriptor_column)
    columns = target_columns(block, settings, {*reserved, *inputs, "split"})
    level = target_level(block, columns, settings.level)

    if features is None:
        nodes, edges = _features(block, settings, {*(columns if level == "node" else ()), *reserved, "split"})
    else:
        check_compatible(block, features)
        nodes, edges = features.nodes, features.edges
    descriptors = choose_descriptors(block, settings, level, inputs, columns)  # a new head reads them
    block = block.with_problems(feature_problems(block.graphs, nodes, edges, fitted=features is not None))
    block = with_descriptors(block, descriptors, settings.decimal)
    _refuse_unreadable(block, settings)

    # Labels belong to `rows`, and `units` are what is split. They differ for node labels on many graphs.
    rows = Rows(block, level, settings.decimal)
    units, given = given_split(plan, block, level, settings)
    unit = rows.graph if units.level != level else np.arange(len(rows.graph))
    used = rows.readable & (given is None or ((given != UNUSED) | (separate_parts(units) != UNUSED))[unit])
    found = target_cells(rows, columns, used, settings.missing)
    task, targets = infer_task(found, settings)
    labels = read_labels(found, targets, settings.censored)
    classes = labels.values if task != "regression" and units.level == level else None
    parts = assign_parts(plan, units, given, classes, settings, seed)
    if settings.replicates == "mean":
        labels, parts = _average(labels, parts, rows, targets, inputs)
    _refuse_unlabelled(labels, parts[unit], block, plan)
    if TEST in parts and np.isnan(labels.values[parts[unit] == TEST]).all():
        notice("No test row has a target, so there will be no test score.")
        parts[parts == TEST] = UNUSED

    train = parts[unit] == TRAIN
    labelled = (parts[unit] != UNUSED) & ~np.isnan(labels.values).all(axis=1)
    by_row = row_weights(rows, settings.weight_column, labelled) if settings.weight_column else None
    labels = weighted(labels, by_row, settings.balance_classes, train)
    if task == "regression" and settings.scale_targets:
        targets = [
            _scaled(target, values) for target, values in zip(targets, labels.values[train].T, strict=True)
        ]

    split = Split.of(parts, units)
    if features is None:
        nodes, edges = _fitted(block, nodes, edges, split, settings.scale_features)
        _refuse_outliers(block, nodes, edges)
    elif new_categories:
        seen_nodes, seen_edges = _seen_in_training(block, split)
        nodes = with_new_categories(nodes, block.graphs.nodes, seen_nodes)
        edges = with_new_categories(edges, block.graphs.edges, seen_edges)
    if block.graphs.descriptors is not None:
        descriptors = fit_descriptors(descriptors, block.graphs.descriptors, split.train)
    schema = Schema(
        task=task,
        level=level,
        targets=targets,
        nodes=nodes,
        edges=edges,
        descriptors=descriptors,
        featuriser=settings.featuriser if block.of_molecules or nodes.fixed else None,
        key_columns=block.key_columns,
        largest_fragment=settings.largest_fragment,
        undirected=settings.undirected,
        one_way_edges=runs_one_way(block.graphs),
        weighted_edges=features.weighted_edges if features else block.graphs.edge_weight is not None,
        missing=settings.missing,
        censored=settings.censored,
        regenerated=summary.regenerated(block),
    )
    summary.give_notices(block, schema, split)
    skipped = [Skipped(*problem) for problem in block.problems.items()]
    described = summary.describe(block, schema, plan, parts, units, labels[parts[unit] != UNUSED])
    return Dataset(schema, block, labels, skipped, split, described)


def _reading_as(earlier: Schema, settings: DataSettings) -> DataSettings:
    """The settings for fine-tuning: the earlier run's featuriser, and the tidying that either asks for."""
    featuriser = earlier.featuriser or "default"
    if settings.featuriser not in ("default", featuriser):
        notice(f"Fine-tuning keeps the featuriser {featuriser!r}, so {settings.featuriser!r} is not used.")
    tidying = {
        name: getattr(earlier, name) or getattr(settings, name) for name in ("largest_fragment", "undirected")
    }
    return settings.model_copy(update={"featuriser": featuriser} | tidying)


def _refuse_unreadable(block: Block, settings: DataSettings) -> None:
    """A few unreadable molecules are normal. A malformed graph usually means a faulty export."""
    problems = block.problems
    if not problems:
        return
    row, reason = next(iter(problems.items()))
    message = f"{block.place(row)}: {reason}."
    if len(problems) > 1:
        message += f" In all, {len(problems):,} of {len(block):,} rows cannot be used."
    if not block.of_molecules and settings.featuriser != "default":
        message += (
            f" The featuriser {settings.featuriser!r} fixes the features; --featuriser default takes any."
        )
    if settings.strict or len(problems) == len(block):
        raise GritformerError(message)
    if not settings.skip_invalid and (not block.of_molecules or len(problems) > len(block) / 2):
        raise GritformerError(f"{message} Correct the data, or leave such rows out with --skip-invalid.")


def _features(block: Block, settings: DataSettings, labels: set[str]) -> tuple[FeatureSchema, FeatureSchema]:
    if settings.featuriser != "default":
        if settings.categorical or settings.numeric or settings.ignore:
            raise GritformerError(
                f"The featuriser {settings.featuriser!r} fixes the features, so --categorical, --numeric and "
                "--ignore need --featuriser default."
            )
        return fixed_features(settings.featuriser)
    check_feature_names(block.graphs, settings)
    node_labels = set() if block.node_table is None else labels
    return (
        infer_features(block.graphs.nodes, settings, node_labels, block.origin),
        infer_features(block.graphs.edges, settings, set(), block.origin),
    )


def _fitted(
    block: Block, nodes: FeatureSchema, edges: FeatureSchema, split: Split, scale: bool
) -> tuple[FeatureSchema, FeatureSchema]:
    graphs = block.graphs
    seen_nodes, seen_edges = _seen_in_training(block, split)
    training_nodes = seen_nodes if split.node_parts is None else split.node_parts == TRAIN
    return (
        fit_features(nodes, graphs.nodes, seen_nodes, training_nodes if scale else None),
        fit_features(edges, graphs.edges, seen_edges, seen_edges if scale else None),
    )


def _refuse_outliers(block: Block, nodes: FeatureSchema, edges: FeatureSchema) -> None:
    """Only scaling shows them, and by then it is too late to skip their rows."""
    if nodes.numeric or edges.numeric:
        for row, reason in feature_problems(block.graphs, nodes, edges).items():
            if block.readable[row]:
                raise GritformerError(f"{block.place(row)}: {reason}. Correct it, or leave the graph out.")


def _seen_in_training(block: Block, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """For each node, and for each edge, whether its graph is trained on."""
    trained = np.isin(np.arange(len(block)), split.train)
    return np.repeat(trained, block.graphs.node_counts), np.repeat(trained, block.graphs.edge_counts)


def _average(
    labels: Labels, parts: np.ndarray, rows: Rows, targets: list[Target], inputs: list[str]
) -> tuple[Labels, np.ndarray]:
    """Within each part, a molecule's first row stands for all its rows with the same `inputs`."""
    if not rows.block.of_molecules or rows.level != "graph" or targets[0].classes:
        raise GritformerError("--replicates mean needs molecules with numeric targets.")
    conditions = (rows.numbers(rows.column(name)) for name in inputs)
    keys = np.column_stack([rows.block.table[IDENTITY].fill_null(0).to_numpy(), parts, *conditions])
    _, first, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    kept = np.full_like(parts, UNUSED)
    kept[first] = parts[first]
    return merge_replicates(labels, groups.ravel(), targets[0].log), kept


def _refuse_unlabelled(labels: Labels, parts: np.ndarray, block: Block, plan: Plan) -> None:
    for part in (TRAIN, VAL):
        if np.isnan(labels.values[parts == part]).all():
            raise GritformerError(
                f"{block.origin}: no row of the part {PARTS[part]!r} has a target (split: {plan}). "
                "Add labelled rows, or choose another --split."
            )


def _scaled(target: Target, values: np.ndarray) -> Target:
    values = values[~np.isnan(values)]
    if not len(values):
        raise GritformerError(f"No training row has a value for {target.name!r}. Leave it out of --target.")
    values = np.log10(values) if target.log else values
    mean = float(values.mean())
    return target.model_copy(
        update={"mean": mean, "std": usable_scale(target.name, mean, float(values.std()))}
    )

"""Deciding what each node or edge feature is, and fitting it to the training rows."""

from collections.abc import Collection, Iterable
from itertools import groupby

import numpy as np
from jaxtyping import Bool

from gritformer.data.cells import folded
from gritformer.data.features.encoding import slabs
from gritformer.data.molecules.featurisers import FEATURISERS, STEREO_LABELS
from gritformer.data.packed import Graphs, Matrix
from gritformer.data.schema import Categorical, FeatureSchema, Numeric
from gritformer.data.settings import DataSettings, Featuriser
from gritformer.errors import GritformerError, listed, notice, unknown_name

MOST_CATEGORIES = 128  # an integer feature with more values may well be a measurement
MOST_FLAGS = 64  # more 0/1 features than this are a bag of words, for which one linear map is far cheaper
_TYPED = (
    "node_feat[",
    "edge_attr[",
    "node_labels",
    "edge_labels",
)  # there, measurements are written as floats
_ALIASES = {"x": "node_feat", "edge_feat": "edge_attr"}


def fixed_features(featuriser: Featuriser) -> tuple[FeatureSchema, FeatureSchema]:
    """The schemas of nodes and edges for a featuriser whose vocabulary is fixed."""
    chosen = FEATURISERS[featuriser]
    assert chosen.vocabulary is not None, "training finds this featuriser's vocabulary"
    nodes, edges = (
        [Categorical(name=name, values=list(range(count))) for name, count in zip(names, counts, strict=True)]
        for names, counts in zip((chosen.atom_columns, chosen.bond_columns), chosen.vocabulary, strict=True)
    )
    return FeatureSchema(categorical=nodes, fixed=True), FeatureSchema(categorical=edges, fixed=True)


def check_feature_names(graphs: Graphs, settings: DataSettings) -> None:
    names = [*graphs.nodes.kinds, *graphs.edges.kinds]
    for wanted in (*settings.categorical, *settings.numeric, *settings.ignore):
        if not _named(names, [wanted]):
            raise unknown_name("node or edge feature", wanted, names or ["(the graphs have none)"])


def infer_features(
    matrix: Matrix, settings: DataSettings, labels: Collection[str], origin: str
) -> FeatureSchema:
    """Which columns are categories and which measurements. `labels` are columns with another use."""
    unused = _named(matrix.kinds, [*settings.ignore, *labels])
    categories, numbers = (_named(matrix.kinds, names) for names in (settings.categorical, settings.numeric))
    discrete = [name for name, kind in matrix.kinds.items() if kind != "float" or name in categories]
    distinct = _distinct(matrix, [name for name in discrete if name not in unused | numbers], None)
    flags = {name for name, values in distinct.items() if set(values) <= {0, 1}} - categories
    categorical, numeric = [], []
    for name in (name for name in matrix.kinds if name not in unused):
        values = distinct.get(name)
        if values is None or (name in flags and len(flags) > MOST_FLAGS):
            numeric.append(Numeric(name=name))
        elif name in categories or _is_categorical(name, values, matrix, origin):
            blank_is_category = name in categories or matrix.kinds[name] == "text"
            known = [value for value in values if value != "" or blank_is_category]
            categorical.append(Categorical(name=name, values=known or [0]))
        else:
            unused.add(name)
    return FeatureSchema(categorical=categorical, numeric=numeric, unused=sorted(unused))


def fit_features(
    schema: FeatureSchema,
    matrix: Matrix,
    seen: Bool[np.ndarray, "rows"],
    scaled_by: Bool[np.ndarray, "rows"] | None,
) -> FeatureSchema:
    """Vocabularies of the rows that training sees, and means and deviations of the rows `scaled_by`."""
    if schema.fixed or not seen.any():
        return schema
    distinct = _distinct(matrix, [column.name for column in schema.categorical], seen)
    categorical = []
    for name, values in distinct.items():
        unseen = [label for label in STEREO_LABELS.get(name, []) if label not in values]
        categorical.append(Categorical(name=name, values=[*values, *unseen], unseen=unseen))
    numeric = schema.numeric
    if numeric and scaled_by is not None:
        positions = [matrix.position[column.name] for column in numeric]

        def chosen() -> Iterable[np.ndarray]:
            return (
                matrix.values[rows][scaled_by[rows]][:, positions].astype(float) for rows in slabs(matrix)
            )

        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.sum([slab.sum(0) for slab in chosen()], axis=0) / scaled_by.sum()
            std = np.sqrt(
                np.sum([np.square(slab - mean).sum(0) for slab in chosen()], axis=0) / scaled_by.sum()
            )
        is_flag = np.all([((slab == 0) | (slab == 1)).all(0) for slab in chosen()], axis=0)
        numeric = [
            column
            if flag
            else Numeric(name=column.name, mean=centre, std=usable_scale(column.name, centre, spread))
            for column, centre, spread, flag in zip(numeric, mean, std, is_flag, strict=True)
        ]
    return schema.model_copy(update={"categorical": categorical, "numeric": numeric})


def with_new_categories(
    schema: FeatureSchema, matrix: Matrix, seen: Bool[np.ndarray, "rows"]
) -> FeatureSchema:
    """An earlier run's features, with the categories that are new in the rows `seen` after its own."""
    if schema.fixed or not seen.any():
        return schema
    distinct = _distinct(matrix, [column.name for column in schema.categorical], seen)
    categorical = [
        Categorical(
            name=column.name,
            values=list(dict.fromkeys([*column.values, *distinct[column.name]])),
            unseen=[value for value in column.unseen if value not in distinct[column.name]],
        )
        for column in schema.categorical
    ]
    return schema.model_copy(update={"categorical": categorical})


def usable_scale(name: str, mean: float, std: float) -> float:
    """The deviation to divide by: 1 for a constant, whose own is rounding noise."""
    if not np.isfinite([mean, std]).all():
        raise GritformerError(f"The values of {name!r} are too large to compute with. Use larger units.")
    return std if std > 1e-12 * abs(mean) else 1.0


def describe_features(schema: FeatureSchema) -> str:
    groups = {
        "categories": [column.name for column in schema.categorical],
        "numbers": [column.name for column in schema.numeric],
        "not used": schema.unused,
    }
    described = (f"{kind}: {listed(_shortened(names), 12)}" for kind, names in groups.items() if names)
    return "; ".join(described) or "none"


def _shortened(names: list[str]) -> list[str]:
    """With a vector's many entries as one name."""
    shortened = []
    for stem, group in groupby(names, lambda name: name.partition("[")[0]):
        entries = list(group)
        shortened += [f"{stem} ({len(entries):,} entries)"] if len(entries) > 3 else entries
    return shortened


def _is_categorical(name: str, values: list[int | float | str], matrix: Matrix, origin: str) -> bool:
    """False for a column of names. A column that could be read two ways stops here."""
    words = [value for value in values if isinstance(value, str) and value]
    remedy = f"Settle it with --numeric {name!r}, --categorical {name!r} or --ignore {name!r}."
    if len(words) > max(MOST_CATEGORIES, len(matrix.values) / 2) or len(words) == len(matrix.values) > 20:
        return False
    if words and (any(isinstance(value, float) for value in values) or len(values) > 2 * len(words) + 1):
        raise GritformerError(
            f"{origin}: feature {name!r} has numbers, but also {listed(words, 3)}. {remedy}"
        )
    if not words and len(values) > MOST_CATEGORIES:
        many = f"{origin}: feature {name!r} has {len(values):,} different integers"
        if not name.startswith(_TYPED):
            raise GritformerError(f"{many}, which could be categories or measurements. {remedy}")
        notice(f"{many}, which are read as categories. If they are measurements, pass --numeric {name!r}.")
    if len({folded(word) for word in words}) < len(words):
        notice(f"{origin}: some categories of {name!r} differ only in case or spacing: {listed(words)}.")
    return True


def _distinct(
    matrix: Matrix, names: list[str], chosen: np.ndarray | None
) -> dict[str, list[int | float | str]]:
    found = {name: np.empty(0) for name in names}
    for rows in slabs(matrix):
        slab = matrix.values[rows] if chosen is None else matrix.values[rows][chosen[rows]]
        for name in names:
            found[name] = np.union1d(found[name], np.unique(slab[:, matrix.position[name]]))
    return {
        name: [matrix.shown(value) for value in values if not np.isinf(value)]
        for name, values in found.items()
    }


def _named(names: Iterable[str], wanted: Iterable[str]) -> set[str]:
    """The features with these names. The name of a vector stands for all its entries."""
    parts = (folded(name).partition("[") for name in wanted)
    keys = {_ALIASES.get(stem, stem) + bracket + rest for stem, bracket, rest in parts} | set(
        map(folded, wanted)
    )
    return {name for name in names if {folded(name), folded(name).partition("[")[0]} & keys}

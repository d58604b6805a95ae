"""Finding a table's header and its key columns: SMILES, identifiers, the ends of edges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import polars as pl

from gritformer.data import cells
from gritformer.data.block import own_columns
from gritformer.data.molecules.parsing import is_smiles
from gritformer.data.settings import ReadSettings
from gritformer.errors import GritformerError, listed, unknown_name

# For each role, the names that people give its column, the surest first.
_NAMES = {
    "smiles": ["smiles", "canonical_smiles", "isomeric_smiles", "smi"],
    "graph": ["graph", "graph_id", "graphid", "graph_name", "gid"],
    "node": ["node", "node_id", "nodeid", "id", "name"],
    "from": ["source", "src", "from", "source_id", "src_id", "from_id", "from_node", "start", "u", "node1"],
    "to": [
        "target",
        "dst",
        "to",
        "target_id",
        "dst_id",
        "to_id",
        "to_node",
        "dest",
        "destination",
        "end",
        "v",
        "node2",
    ],
}


@dataclass(frozen=True)
class Finder:
    settings: ReadSettings
    usual: Mapping[str, str]

    def names(self, role: str) -> list[str]:
        given = getattr(self.settings, f"{role}_column")
        return [given] if given else [*filter(None, [self.usual.get(role)]), *_NAMES[role]]

    def find(self, role: str, columns: Sequence[str], origin: str, required: bool = False) -> str | None:
        for name in self.names(role):
            if (column := cells.column_named(name, columns)) is not None:
                return column
        if given := getattr(self.settings, f"{role}_column"):
            raise GritformerError(f"{origin}: {unknown_name('column', given, columns)}")
        if required:
            raise GritformerError(
                f"{origin} has no column {_NAMES[role][0]!r}. Say with --{role}-column which of "
                f"{listed(columns)} stands for it."
            )
        return None

    def smiles_column(self, table: pl.DataFrame, origin: str) -> str:
        columns = own_columns(table)
        column = self.find("smiles", columns, origin)
        if column is not None and f"{column} (2)" not in columns:
            return column
        candidates = [name for name in columns if "smiles" in name.casefold()]
        candidates = [name for name in candidates if len(candidates) == 1 or holds_smiles(table[name])]
        candidates = candidates or [
            name for name in columns if len(columns) == 1 or holds_smiles(table[name])
        ]
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            raise GritformerError(
                f"{origin}: {listed(candidates)} all hold SMILES. Choose with --smiles-column."
            )
        raise GritformerError(
            f"{origin} has no column of SMILES among {listed(columns)}. Name it with --smiles-column. "
            "If this is a table of nodes or edges, give its folder instead."
        )

    def names_key(self, row: Sequence[str], role: str) -> bool:
        return not {cells.folded(cell) for cell in row}.isdisjoint(map(cells.folded, self.names(role)))

    def header(self, rows: Sequence[Sequence[str]], role: str) -> int:
        """Which of a table's first rows is its header, below any title."""
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        typical = median([count for count in filled if count] or [0])
        wide = [index for index, count in enumerate(filled) if count >= max(typical - 1, min(typical, 2), 1)]
        named = [index for index, row in enumerate(rows) if self.names_key(row, role)]
        if named:
            return max(named, key=lambda index: min(filled[index], typical))
        return wide[0] if wide else 0


def holds_smiles(column: pl.Series) -> bool:
    if column.dtype not in (pl.String, pl.Categorical):
        return False
    sample = cells.text(column).drop_nulls().head(50).to_list()
    valid = [cell for cell in sample if is_smiles(cell)]
    return len(valid) > len(sample) / 2 and max(map(len, valid)) > 1  # a column of N and Y is not chemistry

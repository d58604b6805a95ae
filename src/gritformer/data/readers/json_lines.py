"""JSON Lines, and JSON documents, of graphs or of molecules."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gritformer.data.block import (
    Block,
    Molecules,
)
from gritformer.data.readers import text
from gritformer.data.readers.columns import Finder
from gritformer.data.readers.records import (
    Record,
    blocks,
    field_tables,
    from_mapping,
    from_tables,
    parse_json,
)
from gritformer.errors import GritformerError

_COMMENTS = ("#", "//", "```")


def read(path: Path, finder: Finder) -> Iterator[Block | Molecules]:
    entries = _json_entries(path, finder.settings.text_encoding)
    head = list(islice(entries, 20))
    if head and all(problem for _, _, problem in head):
        raise GritformerError(
            f"{path}, line {head[0][1]}: {head[0][2]}. Each line must hold one JSON object."
        )
    if any("edge_index" in content for content, _, _ in head):
        return blocks((from_mapping(*entry) for entry in chain(head, entries)), str(path))
    names = [name for content, _, _ in head for name in content]
    if head and not finder.names_key(names, "smiles") and "smiles" not in " ".join(names).casefold():
        raise GritformerError(
            f"{path}: a graph needs the field 'edge_index', and a molecule 'smiles' or a --smiles-column."
        )
    records = (Record(content, line=line, problem=problem) for content, line, problem in chain(head, entries))
    return from_tables(field_tables(records, str(path)), finder)


def _json_entries(
    path: Path, encoding: str | None
) -> Iterator[tuple[dict[str, Any], int | None, str | None]]:
    """Objects with their lines, or a problem. One JSON document over many lines is read too."""
    lines = enumerate(text.lines(path, encoding), 1)
    numbered = ((number, line) for number, line in lines if line.strip() and not line.startswith(_COMMENTS))
    for index, (number, line) in enumerate(numbered):
        content, problem = parse_json(line)
        if not index and (
            isinstance(content, list) or line.strip() in ("{", "[", "[{") or line.startswith("[{")
        ):
            document = line + "".join(rest for _, rest in numbered)
            yield from _documents(document, path)
        elif isinstance(content, dict):
            yield content, number, None
        else:
            yield {}, number, problem or "the line is not a JSON object"


def _documents(source: str, path: Path) -> Iterator[tuple[dict[str, Any], None, str | None]]:
    decoder, at = json.JSONDecoder(), 0
    while (at := json.decoder.WHITESPACE.match(source, at).end()) < len(source):  # type: ignore[attr-defined]
        try:
            content, at = decoder.raw_decode(source, at)
        except (ValueError, RecursionError) as error:
            raise GritformerError(f"{path} is not valid JSON: {error}.") from None
        for entry in content if isinstance(content, list) else [content]:
            yield (entry, None, None) if isinstance(entry, dict) else ({}, None, "it is not a JSON object")

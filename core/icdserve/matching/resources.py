"""The project's own word lists, which are text files under `knowledge/`."""

import re
from collections.abc import Iterator
from pathlib import Path

from icdserve.code_set import ICD9CM, ICD10, ICD10CM, Synonym
from icdserve.matching.phrases import Rewrite

KNOWLEDGE = Path(__file__).parents[1] / "knowledge"
SYSTEM_DIRECTORIES = {
    ICD10CM: ("icd10", "icd10cm"),
    ICD10: ("icd10", "icd10who"),
    ICD9CM: ("icd9cm",),
}
_CONTEXT = re.compile(r"\[([^\]]*)\]")


def parse_word_list(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the two sides of each `left: right | right` line of the file at `path`."""
    yield from filter(None, map(parse_word_line, path.read_text("utf-8-sig").splitlines()))


def parse_word_line(line: str) -> tuple[str, list[str]] | None:
    """Return the two sides of `line`, or None if it is blank or a comment."""
    if not line.strip() or line.startswith("#"):
        return None
    left, _, rights = line.partition(":")
    return left.strip(), [right.strip() for right in rights.split("|")]


def load_word_list(language: str, name: str) -> list[tuple[str, list[str]]]:
    """Return the lines of list `name` of `language`; none if there is no such list."""
    path = KNOWLEDGE / language / f"{name}.txt"
    return list(parse_word_list(path)) if path.exists() else []


def load_system_list(system: str, name: str) -> list[tuple[str, list[str]]]:
    """Return the lines of list `name` from each directory of the code system with URI `system`."""
    directories = SYSTEM_DIRECTORIES.get(system, ())
    return [line for directory in directories for line in load_word_list(directory, name)]


def load_rewrites(language: str) -> list[Rewrite]:
    """Return the rewrite rules of `language`."""
    return list(load_word_list(language, "rewrites"))


def load_synonyms(language: str, name: str) -> Iterator[tuple[str, Synonym]]:
    """Yield the synonyms of list or directory `name`, each with its code's name if given."""
    position = KNOWLEDGE / language / name
    for path in sorted([*position.glob("*.txt"), *position.parent.glob(f"{position.name}.txt")]):
        for left, texts in parse_word_list(path):
            code, _, code_name = left.partition(" ")
            for text in texts:
                context = [w.strip() for group in _CONTEXT.findall(text) for w in group.split(",")]
                yield code_name, Synonym(code, _CONTEXT.sub("", text).strip(), tuple(context))

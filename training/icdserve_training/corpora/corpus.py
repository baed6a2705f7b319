"""Define labelled notes and corpora, independently of their file format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from icdserve.code_set import CodeSet, Synonym
from icdserve.note import Note, Setting


class Span(NamedTuple):
    """The words that a coder marked for a code: one range, or several if they are apart."""

    code: str
    ranges: tuple[tuple[int, int], ...]
    section: int = 0


@dataclass(frozen=True, slots=True)
class Example:
    """A note with its gold codes and evidence spans."""

    note: Note
    codes: tuple[str, ...]
    spans: tuple[Span, ...] = ()
    patient: str = ""
    """Notes of one patient stay in one split and one fold."""
    setting: Setting | None = None
    """If the note states one."""
    rejected: tuple[str, ...] | None = None
    """If given, a suggested code that is neither here nor in `codes` was not reviewed."""


@dataclass
class Corpus:
    """A code set with its training and development notes."""

    language: str
    codes: CodeSet
    """What the model may output. A gold code of `dev` that is not here counts as a miss."""
    train: Sequence[Example]
    """May be backed by a file: iterate over it, and do not copy it into a list."""
    dev: Sequence[Example]
    unlabelled: Sequence[Note] = ()
    synonyms: Sequence[Synonym] = ()
    """From an official index, not from the notes."""
    sources: str = ""
    """For the model's card: where the data is from, who labelled it, and its terms."""

"""Withdraw the documents that another document in the same input replaces."""

from collections.abc import Iterable
from math import inf

from icdserve.formats.document import Document

MARKERS = (b"replaces", b"entered-in-error", b"RPLC", b"MDM", b"ORU")
"""A file without any of these byte strings has no document that replaces another."""


class Replacements:
    """An index of replaced documents. A position is a (file index, document index) pair."""

    def __init__(self) -> None:
        self._replaced_before: dict[str, tuple[float, float]] = {}

    def record(self, document: Document, position: tuple[int, int]) -> None:
        """Record what `document` replaces: other documents anywhere, or its earlier versions."""
        for key in document.replaces:
            limit = position if key == document.key else (inf, inf)
            self._replaced_before[key] = max(limit, self._replaced_before.get(key, limit))

    def apply(self, document: Document, position: tuple[int, int]) -> Document:
        """Set the `error` of `document` if it is replaced, and return it."""
        if not document.error and position < self._replaced_before.get(document.key, position):
            document.error = (
                "Another document in the input replaces or withdraws this one, so it is not coded."
            )
        return document


def withdraw_replaced(documents: Iterable[Document]) -> list[Document]:
    """Return all `documents` of one input, with an `error` in each that is replaced."""
    documents, replacements = list(documents), Replacements()
    for index, document in enumerate(documents):
        replacements.record(document, (0, index))
    return [replacements.apply(document, (0, index)) for index, document in enumerate(documents)]

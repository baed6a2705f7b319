"""Prepare benchmark inputs: real notes joined to a given length, and models of a given size."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from icdserve.building.builder import build_model
from icdserve.coder import Coder
from icdserve.errors import InputError
from icdserve.formats.readers.dispatch import ReaderOptions
from icdserve.formats.sources import InputSources
from icdserve.tables import builtin_tabular, read_codes
from icdserve.text.tokenizer import tokenize

HOSPITAL_CODE_COUNT = 6200


def read_texts(paths: Sequence[Path]) -> list[str]:
    """Return the text of each readable note in `paths`."""
    documents = InputSources(list(paths), ReaderOptions()).read_documents()
    texts = ["\n".join(s.text for s in each.sections) for each in documents if not each.error]
    if not any(tokenize([text]).size for text in texts):
        raise InputError("The files hold no note to time.")
    return texts


def join_notes(texts: Sequence[str], token_count: int, note_count: int) -> list[str]:
    """Return `note_count` notes of exactly `token_count` tokens, cut from `texts` repeated."""
    text = "\n\n".join(texts) + "\n\n"
    text *= -(-(token_count * note_count + 1) // tokenize([text]).size)
    starts = tokenize([text]).starts[::token_count].tolist()
    return [text[starts[index] : starts[index + 1]] for index in range(note_count)]


def write_subset_model(
    coder: Coder, texts: Sequence[str], code_count: int, directory: Path
) -> None:
    """Build a model of `code_count` codes in `directory`: those that `texts` use, then random."""
    results = coder.code_batch(texts)
    used = Counter(code.code for each in results for code in (*each.codes, *each.excluded))
    by_use = [code for code, _ in used.most_common()]
    others = np.random.default_rng(0).permutation(coder.model.codes).tolist()
    table = read_codes(builtin_tabular())
    kept = set(list(dict.fromkeys([*by_use, *others]))[:code_count])
    for entry in reversed(table.entries):
        if entry.code in kept:
            kept.add(entry.parent)
    build_model(
        replace(table, entries=[e for e in table.entries if e.code in kept]), "en", (), directory
    )

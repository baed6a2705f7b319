"""Join the tokenized notes of an encounter, so that the guidelines read them as one document."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from icdserve.note import Note
from icdserve.result import Evidence, Result
from icdserve.rules.state import CodingState
from icdserve.scoring.merge import Mention
from icdserve.scoring.scorer import TokenizedNote
from icdserve.text.tokenizer import Tokens


def concatenate_notes(notes: Sequence[TokenizedNote], id: str) -> TokenizedNote:
    """Return one note named `id` that has the sections and tokens of all `notes`, in order."""
    sections = tuple(section for each in notes for section in each.note.sections)
    offsets = accumulate((len(each.note.sections) for each in notes), initial=0)
    tokens = [
        each.tokens._replace(sections=each.tokens.sections + offset)
        for each, offset in zip(notes, offsets, strict=False)
    ]
    texts = [text for each in tokens for text in each.texts]
    ids = type(notes[0].ids)(*_concatenate_columns([each.ids for each in notes]))
    return TokenizedNote(
        Note(sections, id, notes[0].note.context),
        Tokens(texts, *_concatenate_columns([each[1:] for each in tokens])),
        ids,
        *_concatenate_columns([each[3:] for each in notes]),
    )


def shift_tokens(state: CodingState, offset: int) -> None:
    """Add `offset` to each token index in `state`."""
    if not offset:
        return
    # A set, since an assignment can be in several lists.
    for each in {*state.coded.values(), *state.candidates, *state.excluded}:
        each.mentions = [
            Mention(logit, score, first + offset, last + offset, key + offset, tokens, link)
            for logit, score, first, last, key, tokens, link in each.mentions
        ]
        each.attention = [(token + offset, weight) for token, weight in each.attention]


def assign_evidence_to_notes(result: Result, notes: Sequence[Note]) -> None:
    """Change each evidence of `result` from a joined section's index to a note and its section."""
    owners = [(note.id, index) for note in notes for index in range(len(note.sections))]
    for evidence in _iterate_evidence(result):
        evidence.note, evidence.section = owners[evidence.section]


def _concatenate_columns(rows: Sequence[Sequence[Any]]) -> list[Any]:
    return [
        None if any(part is None for part in column) else np.concatenate(column)
        for column in zip(*rows, strict=True)
    ]


def _iterate_evidence(result: Result) -> Iterator[Evidence]:
    for code in (*result.codes, *result.candidates, *result.excluded):
        yield from code.evidence
        yield from code.present_on_admission_evidence
    for question in result.questions:
        yield from question.evidence

"""Without negation cues, accept only findings on a line that has no word which could deny them."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from icdserve.result import Flag
from icdserve.rules.document import Document
from icdserve.rules.state import CodingState
from icdserve.text.tokenizer import LINE, NUMBER, SECTION

_SAFE_LINE_ENDING = re.compile(r"[\s.,;)。，；）]*")
_FULL_STOPS = (".", "。")
_REASON = "The model has no negation cues for this language. Check that the note affirms it."


def apply(state: CodingState, document: Document) -> None:
    """Demote each coded finding with no mention on a bare line, unless the model has cues."""
    if document.has_negation_cues:
        return
    matched_tokens: set[int] = set()
    for assignment in state.iterate_coded():
        for mention in assignment.mentions:
            offsets = range(mention.last - mention.first + 1)
            matched_tokens.update(mention.first + i for i in offsets if mention.tokens >> i & 1)
    bare_tokens = {token for line in _find_bare_lines(document, matched_tokens) for token in line}
    for assignment in state.iterate_coded():
        if not any(mention.first in bare_tokens for mention in assignment.mentions):
            state.demote(assignment, Flag("unverified_context", _REASON))


def _find_bare_lines(document: Document, matched_tokens: set[int]) -> Iterator[range]:
    """Yield the tokens of each line that has only a list number and `matched_tokens`.

    A heading may deny all that follows it. So no line is bare in a section that has a name, or
    after a line of other words that lacks a full stop.
    """
    tokens, flags = document.tokenized.tokens, document.token_flags
    is_below_heading = False
    for first, end in pairwise([*np.flatnonzero(tokens.flags & LINE).tolist(), tokens.size]):
        document.yielder.maybe_yield()
        section = document.tokenized.note.sections[tokens.sections[first]]
        if flags[first] & SECTION:
            is_below_heading = bool(section.name)
        is_last_line = end == tokens.size or flags[end] & SECTION
        ending = section.text[tokens.ends[end - 1] : None if is_last_line else tokens.starts[end]]
        ending = ending.splitlines()[0].strip() if ending else ""
        words = range(first + bool(flags[first] & NUMBER), end)
        if not (matched_tokens.issuperset(words) and _SAFE_LINE_ENDING.fullmatch(ending)):
            is_below_heading |= not ending.endswith(_FULL_STOPS)
        elif not is_below_heading:
            yield range(first, end)

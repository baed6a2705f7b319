"""Find the cues of a short list among a note's tokens."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from icdserve.text.tokenizer import Tokens, tokenize
from icdserve.utils.jit import Array

_KEY_MASK = 0xFFFF
_MAX_CUE_TOKENS = 8


class Cue(NamedTuple):
    """A cue's `role` in its list, and the indices of its `first` and `last` tokens."""

    role: str
    first: int
    last: int


class CueFinder:
    """Tries a regular expression only at the tokens whose hash is that of a cue's first word."""

    def __init__(self, cues_by_role: list[tuple[str, list[str]]]) -> None:
        self._roles = {cue.lower(): role for role, cues in cues_by_role for cue in cues}

    def find_cues(self, tokens: Tokens) -> list[Cue]:
        """Return the cues among `tokens` in order, without overlaps."""
        cues: list[Cue] = []
        for first in np.flatnonzero(self._is_first_word[tokens.keys & _KEY_MASK]).tolist():
            section = tokens.sections[first]
            match = self._pattern.match(tokens.texts[section], int(tokens.starts[first]))
            if not match or (cues and first <= cues[-1].last):
                continue
            following = slice(first + 1, first + _MAX_CUE_TOKENS)
            is_inside = tokens.starts[following] < match.end()
            count = np.count_nonzero(is_inside & (tokens.sections[following] == section))
            # IGNORECASE also matches letters that `lower` does not map, such as a dotless i.
            if role := self._roles.get(" ".join(match[0].lower().split())):
                cues.append(Cue(role, first, first + int(count)))
        return cues

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        cues = sorted(self._roles, key=len, reverse=True)
        alternatives = "|".join(r"\s{1,9}".join(map(re.escape, cue.split())) for cue in cues)
        return re.compile(rf"(?:{alternatives})(?!(?<=[a-z])[a-z])", re.IGNORECASE)

    @cached_property
    def _is_first_word(self) -> Array:
        table = np.zeros(_KEY_MASK + 1, np.bool_)
        for cue in self._roles:
            for spelling in (cue, cue.upper(), cue.title()):
                table[tokenize([spelling]).keys[0] & _KEY_MASK] = True
        return table

"""Compile the cues of `knowledge/LANGUAGE/cues.txt` into arrays, and find them in a note.

A cue opens a scope before or after itself, terminates other cues' scopes, or is a heading.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from icdserve.context.flags import (
    AFTER,
    BEFORE,
    CLOSING,
    COLUMNS,
    DETAIL,
    DETAIL_ROLES,
    FLAG_NAMES,
    HEADING,
    MAX_SCOPE,
    NEGATED,
    SCOPE_NAMES,
    SectionType,
)
from icdserve.context.sections import PAUSE
from icdserve.errors import InputError
from icdserve.matching.phrases import PhraseNormalizer
from icdserve.matching.resources import load_word_list, parse_word_line
from icdserve.text.tokenizer import tokenize
from icdserve.utils.jit import Array, as_readonly_array, jit, jit_inline
from icdserve.utils.streams import open_bytes, read_lines

_Spelling = tuple[tuple[str, int], ...]
CueLine = tuple[str, list[str]]
"""A role with its flags, and the cues that have it."""
_SCOPE_COLUMNS = [BEFORE, AFTER, CLOSING]


class Cues(NamedTuple):
    """The compiled cues. A model stores them, so that its ranker's features do not change."""

    term_offsets: Array
    """By term: the cues that begin with it, the longest first."""
    word_offsets: Array
    words: Array
    lengths: Array
    """Of each word as written, since stems would make one word of "like" and "likely"."""
    roles: Array

    @property
    def has_negation(self) -> bool:
        """Whether any cue negates a finding."""
        return bool((self.roles[:, _SCOPE_COLUMNS] & NEGATED).any())


def read_cue_file(path: Path, encoding: str) -> list[CueLine]:
    """Return the lines of a user's cue file at `path`. Raises InputError for an invalid line."""
    with open_bytes(path) as stream:
        lines = list(read_lines(stream, str(path), encoding))
    cue_lines = []
    for number, line in enumerate(lines, 1):
        if not (cue_line := parse_word_line(line)):
            continue
        left, texts = cue_line
        try:
            _add_role([0] * (MAX_SCOPE + 1), left)
        except KeyError, IndexError, ValueError:
            raise InputError(
                f"{path}, line {number}: expected a role and its flag before the colon, "
                "as in `clause negated: kein | keine`."
            ) from None
        if not all(tokenize([text]).size for text in texts):
            raise InputError(f"{path}, line {number}: each cue needs a letter or a digit.")
        cue_lines.append(cue_line)
    if not cue_lines:
        raise InputError(f"{path} has no cues.")
    return cue_lines


def list_negation_words(language: str) -> list[str]:
    """Return the last word of each shipped cue of `language` that negates a finding."""
    words = []
    for left, texts in load_word_list(language, "cues"):
        row = [0] * (MAX_SCOPE + 1)
        _add_role(row, left)
        if any(row[column] & NEGATED for column in _SCOPE_COLUMNS):
            words += [text.split()[-1] for text in texts]
    return words


def list_cue_stems(normalizer: PhraseNormalizer, user_cues: Sequence[CueLine] = ()) -> list[str]:
    """Return the stems that need a term id, for `compile_cues` and for the rules."""
    stems = [stem for words in _load_roles(normalizer, user_cues) for stem, _ in words]
    for name in ("words", "drugs"):
        for _, words in load_word_list(normalizer.language, name):
            stems += normalizer.stem_text(" ".join(words))
    return list(dict.fromkeys(stems))


def compile_cues(
    normalizer: PhraseNormalizer, terms: dict[str, int], user_cues: Sequence[CueLine] = ()
) -> Cues:
    """Return `user_cues` and those of the language of `normalizer`, given each stem's term id."""
    roles = _load_roles(normalizer, user_cues)
    cues = sorted(roles, key=lambda words: (terms[words[0][0]], -len(words)))
    firsts = [terms[words[0][0]] for words in cues]
    return Cues(
        as_readonly_array(
            np.searchsorted(firsts, np.arange(max(terms.values(), default=0) + 2)), np.int32
        ),
        as_readonly_array(np.cumsum([0, *map(len, cues)]), np.int32),
        as_readonly_array([terms[stem] for words in cues for stem, _ in words], np.int32),
        as_readonly_array([length for words in cues for _, length in words], np.int32),
        # The last row stands for no cue, so that -1 indexes it.
        as_readonly_array([*(roles[words] for words in cues), [0] * (MAX_SCOPE + 1)], np.int32),
    )


def _load_roles(
    normalizer: PhraseNormalizer, user_cues: Sequence[CueLine]
) -> dict[_Spelling, list[int]]:
    roles: dict[_Spelling, list[int]] = defaultdict(lambda: [0] * (MAX_SCOPE + 1))
    for left, texts in [*load_word_list(normalizer.language, "cues"), *user_cues]:
        for text in texts:
            tokens = tokenize([text])
            lengths = (tokens.ends - tokens.starts).tolist()
            _add_role(roles[tuple(zip(normalizer.stem_text(text), lengths, strict=True))], left)
    return roles


def _add_role(row: list[int], role_and_flags: str) -> None:
    """Set the columns of `row`, a row of `Cues.roles`, that `role_and_flags` names."""
    role, *details = role_and_flags.lower().split()
    if role == "heading":
        row[HEADING] = SectionType[details[0].upper()]
    elif role in SCOPE_NAMES:
        row[MAX_SCOPE] = SCOPE_NAMES.index(role)
        row[BEFORE] |= FLAG_NAMES[details[0]]
    elif role in DETAIL_ROLES:
        row[DETAIL] |= 1 << DETAIL_ROLES.index(role)
    elif role != "ignored":
        row[COLUMNS.index(role)] |= sum(FLAG_NAMES[each] for each in details) or 1


@jit_inline
def find_word_cue(cues: Cues, term: int, length: int) -> int:
    """Return the id of the cue that is the one word with `term` and `length`, or -1."""
    for cue in range(cues.term_offsets[term + 1] - 1, cues.term_offsets[term] - 1, -1):
        word = cues.word_offsets[cue]
        if cues.word_offsets[cue + 1] > word + 1:
            break
        if cues.lengths[word] == length:
            return cue
    return -1


@jit
def find_cues(cues: Cues, terms: Array, lengths: Array, token_flags: Array) -> tuple[Array, Array]:
    """Return, for each token, the id of the longest cue that starts there or -1, and its end."""
    cue_ids = np.full(len(terms), -1, np.int32)
    ends = np.empty(len(terms), np.int32)
    token = 0
    while token < len(terms):
        ends[token] = token + 1
        for cue in range(cues.term_offsets[terms[token]], cues.term_offsets[terms[token] + 1]):
            word, offset = cues.word_offsets[cue], token
            while word < cues.word_offsets[cue + 1] and offset < len(terms):
                if terms[offset] != cues.words[word] or lengths[offset] != cues.lengths[word]:
                    break
                if offset > token and token_flags[offset] & PAUSE:
                    break
                word, offset = word + 1, offset + 1
            if word == cues.word_offsets[cue + 1]:
                cue_ids[token] = cue
                ends[token:offset] = offset
                break
        token = ends[token]
    return cue_ids, ends

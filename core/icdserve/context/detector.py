"""Compute each token's context flags: its section, and what nearby cues assert about it."""

from functools import partial
from itertools import pairwise, starmap

import numpy as np

from icdserve.context.checkboxes import flag_form_items, resolve_form_items
from icdserve.context.cues import Cues, find_cues
from icdserve.context.flags import HEADING
from icdserve.context.lines import SectionTokens, clear_incidental_capitals, join_wrapped_lines
from icdserve.context.scopes import apply_scopes
from icdserve.context.sections import TokenShapes
from icdserve.context.signs import apply_signs, find_signs
from icdserve.note import Note
from icdserve.text.tokenizer import Tokens, get_code_points, tokenize
from icdserve.text.vocabulary import Vocabulary
from icdserve.utils.jit import Array, jit
from icdserve.utils.yielding import NO_YIELD, Yielder

_SIGN_STEP = 16_384


def detect_contexts(
    cues: Cues,
    vocabulary: Vocabulary,
    note: Note,
    tokens: Tokens,
    terms: Array,
    yielder: Yielder = NO_YIELD,
) -> Array:
    """Return int32 context flags for each of `tokens`, whose term ids are `terms`.

    `tokens.flags` is modified in place: wrapped lines are joined, and form items become sentences.
    """
    named_types = np.zeros(len(note.sections), np.int32)
    for index, section in enumerate(note.sections):
        if section.name:
            name = tokenize([section.name])
            named_types[index] = _find_section_type(
                cues, vocabulary.lookup_ids(name).terms, name.ends - name.starts
            )
    section_slices = _compute_section_slices(tokens)
    has_form = False
    for text, section_slice in zip(tokens.texts, section_slices, strict=True):
        starts, ends, terms_in_section, flags = (
            column[section_slice] for column in (tokens.starts, tokens.ends, terms, tokens.flags)
        )
        points = get_code_points(text, yielder)
        section_tokens = SectionTokens(points, starts, ends, terms_in_section, flags)
        yielder.run_blocking(partial(join_wrapped_lines, cues, section_tokens))
        yielder.run_blocking(partial(clear_incidental_capitals, cues, section_tokens))
        has_form |= yielder.run_blocking(partial(flag_form_items, points, starts, ends, flags))
    shapes = TokenShapes(tokens.flags, tokens.ends - tokens.starts, tokens.sections)
    cue_ids, ends = yielder.run_blocking(
        partial(find_cues, cues, terms, shapes.lengths, shapes.token_flags)
    )
    contexts = yielder.run_blocking(
        partial(apply_scopes, cues.roles, cue_ids, ends, shapes, named_types)
    )
    for section, section_slice in zip(note.sections, section_slices, strict=True):
        steps = yielder.iterate_slices(len(section.text), _SIGN_STEP)
        if signs := [np.array(each) for step in steps if (each := find_signs(section.text, step))]:
            signed = (
                cue_ids[section_slice],
                tokens.flags[section_slice],
                tokens.starts[section_slice],
                contexts[section_slice],
            )
            yielder.run_blocking(partial(apply_signs, cues.roles, *signed, np.concatenate(signs)))
    if has_form:
        yielder.run_blocking(
            partial(resolve_form_items, cues.roles, cue_ids, tokens.flags, contexts)
        )
    return contexts


def _compute_section_slices(tokens: Tokens) -> list[slice]:
    if len(tokens.texts) == 1:
        return [slice(None)]
    indexes = np.arange(len(tokens.texts) + 1, dtype=np.int32)
    return list(starmap(slice, pairwise(tokens.sections.searchsorted(indexes).tolist())))


@jit
def _find_section_type(cues: Cues, terms: Array, lengths: Array) -> int:
    """Return the `SectionType` of the longest heading cue in a section's name, or 0."""
    cue_ids, ends = find_cues(cues, terms, lengths, np.zeros(len(terms), np.int32))
    section_type = max_length = 0
    for token in range(len(terms)):
        if cues.roles[cue_ids[token], HEADING] and ends[token] - token > max_length:
            section_type, max_length = cues.roles[cue_ids[token], HEADING], ends[token] - token
    return section_type

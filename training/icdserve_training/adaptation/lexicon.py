"""Read and extend the user's own entries in a compiled model's lexicon."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from icdserve.matching.lexicon import LexiconEntry, Source, decode_lexicon_entries
from icdserve.matching.phrases import Phrase, PhraseNormalizer
from icdserve.model.artifacts import ModelArtifacts
from icdserve.rules.mention_score import USER_WEIGHT
from icdserve.scoring.scorer import compile_scorer
from icdserve.utils.jit import as_readonly_array

_STORED_USER_WEIGHT = float(np.float32(USER_WEIGHT))


def list_user_phrases(artifacts: ModelArtifacts) -> dict[Phrase, str]:
    """Return the code of each phrase of the user's own list in `artifacts`."""
    return {
        entry.phrase: artifacts.codes[entry.code]
        for entry in _decode_entries(artifacts)
        if entry.weight == _STORED_USER_WEIGHT
    }


def add_user_phrases(
    artifacts: ModelArtifacts, normalizer: PhraseNormalizer, codes_by_phrase: Mapping[Phrase, str]
) -> ModelArtifacts:
    """Return `artifacts` with `codes_by_phrase` in the user's list, replacing earlier entries."""
    if not codes_by_phrase:
        return artifacts
    indices = {code: index for index, code in enumerate(artifacts.codes)}
    entries = [
        entry
        for entry in _decode_entries(artifacts)
        if entry.weight != _STORED_USER_WEIGHT or entry.phrase not in codes_by_phrase
    ]
    entries += [
        LexiconEntry(phrase, indices[code], Source.LIST, USER_WEIGHT)
        for phrase, code in codes_by_phrase.items()
        if code in indices
    ]
    old = artifacts.scorer
    # The rule tables refer to terms by id, so the ids must stay. An alias follows its term.
    stems_by_term = {term: stem for stem, term in reversed(old.vocabulary.terms.items())}
    stems = [stems_by_term[term] for term in sorted(stems_by_term)]
    scorer = compile_scorer(
        entries, normalizer, old.scoring, old.head, old.vocabulary.embedded, first_stems=stems
    )
    # The model's own cues stay too, since they may include the user's. No new term starts one.
    new_term_count = len(scorer.cues.term_offsets) - len(old.cues.term_offsets)
    term_offsets = as_readonly_array(np.pad(old.cues.term_offsets, (0, new_term_count), "edge"))
    cues = old.cues._replace(term_offsets=term_offsets)
    return replace(artifacts, scorer=replace(scorer, cues=cues))


def _decode_entries(artifacts: ModelArtifacts) -> Iterator[LexiconEntry]:
    """Yield entries that compile to the lexicon of `artifacts`: one for each source of a link."""
    lexicon = artifacts.scorer.lexicon
    links = decode_lexicon_entries(lexicon, artifacts.scorer.vocabulary.terms)
    sources_by_bits = [
        [source for source in Source if bits >> source & 1 and source != Source.REWRITE]
        for bits in range(1 << len(Source))
    ]
    for (phrase, code, bits), weight in zip(links, lexicon.link_weights.tolist(), strict=True):
        for source in sources_by_bits[bits]:
            yield LexiconEntry(phrase, code, source, weight, bool(bits >> Source.REWRITE & 1))

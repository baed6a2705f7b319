"""List the phrases that a model's `PhraseIndex` holds."""

import re
from collections.abc import Iterable, Iterator

from icdserve.building.lexicon_entries import load_listed_synonyms
from icdserve.building.name_variants import generate_name_variants
from icdserve.code_set import CodeSet, Synonym
from icdserve.linking.phrase_index import PhraseIndex, build_phrase_index
from icdserve.linking.span_encoder import SpanEncoder
from icdserve.matching.lexicon import Source

_OPTIONAL_WORDS = re.compile(r"\([^()]*\)")
_CANDIDATE_LIST = "candidates"
"""Its own source tells the mention forest that such a phrase counts only in some contexts."""
_MAX_DEPARTURE = 1.0

type IndexPhrase = tuple[str, str, Source]
"""A text, its billable code and its source."""


def list_index_phrases(
    codes: CodeSet, language: str, given: Iterable[tuple[Synonym, Source]] = ()
) -> list[IndexPhrase]:
    """Return the phrases of `given`, the project's synonyms and the table.

    A text that several codes have goes to the first in that order, and among the table's to the
    code whose name it departs least from.
    """
    names = sorted(generate_name_variants(codes, language), key=lambda name: name.distance)
    synonyms = [
        *given,
        *((synonym, Source.LIST) for synonym in load_listed_synonyms(codes, language)),
        *((each, Source.MINED) for each in load_listed_synonyms(codes, language, _CANDIDATE_LIST)),
        *((name.synonym, name.source) for name in names if name.distance <= _MAX_DEPARTURE),
    ]
    phrases: dict[str, IndexPhrase] = {}
    for synonym, source in synonyms:
        # An interim title does not tell its code from its siblings; a guideline does.
        if not synonym.context and not codes.by_code[synonym.code].provisional:
            for text in expand_optional_words(synonym.text):
                phrases.setdefault(text, (text, synonym.code, source))
    return list(phrases.values())


def add_labelled_phrases(
    phrases: list[IndexPhrase], labelled: Iterable[tuple[str, str]], codes: CodeSet
) -> list[IndexPhrase]:
    """Return `phrases` and each (text, code) of `labelled` that is new and that `codes` has."""
    known = {(text, code) for text, code, _ in phrases}
    return phrases + [
        (text, code, Source.SPAN)
        for text, code in labelled
        if (text, code) not in known
        and (entry := codes.by_code.get(code))
        and entry.billable
        and not entry.provisional
    ]


def index_phrases(
    phrases: list[IndexPhrase], model_codes: list[str], encoder: SpanEncoder | None
) -> PhraseIndex | None:
    """Return the index of `phrases` for a model with `model_codes`; None if there are none."""
    rows = {code: row for row, code in enumerate(model_codes)}
    indexed = [(text, rows[code], source) for text, code, source in phrases if code in rows]
    return build_phrase_index(indexed, encoder) if indexed else None


def expand_optional_words(text: str) -> Iterator[str]:
    """Yield `text` in lower case without its bracketed words, and then with them."""
    for variant in (_OPTIONAL_WORDS.sub("", text), text.replace("(", "").replace(")", "")):
        if words := variant.lower().replace(",", " ").split():
            yield " ".join(words)

"""Build a table-built model's lexicon entries, with weights that rank codes which share words."""

import re
from collections.abc import Iterable, Iterator

from icdserve.building.name_variants import generate_name_variants, has_medical_word
from icdserve.building.rule_tables import (
    MIN_FULL_TABLE_SIZE,
    SYSTEMS_BY_LANGUAGE,
    find_nearest_code,
    load_word_classes,
)
from icdserve.code_set import CodeSet, Synonym
from icdserve.context.flags import FLAG_NAMES
from icdserve.matching.lexicon import LexiconEntry, Source
from icdserve.matching.phrases import OPTIONAL, REQUIRED, Phrase, PhraseNormalizer
from icdserve.matching.resources import load_synonyms, load_system_list, load_word_list
from icdserve.rules.code_ranges import contains_code, parse_ranges
from icdserve.rules.mention_filter import BARE_WORD
from icdserve.rules.mention_score import NEAR_MISS, USER_WEIGHT
from icdserve.rules.word_classes import VAGUE

_EXACT_NAME_WEIGHT = 3.2
_WEIGHTS = {Source.LIST: 3.1, Source.NAME: 2.9, Source.TERM: 2.8, Source.INDEX: 2.5}
_DISTANCE_PENALTY = 0.25
_REWRITE_PENALTY = 0.15
_MANIFESTATION_PENALTY = 0.6
_CODE_LENGTH_PENALTY = 0.004
"""For each character of a Chinese code: of two names that fit, the main code's is the usual."""
_MAX_CODES_PER_PHRASE = 3
# As optional words, these would count for the phrase where the note affirms them.
_EXCEPTION = re.compile(
    r"[(（](without |except |excluding |other than |sin |除外|不伴)[^()（）]*[)）]"
)


def build_lexicon_entries(
    codes: CodeSet,
    normalizer: PhraseNormalizer,
    index: dict[str, int],
    user_synonyms: Iterable[tuple[Synonym, Source]],
) -> Iterator[LexiconEntry]:
    """Yield the entries of `codes`, whose rows are in `index`.

    `user_synonyms` come from an official index, or from a list that outranks all other sources.
    """
    kinds = dict(load_system_list(codes.system, "kinds"))
    external, scale, tabulated = (
        parse_ranges(kinds.get(kind, ())) for kind in ("external", "scale", "tabulated")
    )
    is_vague = _VaguePhraseFilter(normalizer)
    is_short_list = len(index) < MIN_FULL_TABLE_SIZE  # Each of its names was selected on purpose.
    by_phrase: dict[Phrase, dict[int, LexiconEntry]] = {}
    known_stems: set[str] = set()

    def add(synonym: Synonym, source: Source, weight: float, is_partial: bool = False) -> None:
        if (row := index.get(synonym.code)) is None:
            return
        listed = source == Source.LIST
        if 0 < weight < USER_WEIGHT and normalizer.language == "zh":
            weight -= _CODE_LENGTH_PENALTY * len(synonym.code)
        if weight < USER_WEIGHT and contains_code(external, synonym.code):
            weight = NEAR_MISS if listed else NEAR_MISS - 0.5
        elif not listed and contains_code(scale, synonym.code):
            weight = NEAR_MISS - 0.5
        elif weight > 0 and codes.by_code[synonym.code].manifestation:
            weight -= _MANIFESTATION_PENALTY
        for rewritten, phrase in _parse_phrases(normalizer, synonym):
            phrase_weight = (
                weight - _REWRITE_PENALTY * rewritten if 0 < weight < BARE_WORD else weight
            )
            if not listed and (is_partial or not is_short_list) and is_vague(phrase, is_partial):
                continue
            # Rearranged words of the table are often ordinary prose: "the catheter was removed".
            if (
                source == Source.INDEX
                and not contains_code(tabulated, synonym.code)
                and all(stem in known_stems for stem, role in phrase.words if role != OPTIONAL)
            ):
                phrase_weight = min(phrase_weight, NEAR_MISS)
            entries = by_phrase.setdefault(phrase, {})
            if row not in entries or entries[row].weight < phrase_weight:
                entries[row] = LexiconEntry(phrase, row, source, phrase_weight, rewritten)

    for synonym, source, distance in generate_name_variants(codes, normalizer.language):
        exact = source == Source.NAME and distance < 0.2 and normalizer.language == "zh"
        weight = _EXACT_NAME_WEIGHT if exact else _WEIGHTS[source]
        add(synonym, source, weight - _DISTANCE_PENALTY * distance, distance >= 1)
    for synonym in load_listed_synonyms(codes, normalizer.language):
        add(synonym, Source.LIST, _WEIGHTS[Source.LIST])
    for name, flag in FLAG_NAMES.items():
        for synonym in load_listed_synonyms(codes, normalizer.language, f"bare/{name}"):
            add(synonym, Source.LIST, BARE_WORD + flag.bit_length() - 1)
    for synonym in load_listed_synonyms(codes, normalizer.language, "candidates"):
        add(synonym, Source.LIST, NEAR_MISS)
    known_stems.update(stem for phrase in by_phrase for stem, _ in phrase.words)
    for synonym, source in user_synonyms:
        if source == Source.LIST:
            add(synonym, source, USER_WEIGHT)
        else:
            ordinary = not has_medical_word(synonym.text, normalizer.language)
            add(synonym, source, _WEIGHTS[source], ordinary)
    for entries in by_phrase.values():
        best, *others = sorted(entries.values(), key=lambda entry: -entry.weight)
        yield best
        # Only a list may give one phrase two codes on purpose; any other tie goes to the first.
        for entry in others[: _MAX_CODES_PER_PHRASE - 1]:
            is_intended = entry.source == Source.LIST and not entry.rewritten
            tied = entry.weight == best.weight and not is_intended
            yield entry._replace(weight=entry.weight - _REWRITE_PENALTY) if tied else entry


def _parse_phrases(normalizer: PhraseNormalizer, synonym: Synonym) -> Iterator[tuple[bool, Phrase]]:
    """Yield each phrase of `synonym`, preceded by whether a rewrite rule produced it."""
    if _EXCEPTION.search(synonym.text):
        synonym = Synonym(synonym.code, _EXCEPTION.sub(" ", synonym.text), synonym.context)
    for rank, phrase in enumerate(normalizer.parse_phrases(synonym)):
        required = {stem for stem, role in phrase.words if role != OPTIONAL}
        if not any((stem, OPTIONAL) in phrase.words for stem in required):
            yield rank > 0, phrase
            continue
        # The optional 腺 of 乳腺纤维(腺)瘤 would take the token that the required one needs.
        without = tuple(
            word for word in phrase.words if word[1] != OPTIONAL or word[0] not in required
        )
        both = tuple((s, REQUIRED if s in required else role) for s, role in phrase.words)
        yield from ((rank > 0, phrase._replace(words=words)) for words in (without, both))


def load_listed_synonyms(
    codes: CodeSet, language: str, name: str = "synonyms"
) -> Iterator[Synonym]:
    """Yield the synonyms of list `name` under the codes of `codes`; Chinese ones match by name."""
    if codes.system not in SYSTEMS_BY_LANGUAGE.get(language, ()):
        return
    older = {
        new: old for old, news in load_system_list(codes.system, "equivalents") for new in news
    }
    by_name = {entry.name: entry.code for entry in reversed(codes.entries) if entry.billable}
    for code_name, synonym in load_synonyms(language, name):
        code = find_nearest_code(codes, older.get(synonym.code, "") if older else synonym.code)
        if code_name and (not code or codes.by_code[code].name != code_name):
            code = by_name.get(code_name) or (
                code if _has_similar_name(codes, code, code_name) else None
            )
        if code:
            yield Synonym(code, synonym.text, synonym.context)


def _has_similar_name(codes: CodeSet, code: str | None, name: str) -> bool:
    """Return whether the name of `code` shares most of its characters with `name`."""
    table_characters = set(codes.by_code[code].name) if code else set()
    return 2 * len(table_characters & set(name)) > min(len(table_characters), len(set(name))) > 0


class _VaguePhraseFilter:
    """Detects phrases that identify no finding alone, such as "other specified disorder"."""

    def __init__(self, normalizer: PhraseNormalizer) -> None:
        self._words = {stem for stem, kind in load_word_classes(normalizer).items() if kind & VAGUE}
        listed = [
            t
            for kind, texts in load_word_list(normalizer.language, "words")
            if kind == "vague"
            for t in texts
        ]
        self._phrases = {tuple(normalizer.stem_text(text)) for text in listed}

    def __call__(self, phrase: Phrase, is_partial: bool) -> bool:
        """Return whether `phrase` is vague; one word always is if `is_partial`, part of a name."""
        stems = tuple(stem for stem, role in phrase.words if role != OPTIONAL)
        one_word = len(stems) <= (1 if stems[0].isascii() else 2)
        too_short = one_word and (is_partial or (stems[0].isascii() and len(stems[0]) <= 2))
        return too_short or stems in self._phrases or self._words.issuperset(stems)

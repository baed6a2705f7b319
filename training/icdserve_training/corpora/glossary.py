"""Translate index phrases word by word, with a glossary learned from bilingual code names.

That suffices because the matcher ignores word order and endings, and eponyms need no translation.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from heapq import nlargest
from operator import itemgetter

from icdserve.code_set import Synonym
from icdserve.matching.phrases import STOP_WORDS
from icdserve.text.tokenizer import normalize_text

_WORD = re.compile(r"[^\W\d_]+")
_MIN_SCORE = 0.45
_CANDIDATE_COUNT = 4
# How English spells a Greek or Latin word, and how Spanish does.
_SPELLING = (
    *(("ph", "f"), ("th", "t"), ("rrh", "rr"), ("rh", "r"), ("ch(?=[aorlu])", "c"), ("ch", "qu")),
    *((r"([cdfglmnpst])\1", r"\1"), ("^s(?=[cpt])", "es"), ("tion$", "cion")),
    *(
        ("ity$", "idad"),
        ("y$", "ia"),
        ("y", "i"),
        ("ic$", "ico"),
        ("ism$", "ismo"),
        ("ous$", "oso"),
    ),
)


def translate_synonyms(
    synonyms: Iterable[Synonym], pairs: Iterable[tuple[str, str]]
) -> Iterator[Synonym]:
    """Yield the English `synonyms` in Spanish, given `pairs` of an English and a Spanish name."""
    glossary = _learn_glossary(pairs) | dict.fromkeys(STOP_WORDS["en"].split(), "")

    def translate_word(match: re.Match[str]) -> str:
        if match[0].isupper():
            return match[0]
        english = normalize_text(match[0])
        if english not in glossary:
            glossary[english] = _respell_in_spanish(english)
        return glossary[english]

    return (
        Synonym(each.code, _WORD.sub(translate_word, each.text.replace("'s", "")))
        for each in synonyms
    )


def _respell_in_spanish(english: str) -> str:
    for pattern, spanish in _SPELLING:
        english = re.sub(pattern, spanish, english)
    return english


def _learn_glossary(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Map each English word to a Spanish one, by co-occurrence and spelling similarity."""
    stop_words = set(STOP_WORDS["es"].split())
    cooccurrences: dict[str, Counter[str]] = defaultdict(Counter)
    english_counts: Counter[str] = Counter()
    spanish_counts: Counter[str] = Counter()
    for pair in pairs:
        english, spanish = (
            dict.fromkeys(map(normalize_text, _WORD.findall(name))) for name in pair
        )
        content = [each for each in spanish if each not in stop_words]
        english_counts.update(list(english))
        spanish_counts.update(content)
        for each in english:
            cooccurrences[each].update(content)

    glossary = {}
    for source, counts in cooccurrences.items():
        dice = {w: 2 * n / (english_counts[source] + spanish_counts[w]) for w, n in counts.items()}
        similarity = SequenceMatcher(b=_respell_in_spanish(source))
        best = _MIN_SCORE
        for target, score in nlargest(_CANDIDATE_COUNT, dice.items(), itemgetter(1)):
            similarity.set_seq1(target)
            if (score := score + similarity.ratio() ** 2) > best:
                best, glossary[source] = score, target
    return glossary

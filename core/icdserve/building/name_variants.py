"""Generate phrases from a code table's names and inclusion terms.

A name has words that notes omit: "unspecified", "without complications", "other", "A or B". Each
way of omitting them is a variant with a distance from the name, so that of two codes with the same
words the nearer one is chosen.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from icdserve.code_set import HAN, CodeSet, Entry, Synonym
from icdserve.matching.lexicon import Source

_NEVER = "(?!)"
_MAX_VARIANTS = 8
_PLURAL = re.compile(r"(?<=[a-z])\((s|e|es|ies|a|as|os)\)")
_BRACKETED = re.compile(r"\([^()]*\)|\[[^]]*]")
_WORD = re.compile(r"\w+")


class NameVariant(NamedTuple):
    synonym: Synonym
    source: Source
    distance: float
    """0 for a billable code's name as it stands; about 1 for each omitted qualifier."""


@dataclass(frozen=True)
class _NamePatterns:
    """Regular expressions for the parts of a language's names."""

    encounter: str = _NEVER
    unspecified: str = _NEVER
    """States only that no detail is given."""
    absent: str = _NEVER
    """Says what the patient does not have."""
    other: str = _NEVER
    assumed: str = _NEVER
    """Words that hold unless the note says otherwise, and become optional."""
    medical: str = ""
    """The endings of words that can only be diseases."""
    either: str = _NEVER
    """Two alternatives, as its two groups."""


_UNSPECIFIED_NOUNS = (
    "sites?|parts?|type|side|trimester|organism|severity|stage|degree|ligament|behavior|nature"
    "|cause|origin|etiology|duration|level|region|laterality|form|body region|agent|location"
    "|occlusion or stenosis|childhood|quadrant"
)
_PATTERNS_BY_LANGUAGE = {
    "en": _NamePatterns(
        encounter=r", initial encounter( for( closed)? fracture)?$",
        unspecified=r"\b(other (and|or) unspecified|unspecified whether [^,]*|(and|or) unspecified"
        rf"|not applicable or unspecified|unspecified or|unspecified ({_UNSPECIFIED_NOUNS})"
        rf"|({_UNSPECIFIED_NOUNS}|organ involvement) (unspecified|not specified)"
        r"|unspecified as to [^,]*|(?<=, )unspecified (eye|ear|eyelid|arm|leg)$"
        r"|unspecified|NOS|NEC|not (elsewhere|otherwise) (classified|specified)|uncomplicated)\b",
        absent=r"\b(without|(?<=, )not|not (?=specified|stated|due|having|intractable|involving"
        r"|associated|resulting))\b((?! with(out)? | in remission)[^,()])*",
        other=r"\bother( specified)?( (parts?|forms?|types?|sites?) of)?\b",
        assumed=r"\b(unilateral|current injury|current(?= pathological)|primary(?= osteoarthr)"
        r"|displaced|female(?= breast)|native|single episode|mellitus|region|level|essential"
        r"(?= hypert)|acute(?= embolism)|age-related(?= osteop| nucl| cata)|idiopathic(?= gout)"
        r"|accidental|chronic(?= ulcer of)|non-pressure|(?<=right )side|(?<=left )side"
        r"|(?<=[a-z] )joint(?=\W*$)|(?<=metatarsal )bone|(?<=metacarpal )bone"
        r"|(?<=carcinoma of )skin of|including \w+$|and external auricular canal"
        r"|((?<=bone, right )|(?<=bone, left ))(foot|hand)"
        r"|((?<=, right )|(?<=, left ))(eye|ear|arm|leg)|encounter for(?= screening))\b",
        medical=r"(itis|[oay]sis|oma|ia|ism|pathy|rrhea|cele|trophy)\b",
        either=r"\b([\w-]+) (?:and/or|or|and) ([\w-]+)\b",
    ),
    "es": _NamePatterns(
        encounter=r", contacto inicial( por fractura cerrada)?$",
        unspecified=r"\b(otr[oa]s y (l[oa]s )?no especificad[oa]s|y (l[oa]s )?no especificad[oa]s"
        r"|((de |en )?(tipo|localización|parte|lado|microorganismo|organismo|trimestre|estadio"
        r"|causa|origen|región|zona|grado) )?no especificad[oa]s?|NEOM|sin especificar"
        r"|no clasificad[oa]s? bajo otro concepto|no complicad[oa])\b",
        absent=r"\b(sin|(?<=, )no)\b((?! (con|sin) )[^,()])*",
        other=r"\botr[oa]s?( (tipos?|formas?|partes?)( especificad[oa]s?)? de)?\b"
        r"|\bespecificad[oa]s?\b",
        assumed=r"\b(unilateral|mellitus|región|nativa|episodio único|femenina|desplazada"
        r"|lesión actual|accidental|lado|esencial)\b",
        either=r"\b(\w+) (?:y/o|o|u|y|e) (\w+)\b",
    ),
    "zh": _NamePatterns(
        unspecified=r"[，,]?(其他和)?未特指(部位)?的?|[，,]?不可归类在他处者|[，,]?NOS",
        absent=r"[，,]?(不伴|未提及)[^，,]*",
        other=r"[，,]?其他(特指)?的?",
        assumed=r"(?<=..)(?<![急慢恶良阴阳男女])性(?=..)|(?<=....)症$|(?<=伴)有",
    ),
}


def generate_table_synonyms(codes: CodeSet, language: str) -> Iterator[tuple[Synonym, Source]]:
    """Yield the variants of `generate_name_variants` without their distances."""
    return ((each.synonym, each.source) for each in generate_name_variants(codes, language))


def generate_name_variants(codes: CodeSet, language: str) -> Iterator[NameVariant]:
    """Yield the variants of each name and inclusion term of `codes`."""
    patterns = _PATTERNS_BY_LANGUAGE.get(language, _NamePatterns())
    # A provisional code is reached through the code that it succeeds, not by its interim title.
    codes = replace(codes, entries=[entry for entry in codes.entries if not entry.provisional])
    for entry in codes.entries:
        # A letter says which encounter it is, which the rules read from the note.
        if entry.extension.isalpha() and (entry.extension != "A" or _has_stem(codes, entry)):
            continue
        specific = entry.billable or all(child.extension for child in codes.children(entry.code))
        names = [(entry.name, Source.NAME), *((term, Source.TERM) for term in entry.terms)]
        for name, source in names:
            code = codes.default_billable(entry.code, name if source == Source.TERM else "")
            if code is None:
                continue
            term = source == Source.TERM
            one_word = term and len(_WORD.findall(_BRACKETED.sub("", name))) == 1
            if one_word and not has_medical_word(name, language):
                continue
            variants = _generate_variants(
                _compile_pattern(patterns.encounter).sub("", name), patterns, specific and not term
            )
            for text, distance in variants.items():
                yield NameVariant(Synonym(code, text), source, distance + (0 if specific else 0.5))


def has_medical_word(term: str, language: str) -> bool:
    """Return whether `term` has a disease suffix; one-word terms such as "Axis" lack one."""
    medical = _compile_pattern(_PATTERNS_BY_LANGUAGE.get(language, _NamePatterns()).medical)
    return medical.search(_BRACKETED.sub("", term)) is not None


def _has_stem(codes: CodeSet, entry: Entry) -> bool:
    return entry.parent == entry.code[:-1].rstrip("X").rstrip(".")


@cache
def _compile_pattern(expression: str) -> re.Pattern[str]:
    return re.compile(expression, re.IGNORECASE)


def _generate_variants(name: str, patterns: _NamePatterns, own_name: bool) -> dict[str, float]:
    """Map each variant of `name` to its distance. An `own_name` is also split at "or"."""
    whole = _PLURAL.sub("", name)
    name, unspecified = _compile_pattern(patterns.unspecified).subn("", whole)
    variants = {
        text: 0.1 * bool(unspecified) + more for text, more in _generate_bracket_variants(name)
    }

    def add(text: str, distance: float) -> None:
        if len(variants) < _MAX_VARIANTS and _WORD.search(text):
            variants.setdefault(text, distance)

    for text, distance in list(variants.items()):
        absences = list(_compile_pattern(patterns.absent).finditer(text))
        if absences:
            add(
                _compile_pattern(patterns.absent).sub("", text),
                distance + 0.2 + 0.05 * len(absences),
            )
        if len(absences) > 1:
            head, tail = text[: absences[0].end()], text[absences[0].end() :]
            add(head + _compile_pattern(patterns.absent).sub("", tail), distance + 0.2)
    if own_name:
        for text, distance in list(variants.items()):
            if _compile_pattern(patterns.other).search(text):
                add(_compile_pattern(patterns.other).sub("", text), distance + 1)
        for text, distance in list(variants.items()):
            if not _compile_pattern(patterns.absent).search(text) and not _compile_pattern(
                patterns.other
            ).search(text):
                for each in _generate_alternatives(text, patterns):
                    add(each, distance + 1.2)
    if unspecified and name in variants:
        # A problem list quotes the name as it stands, so these words may be there after all.
        variants[_compile_pattern(patterns.unspecified).sub(r"(\g<0>)", whole)] = variants.pop(name)
    marked = {}
    for text, distance in variants.items():
        optional, count = _compile_pattern(patterns.assumed).subn(r"(\g<0>)", text)
        marked[optional] = distance + 0.15 * count
    return marked


def _generate_bracket_variants(name: str) -> Iterator[tuple[str, float]]:
    """Yield variants with distances; a Chinese name's final brackets hold a grade or an alias."""
    ending = re.fullmatch(r"(.+?)([(（\[])([^(（\[]+)[)）\]]", name) if HAN.search(name) else None
    if ending is None:
        yield name, 0.0
        return
    head, bracket, inside = ending.groups()
    yield head + inside, 0.0
    yield head, 0.05 if bracket == "[" else 1.0
    if bracket == "[" and len(inside) >= 3 and (inside[-1] == head[-1] or inside[-1] in "病征症"):
        yield inside, 0.5


def _generate_alternatives(text: str, patterns: _NamePatterns) -> Iterator[str]:
    """Yield `text` with each alternative of "ankle and foot" alone, if enough words remain."""
    found = list(_compile_pattern(patterns.either).finditer(text))
    if 0 < len(found) <= 2 and len(_WORD.findall(text)) > 3:
        for choice in range(2 ** len(found)):
            each = text
            for index, match in reversed(list(enumerate(found))):
                each = (
                    each[: match.start()] + match[1 + (choice >> index & 1)] + each[match.end() :]
                )
            yield each

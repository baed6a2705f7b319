"""Find the codes for which a corpus's coders consistently use another code."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from icdserve.rules.code_attributes import CodeAttributes, strip_seventh_character

_MIN_NOTES = 3
_MIN_FRACTION = 0.75


def learn_replacements(
    notes: Iterable[tuple[Collection[CodeAttributes], Collection[str]]], previous: dict[str, str]
) -> dict[str, str]:
    """Return the label that stands in place of each code, given each note's (coded, labels).

    Pairs of `previous` stay unless the notes contradict them.
    """
    coded_counts, labelled_counts = Counter[str](), Counter[str]()
    substitutes: dict[str, Counter[str]] = defaultdict(Counter)
    for coded, labels in notes:
        missed = sorted(set(labels) - {attributes.code for attributes in coded})
        for attributes in coded:
            code = attributes.code
            coded_counts[code] += 1
            if code in labels:
                labelled_counts[code] += 1
            else:
                substitutes[code].update(
                    label for label in missed if _may_replace(label, attributes)
                )
    replacements = {
        code: label
        for code, label in previous.items()
        if substitutes[code][label] >= labelled_counts[code]
    }
    for code, counts in substitutes.items():
        for label, count in counts.most_common(1):
            if count >= max(_MIN_NOTES, _MIN_FRACTION * coded_counts[code]):
                replacements[code] = label
    return replacements


def _may_replace(label: str, attributes: CodeAttributes) -> bool:
    """Return whether `label` is of the code's chapter, and differs in more than side or visit."""
    variants = strip_seventh_character(attributes.code), *attributes.lateral_variants
    return label[0] == attributes.code[0] and strip_seventh_character(label) not in variants

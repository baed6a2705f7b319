"""Find the elements that a page's style sheets hide or strike through.

Each compound selector (`p.old` in `div > p.old`) is one bit. An element's state is the set of bits
that may match next, so matching never backtracks and its cost does not depend on the depth.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from icdserve.errors import InputError, LimitError

MAX_SELECTORS = 500
MAX_STYLE_CHARACTERS = 2**20
_MAX_SELECTOR_CHARACTERS = 1_000
_MAX_COMPARISONS = 1_000_000
HIDING_DECLARATION = re.compile(
    r"line-through|display\s{0,9}:\s{0,9}none|visibility\s{0,9}:\s{0,9}hidden"
)
_SIMPLE = r"""[.#]?[\w-]++|\*|\[[\w-]++(?:=(?:"[^"]*"|'[^']*'|[\w-]++))?\]|:checked|:first-child"""
_SELECTOR_PART = re.compile(
    rf"(?P<simple>{_SIMPLE})|:not\((?P<negated>{_SIMPLE})\)|(?P<combinator>\s*+[>+~]\s*+|\s++)"
    r"|(?P<unsupported>.)"
)
# These apply during interaction or to generated content, and never to the saved text.
_TRANSIENT = re.compile(r"::|:(?:hover|focus|active|visited|before|after|empty)\b")


class _Compound(NamedTuple):
    required: set[str]
    forbidden: set[str]


@dataclass(slots=True)
class MatchState:
    """The compound selectors that may match below an element, as bit sets."""

    descendants: int = 0
    children: int = 0
    next_child: int = 0
    later_children: int = 0
    has_child: bool = False


class StyleSheet:
    """The selectors in `sheets` whose rules hide or strike through text."""

    def __init__(self, sheets: Iterable[str]) -> None:
        self._by_feature: defaultdict[str, list[tuple[int, _Compound]]] = defaultdict(list)
        self._by_combinator = dict.fromkeys(" >+~", 0)
        self._first = self._last = self._compound_count = self._comparison_count = 0
        text = "\n".join(sheets)
        if len(text) > MAX_STYLE_CHARACTERS:
            raise LimitError(f"The HTML has over {MAX_STYLE_CHARACTERS:,} characters of CSS.")
        for selector, is_strike in dict.fromkeys(_find_hiding_selectors(text)):
            if steps := _parse_selector(selector):
                self._add_selector(steps)
            elif is_strike:
                raise InputError(
                    "A style rule strikes text through by a selector that is not supported. "
                    "Mark struck text with <s>, a class or an inline style."
                )

    def match(
        self, tag: str, attributes: Mapping[str, str], parent: MatchState
    ) -> tuple[bool, MatchState]:
        """Match the next child of `parent`; return whether it is hidden, and its own state."""
        if not self._first:
            return False, parent
        features = {"*", tag, f"#{attributes.get('id', '').lower()}"}
        features.update(f".{name}" for name in attributes.get("class", "")[:1000].lower().split())
        for name, value in attributes.items():
            features.update((f"[{name}]", f"[{name}={value[:100].lower()}]"))
        if "checked" in attributes:
            features.add(":checked")
        if not parent.has_child:
            features.add(":first-child")
        candidates = self._first | parent.descendants | parent.children
        candidates |= parent.next_child | parent.later_children
        matched = 0
        for feature in features:
            for bit, compound in self._by_feature.get(feature, ()):
                self._comparison_count += 1
                if compound.required <= features and compound.forbidden.isdisjoint(features):
                    matched |= bit & candidates
        if self._comparison_count > _MAX_COMPARISONS:
            raise LimitError("The HTML has too many style rules that hide text for its size.")
        following = matched << 1
        parent.has_child = True
        parent.next_child = following & self._by_combinator["+"]
        parent.later_children |= following & self._by_combinator["~"]
        descendants = parent.descendants | following & self._by_combinator[" "]
        state = MatchState(descendants, following & self._by_combinator[">"])
        return bool(matched & self._last), state

    def _add_selector(self, steps: list[tuple[str, _Compound]]) -> None:
        self._first |= 1 << self._compound_count
        for combinator, compound in steps:
            bit = 1 << self._compound_count
            self._compound_count += 1
            if combinator:
                self._by_combinator[combinator] |= bit
            # Index by a class, id or attribute if there is one: fewer elements have it.
            key = min(compound.required, key=lambda each: (each[0] not in ".#[", each), default="*")
            self._by_feature[key].append((bit, compound))
        self._last |= 1 << self._compound_count - 1
        if self._compound_count > MAX_SELECTORS:
            raise LimitError(f"The HTML has over {MAX_SELECTORS} selectors that hide text.")


def _parse_selector(selector: str) -> list[tuple[str, _Compound]]:
    """Return each compound with the combinator before it, or [] if one is not supported."""
    if len(selector) > _MAX_SELECTOR_CHARACTERS:
        return []
    steps = [("", _Compound(set(), set()))]
    for part in _SELECTOR_PART.finditer(selector):
        if part["unsupported"]:
            return []
        if part["combinator"]:
            steps.append((part["combinator"].strip() or " ", _Compound(set(), set())))
        else:
            compound = steps[-1][1]
            features = compound.required if part["simple"] else compound.forbidden
            features.add(re.sub("[\"']", "", part["simple"] or part["negated"]))
    return steps if all(any(compound) for _, compound in steps) else []


def _find_hiding_selectors(sheet: str) -> Iterator[tuple[str, bool]]:
    """Yield each selector that hides text, and whether it does so by striking it through."""
    sheet = re.sub(r"/\*.*?(?:\*/|\Z)|<!--|-->", "", sheet.lower(), flags=re.DOTALL)
    depth = 0
    previous_text = ""
    for text, brace in re.findall(r"([^{}]*+)([{}]|\Z)", sheet):
        is_strike = "line-through" in text
        # Text that `@media print` hides is still on the screen; a strike applies in any medium.
        if brace == "}" and (is_strike or (depth == 1 and HIDING_DECLARATION.search(text))):
            for selector in previous_text.rpartition(";")[2].split(","):
                if selector.strip() and not _TRANSIENT.search(selector):
                    yield " ".join(selector.split()), is_strike
        depth = depth + 1 if brace == "{" else max(depth - 1, 0)
        previous_text = text

"""Extract the visible text of an HTML note, with its form values and without struck text.

No DOM is built: the standard's recovery of misnested tags clones elements, which takes memory
quadratic in the input's size. A stack of open elements handles each tag in amortized constant time.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from icdserve.errors import LimitError
from icdserve.formats.markup.boxes import format_box, get_box_glyphs
from icdserve.formats.markup.css import HIDING_DECLARATION, MatchState, StyleSheet
from icdserve.formats.markup.html_tokens import Tag, tokenize_html
from icdserve.formats.markup.layout import BLOCK_BREAK, TextBuilder, collapse_whitespace

MAX_DEPTH = 2_000


def _split_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_INVISIBLE = _split_names("script style title template noscript svg datalist xml s strike del")
_VOID = _split_names("area base br col embed hr img input link meta param source track wbr")
_BLOCKS = _split_names(
    "address article aside blockquote caption center dd details div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol p pre section summary ul"
)
_CELLS = _split_names("td th")
_ROW_GROUPS = _split_names("thead tbody tfoot")
_TABLE_PARTS = _CELLS | _ROW_GROUPS | {"table", "tr"}
_FORMATTING = _split_names("a b big code em font i nobr s small strike strong tt u")
_FRAGMENT_TAGS = _INVISIBLE | _VOID | _BLOCKS | _TABLE_PARTS | _FORMATTING
_FRAGMENT_TAGS |= _split_names("html body span label select option textarea sub sup ins")
_NON_TEXT_INPUTS = _split_names("hidden password button submit reset image file color range")
_FONT_FAMILY = re.compile(r"font-family\s{0,9}:([^;,]{0,40})")


@dataclass(slots=True)
class _Element:
    tag: Tag
    depth: int
    state: MatchState
    is_preformatted: bool
    box_glyphs: dict[int, str] = field(default_factory=dict)
    hides: bool = False
    is_open: bool = True
    block_depth: int = 0
    """The depth of the nearest block or table part, counting the element itself."""
    table_depth: int = 0
    """The depth of the nearest table part; end tags do not close anything outside it."""


def extract_html_text(markup: str, is_fragment: bool = False) -> str:
    """Return the text of `markup`.

    If `is_fragment`, it is plain text with some tags in it: its line breaks and any other words
    in angle brackets are kept.
    """
    tokens = list(tokenize_html(markup, _FRAGMENT_TAGS if is_fragment else None))
    sheets = (each.raw_text for each in tokens if isinstance(each, Tag) and each.name == "style")
    extractor = _Extractor(StyleSheet(sheets), is_fragment)
    for token in tokens:
        if isinstance(token, str):
            extractor.add_text(token)
        elif token.is_end and token.name != "br":
            extractor.close_tag(token.name)
        else:
            extractor.open_tag(token)
    return extractor.finish()


class _Extractor:
    def __init__(self, styles: StyleSheet, is_preformatted: bool) -> None:
        self._styles = styles
        self._text = TextBuilder()
        self._stack = [_Element(Tag("", {}), 0, MatchState(), is_preformatted)]
        self._open_by_name: defaultdict[str, list[_Element]] = defaultdict(list)
        self._hiding_count = 0
        self._unclosed_strikes: Counter[str] = Counter()
        """Hiding formatting tags that outlived their block. They apply until their end tag."""
        self._options: list[tuple[bool, list[str]]] = []
        """Whether each option of the open `select` is selected, and its text."""

    def add_text(self, text: str) -> None:
        element = self._stack[-1]
        if not element.is_preformatted:
            text = collapse_whitespace(text)
        if not self._open_by_name["select"]:
            self._write(text.translate(element.box_glyphs) if element.box_glyphs else text)
        elif self._options and self._open_by_name["option"]:
            self._options[-1][1].append(text)

    def open_tag(self, tag: Tag) -> None:
        name = tag.name
        self._close_implied(name)
        element = self._create_element(tag)
        if element.depth > MAX_DEPTH:
            raise LimitError(f"The HTML is nested deeper than the limit of {MAX_DEPTH:,}.")
        self._stack.append(element)
        self._open_by_name[name].append(element)
        self._hiding_count += element.hides
        if name in _BLOCKS:
            self._write(BLOCK_BREAK)
        elif name == "table":
            self._text.start_table()
        elif name in _CELLS:
            self._text.start_cell()
        elif name == "option":
            self._options.append(("selected" in tag.attributes, []))
        self._write(_describe_control(tag))
        if name in _VOID or (tag.is_self_closing and name not in _FORMATTING):
            self._pop_to(element.depth)

    def close_tag(self, name: str) -> None:
        element = self._find_open(name)
        if element is None:
            if self._unclosed_strikes[name]:
                self._unclosed_strikes -= {name: 1}
            elif name == "p":
                self._write(BLOCK_BREAK)
        elif element.block_depth == element.depth or element.depth > self._stack[-1].block_depth:
            self._pop_to(element.depth + 1)
            self._close(element)
            self._stack.pop()
        else:
            self._close(element)  # In "<b><p>No</b> fever", the paragraph stays open.

    def finish(self) -> str:
        self._pop_to(1)
        return self._text.build()

    def _write(self, text: str) -> None:
        if text and not (self._hiding_count or self._unclosed_strikes):
            self._text.write(text)

    def _create_element(self, tag: Tag) -> _Element:
        parent, depth, attributes = self._stack[-1], len(self._stack), tag.attributes
        is_styled_out, state = self._styles.match(tag.name, attributes, parent.state)
        element = _Element(tag, depth, state, parent.is_preformatted or tag.name == "pre")
        element.hides = is_styled_out or tag.name in _INVISIBLE or "hidden" in attributes
        font = attributes.get("face")
        if style := attributes.get("style", "").lower():
            element.hides |= HIDING_DECLARATION.search(style) is not None
            element.is_preformatted |= re.search("white-space: ?pre", style) is not None
            font = match[1] if (match := _FONT_FAMILY.search(style)) else font
        element.box_glyphs = get_box_glyphs(font[:40]) if font else parent.box_glyphs
        is_table_part = tag.name in _TABLE_PARTS
        element.table_depth = depth if is_table_part else parent.table_depth
        element.block_depth = depth if is_table_part or tag.name in _BLOCKS else parent.block_depth
        return element

    def _find_open(self, name: str) -> _Element | None:
        """Return the innermost open element called `name`, within the current table or cell."""
        if not (elements := self._open_by_name.get(name)):
            return None
        tables = self._open_by_name["table"]
        min_depth = self._stack[-1].table_depth
        if name in _TABLE_PARTS:
            min_depth = tables[-1].depth if tables else 0
        return elements[-1] if elements[-1].depth >= min_depth else None

    def _close_implied(self, name: str) -> None:
        """Close the elements whose end tags may be omitted before a start tag called `name`."""
        if name in _BLOCKS or name == "table":
            self._close_innermost("p")
        if name in _TABLE_PARTS and name != "table":
            self._close_innermost("td", "th", "caption")
            if name not in _CELLS:
                self._close_innermost("tr")
            if name in _ROW_GROUPS:
                self._close_innermost(*_ROW_GROUPS)
        elif name == "li":
            self._close_innermost("li", containers=("ul", "ol"))
        elif name in ("dd", "dt"):
            self._close_innermost("dd", "dt", containers=("dl",))
        elif name in ("option", "optgroup"):
            self._close_innermost("option")
        elif name in ("input", "select", "textarea") or name in _BLOCKS:
            self._close_innermost("select")

    def _close_innermost(self, *names: str, containers: tuple[str, ...] = ()) -> None:
        """Close the innermost of `names`, unless one of `containers` is open inside it."""
        elements = filter(None, map(self._find_open, names + containers))
        element = max(elements, key=lambda each: each.depth, default=None)
        if element and element.tag.name in names:
            self._pop_to(element.depth)

    def _pop_to(self, depth: int) -> None:
        """Close the elements at `depth` and deeper."""
        while len(self._stack) > depth:
            element = self._stack[-1]
            if element.is_open:
                self._close(element)
                if element.hides and element.tag.name in _FORMATTING:
                    self._unclosed_strikes[element.tag.name] += 1
            self._stack.pop()

    def _close(self, element: _Element) -> None:
        name, attributes = element.tag.name, element.tag.attributes
        self._open_by_name[name].pop()
        if name in _BLOCKS:
            self._write(BLOCK_BREAK)
        elif name in _CELLS:
            self._unclosed_strikes.clear()
            is_header = name == "th" or self._find_open("thead") is not None
            self._text.end_cell(is_header, attributes.get("colspan"))
        elif name == "tr":
            self._text.end_row()
        elif name == "table":
            self._text.end_table()
        elif name == "select":
            selected = [parts for is_selected, parts in self._options if is_selected]
            if not selected and attributes.keys().isdisjoint(("multiple", "size")):
                selected = [parts for _, parts in self._options[:1]]  # What a browser shows.
            self._write(", ".join("".join(parts).strip() for parts in selected) + " ")
            self._options = []
        element.is_open = False
        self._hiding_count -= element.hides


def _describe_control(tag: Tag) -> str:
    """Return the text that stands for a line break, a form field or an image of a checkbox."""
    attributes = tag.attributes
    if tag.name == "br":
        return "\n"
    if tag.name == "textarea":
        return f"{tag.raw_text} "
    if tag.name == "input":
        input_type = attributes.get("type", "").strip().lower()
        if input_type in ("checkbox", "radio"):
            return format_box("checked" in attributes)
        return "" if input_type in _NON_TEXT_INPUTS else f"{attributes.get('value', '')} "
    if "aria-checked" in attributes:
        return format_box(attributes["aria-checked"].lower() == "true")
    if tag.name == "img":
        description = attributes.get("alt", "")[:40].lower()
        if match := re.fullmatch(
            r"(?:checkbox )?(un|not )?(?:checked|ticked)(?: \w*box)?", description
        ):
            return format_box(not match[1])
    return ""

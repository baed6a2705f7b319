"""Split HTML into text and tags in linear time, with limits on their number."""

import re
from collections.abc import Collection, Iterator
from html import unescape
from itertools import islice
from typing import NamedTuple

from icdserve.errors import LimitError
from icdserve.note import MAX_CHARACTERS

MAX_TAGS = 100_000
MAX_ATTRIBUTES = 500_000
MAX_CHARACTER_REFERENCES = 250_000
_MARKUP = re.compile(
    r"<!--(?:-?>|.*?(?:--!?>|\Z))|<[!?][^>]*+>?"
    r"|<(?P<slash>/?)(?P<name>[a-zA-Z][^\s/>]*+)"
    r"""(?P<attributes>(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?+)*+)>?""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([^\s/=]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""")
_RAW_TEXT_END = {
    tag: re.compile(rf"</{tag}[\s/>]|\Z", re.IGNORECASE)
    for tag in ("script", "style", "textarea", "title")
}


class Tag(NamedTuple):
    """A start tag, or an end tag if `is_end`. `raw_text` is the content of `style` and the like."""

    name: str
    attributes: dict[str, str]
    is_end: bool = False
    is_self_closing: bool = False
    raw_text: str = ""


def tokenize_html(markup: str, only_tags: Collection[str] | None = None) -> Iterator[Tag | str]:
    """Yield the tags and the unescaped text of `markup`, without comments.

    With `only_tags`, anything else in angle brackets is text.
    """
    if markup.count("&") > MAX_CHARACTER_REFERENCES:
        raise LimitError(f"The HTML has over {MAX_CHARACTER_REFERENCES:,} character references.")
    if markup.count("<") + markup.count("=") > 2 * MAX_CHARACTERS:
        raise LimitError(f"The HTML has over {MAX_TAGS:,} tags or {MAX_ATTRIBUTES:,} attributes.")
    offset = tag_count = attribute_count = 0
    while match := _MARKUP.search(markup, offset):
        if (tag_count := tag_count + 1) > MAX_TAGS:
            raise LimitError(f"The HTML has over {MAX_TAGS:,} tags.")
        name = (match["name"] or "").lower()
        is_text = only_tags is not None and name not in only_tags
        if is_text and match[0].find("<", 1) > 0:
            # In "K<normal<br>", the tag starts at the second bracket.
            end = markup.rindex("<", 0, match.end())
        else:
            end = match.end() if is_text else match.start()
        if end > offset:
            yield _unescape_text(markup[offset:end])
        offset = end if is_text else match.end()
        if is_text or not name:
            continue
        attributes: dict[str, str] = {}
        for each in islice(_ATTRIBUTE.finditer(match["attributes"]), MAX_ATTRIBUTES + 1):
            attributes.setdefault(each[1].lower(), _unescape_text(each[2] or each[3] or each[4]))
            attribute_count += 1
        if attribute_count > MAX_ATTRIBUTES:
            raise LimitError(f"The HTML has over {MAX_ATTRIBUTES:,} attributes.")
        is_end, is_self_closing = bool(match["slash"]), match[0].endswith("/>")
        raw_text = ""
        if name in _RAW_TEXT_END and not (is_end or is_self_closing):
            closing = _RAW_TEXT_END[name].search(markup, offset)
            assert closing is not None
            raw_text, offset = markup[offset : closing.start()], closing.start()
            raw_text = _unescape_text(raw_text) if name == "textarea" else raw_text
        yield Tag(name, attributes, is_end, is_self_closing, raw_text)
    yield _unescape_text(markup[offset:])


def _unescape_text(text: str | None) -> str:
    try:
        return unescape(text or "").replace("\0", "")
    except ValueError:
        raise LimitError("The HTML has a character reference with too many digits.") from None

"""Represent checkboxes in the notation that context detection reads."""

from functools import lru_cache

CHECKED = "[x] "
UNCHECKED = "[ ] "
# The checked and the unchecked glyphs of the symbol fonts that word processors use for boxes.
_GLYPHS = {"wingdings": ("xýþü", "opqr¨¡m"), "wingdings 2": ("PQRST", "£*")}
_PRIVATE_USE_OFFSET = 0xF000


def format_box(checked: bool) -> str:
    """Return the text of a checkbox or radio button, with a space after it."""
    return CHECKED if checked else UNCHECKED


@lru_cache(maxsize=64)
def get_box_glyphs(font_name: str) -> dict[int, str]:
    """Return a `str.translate` table for the boxes of `font_name`; it is empty for a text font."""
    checked, unchecked = _GLYPHS.get(font_name.strip(" ;'\"").lower(), ("", ""))
    return {
        ord(glyph) + offset: format_box(glyph in checked)
        for glyph in checked + unchecked
        for offset in (0, _PRIVATE_USE_OFFSET)
    }

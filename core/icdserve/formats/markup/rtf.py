"""Extract the visible text of an RTF note, with its form values and without struck text."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

# Only its tables: `rtf_to_text` keeps struck text, and takes quadratic time on long lines.
from striprtf.striprtf import charset_map, destinations, specialchars

from icdserve.errors import InputError, LimitError
from icdserve.formats.document import replace_surrogates
from icdserve.formats.markup.boxes import format_box, get_box_glyphs
from icdserve.formats.markup.layout import BLOCK_BREAK, TextBuilder

MAX_DEPTH = 2_000
MAX_TOKENS = 1_000_000
_TOKEN = re.compile(
    r"\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?\d{1,10})? ?"
    r"|(?P<hex>(?:\\'[0-9a-fA-F]{2}[\r\n]*+)++)"
    r"|\\(?P<symbol>.)|(?P<brace>[{}])|(?P<text>[^\\{}]++)",
    re.DOTALL,
)
_HIDING_WORDS = frozenset(("strike", "striked", "deleted", "v"))
_CHARACTERS = {**specialchars, "~": " ", "-": "", "_": "-", "\r": "\n"}
_DEFAULT_CHARSETS = (0, 1, 2)
_SYMBOL_FIELD = re.compile(r'\s*SYMBOL (\d{1,5}) \\f "([^"]{1,40})"')
_CHECKBOX, _DROPDOWN = 1, 2
_UNSET_RESULT = 25
"""The `ffres` of a form field that shows its default, `ffdefres`."""

# A group's destination says where its text goes. Text in any other destination is discarded.
_BODY = ""
_APPENDED = ("footnote", "shptxt")
_CAPTURED = ("fonttbl", "fldinst", "ffl")
_DESTINATIONS = {*destinations, *_APPENDED, *_CAPTURED} - {"field", "fldrslt", "listtext", "pntext"}


@dataclass(slots=True)
class _Field:
    instruction: list[str] = field(default_factory=list)
    properties: dict[str, int] = field(default_factory=dict)
    options: list[list[str]] = field(default_factory=list)
    has_text: bool = False

    def describe_value(self) -> str:
        """Return the text of a checkbox, drop-down list or symbol, which RTF stores as state."""
        instruction = "".join(self.instruction)
        result = self.properties.get("ffres", _UNSET_RESULT)
        result = self.properties.get("ffdefres", 0) if result == _UNSET_RESULT else result
        if self.properties.get("fftype") == _CHECKBOX:
            return format_box(result != 0)
        if self.properties.get("fftype") == _DROPDOWN and 0 <= result < len(self.options):
            return "".join(self.options[result])
        if "FORMCHECKBOX" in instruction:
            raise InputError(
                "The RTF has a checkbox whose state it does not record. Save it again from Word."
            )
        symbol = _SYMBOL_FIELD.match(instruction)
        return get_box_glyphs(symbol[2]).get(int(symbol[1]), "") if symbol else ""


class _Group(NamedTuple):
    destination: str = _BODY
    hidden_by: frozenset[str] = frozenset()
    font: int | None = None
    fallback_length: int = 1
    """The number of characters after a Unicode escape that substitute for it."""
    form_field: _Field | None = None


def extract_rtf_text(markup: str) -> str:
    """Return the text of `markup`, followed by that of its text boxes and footnotes."""
    if not markup.lstrip().startswith("{\\rtf"):
        raise InputError("The note is declared as RTF, but does not begin with {\\rtf.")
    return _Extractor().extract(markup)


class _Extractor:
    def __init__(self) -> None:
        self._group = _Group()
        self._outer_groups: list[_Group] = []
        self._text = TextBuilder()
        self._paragraph: list[str] = []
        """Text not yet written, since only its end shows whether it is in a table."""
        self._appended_text: list[str] = []
        self._is_paragraph_in_table = self._is_table_open = self._is_header_row = False
        self._pending_bytes = bytearray()
        """Text in the font's code page. It is decoded late: a character may be half escaped."""
        self._code_page = "cp1252"
        self._font_code_pages: dict[int | None, str] = {}
        self._font_glyphs: dict[int | None, dict[int, str]] = {}
        self._default_font: int | None = None
        self._skip_count = 0

    def extract(self, markup: str) -> str:
        offset = token_count = 0
        while token := _TOKEN.search(markup, offset):
            offset = token.end()
            if (token_count := token_count + 1) > MAX_TOKENS:
                raise LimitError(f"The RTF has over {MAX_TOKENS:,} control words and text runs.")
            text = token["text"] and token["text"].replace("\r", "").replace("\n", "")
            if token["hex"]:
                self._add_bytes(bytes.fromhex(token["hex"].replace("\\'", "")))
            elif text is not None and text.isascii():
                self._add_bytes(text.encode())
            elif token["symbol"] in ("\\", "{", "}"):
                self._add_bytes(token["symbol"].encode())
            else:
                self._flush_bytes()
                skip_count, self._skip_count = self._skip_count, 0
                number = int(token["number"]) if token["number"] else None
                if text:
                    self._write(text[skip_count:])
                elif token["brace"]:
                    self._handle_brace(token["brace"])
                elif token["word"] == "bin":
                    offset += max(number or 0, 0)
                else:
                    self._handle_word(token["word"] or token["symbol"], number)
        if self._outer_groups:
            raise InputError("The RTF is truncated: a group is not closed.")
        self._flush_bytes()
        self._paragraph += (BLOCK_BREAK, *self._appended_text)
        self._flush_paragraph(is_in_table=False)
        return replace_surrogates(self._text.build())

    def _handle_brace(self, brace: str) -> None:
        if brace == "{":
            self._outer_groups.append(self._group)
            if len(self._outer_groups) > MAX_DEPTH:
                raise LimitError(f"The RTF is nested deeper than the limit of {MAX_DEPTH:,}.")
        elif self._outer_groups:
            closed, outer = self._group, self._outer_groups.pop()
            form_field = closed.form_field
            if form_field and form_field is not outer.form_field and not form_field.has_text:
                self._write(form_field.describe_value())
            self._group = outer

    def _handle_word(self, word: str, number: int | None) -> None:
        group = self._group
        if word == "u" and number is not None:
            self._write(chr(number % 0x10000))
            self._skip_count = group.fallback_length
        elif word in ("cell", "row", "nestcell", "trowd", "trhdr", "intbl", "pard", "par"):
            self._handle_layout(word)
        elif word in _CHARACTERS:
            # A struck line break still separates the text around it.
            self._write(_CHARACTERS[word], is_separator=_CHARACTERS[word].isspace())
        elif word in _HIDING_WORDS:
            hidden_by = group.hidden_by - {word} if number == 0 else group.hidden_by | {word}
            self._group = group._replace(hidden_by=hidden_by)
        elif word == "plain":
            self._group = group._replace(hidden_by=frozenset(), font=None)
        elif word == "f":
            self._group = group._replace(font=number)
        elif word == "field":
            self._group = group._replace(form_field=_Field())
        elif word in ("fftype", "ffres", "ffdefres") and group.form_field:
            group.form_field.properties[word] = number or 0
        elif word == "*" or word in _DESTINATIONS:
            self._group = group._replace(destination=word)
            if word == "ffl" and group.form_field:
                group.form_field.options.append([])
            elif word in _APPENDED:
                self._appended_text.append(BLOCK_BREAK)
        elif word == "uc":
            self._group = group._replace(fallback_length=max(number or 0, 0))
        elif word == "deff":
            self._default_font = number
        elif word == "ansicpg" and number:
            self._code_page = f"cp{number}"
        elif word == "fcharset" and number in charset_map and number not in _DEFAULT_CHARSETS:
            self._font_code_pages[group.font] = charset_map[number]

    def _handle_layout(self, word: str) -> None:
        if self._group.destination != _BODY:
            if word in ("par", "row", "cell", "nestcell"):
                self._write(" | " if word.endswith("cell") else "\n", is_separator=True)
        elif word in ("intbl", "pard"):
            self._is_paragraph_in_table = word == "intbl"
        elif word in ("trowd", "trhdr"):
            self._is_header_row = word == "trhdr"
            # Some writers omit `intbl`, and a table may follow text without a paragraph mark.
            if not (self._is_table_open or self._is_paragraph_in_table):
                self._flush_paragraph(is_in_table=False)
            self._is_paragraph_in_table = True
        elif word == "nestcell":
            self._write(" | ")
        elif word == "par":
            self._paragraph.append("\n")
            self._flush_paragraph(self._is_paragraph_in_table)
        elif word == "cell":
            self._flush_paragraph(is_in_table=True)
            self._text.end_cell(self._is_header_row)
        else:
            self._text.end_row()
            self._is_paragraph_in_table = False

    def _flush_paragraph(self, is_in_table: bool) -> None:
        if is_in_table and not self._is_table_open:
            self._text.start_table()
        elif self._is_table_open and not is_in_table:
            self._text.end_table()
        self._is_table_open = is_in_table
        self._text.write("".join(self._paragraph))
        self._paragraph.clear()

    def _add_bytes(self, data: bytes) -> None:
        skip_count = min(self._skip_count, len(data))
        self._skip_count -= skip_count
        if self._group.destination in (_BODY, *_APPENDED, *_CAPTURED):
            self._pending_bytes += data[skip_count:]

    def _get_font(self) -> int | None:
        return self._default_font if self._group.font is None else self._group.font

    def _flush_bytes(self) -> None:
        if not self._pending_bytes:
            return
        code_page = self._font_code_pages.get(self._get_font(), self._code_page)
        if self._pending_bytes.isascii() or self._font_glyphs.get(self._get_font()):
            code_page = "latin-1"
        try:
            self._write(self._pending_bytes.decode(code_page, "replace"))
        except LookupError:
            raise InputError(f"The RTF is in the unknown code page {code_page}.") from None
        self._pending_bytes.clear()

    def _write(self, text: str, is_separator: bool = False) -> None:
        destination, form_field = self._group.destination, self._group.form_field
        if destination == "fonttbl":
            if glyphs := get_box_glyphs(text[:40]):
                self._font_glyphs[self._group.font] = glyphs
        elif form_field and destination == "fldinst":
            form_field.instruction.append(text)
        elif form_field and form_field.options and destination == "ffl":
            form_field.options[-1].append(text)
        elif destination in (_BODY, *_APPENDED):
            if form_field and text.strip():
                form_field.has_text = True
            if is_separator or not self._group.hidden_by:
                if glyphs := self._font_glyphs.get(self._get_font(), {}):
                    text = text.translate(glyphs)
                parts = self._paragraph if destination == _BODY else self._appended_text
                parts.append(text.replace(BLOCK_BREAK, ""))

"""Extract the text of a Word file with python-docx, as it reads with all changes accepted."""

import io
import zipfile
from typing import Any

import docx

from icdserve.errors import InputError, LimitError
from icdserve.formats.markup.layout import BLOCK_BREAK, TextBuilder

MAX_UNPACKED_BYTES = 128 * 2**20
MAX_XML_BYTES = 16 * 2**20
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_SKIPPED = ("del", "moveFrom", "Fallback", "pPr", "rPr", "instrText", "sdtPr", "rt")
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_HIDING_PROPERTIES = (f"{_W}strike", f"{_W}dstrike", f"{_W}vanish")


def extract_word_text(data: bytes) -> str:
    """Return the body of the .docx file `data`, without deleted, struck or hidden text."""
    try:
        _check_size(zipfile.ZipFile(io.BytesIO(data)).infolist())
        document = docx.Document(io.BytesIO(data))
        styles = document.styles.element.iterfind(f"{_W}style")
        hiding_styles = {each.get(f"{_W}styleId") for each in styles if _read_hiding(each)}
        body = document.element.body
        _BodyWriter(builder := TextBuilder(), hiding_styles).write(body, is_hidden=False)
    except InputError:
        raise
    except Exception:  # zipfile, lxml and python-docx each raise several types.
        raise InputError(
            "The Word file is damaged, encrypted or in the old .doc format. Save it as .docx."
        ) from None
    return builder.build()


def _check_size(members: list[zipfile.ZipInfo]) -> None:
    other_than_media = (each for each in members if "/media/" not in each.filename)
    if (
        sum(each.file_size for each in members) > MAX_UNPACKED_BYTES
        or sum(each.file_size for each in other_than_media) > MAX_XML_BYTES
    ):
        raise LimitError(
            f"The Word file expands to over {MAX_UNPACKED_BYTES >> 20} MiB, "
            f"or {MAX_XML_BYTES >> 20} MiB without its images."
        )


def _is_on(element: Any) -> bool:
    return element is not None and element.get(f"{_W}val") not in ("0", "false", "off")


def _read_hiding(element: Any) -> bool | None:
    """Return whether a run or style is struck or hidden, or None if it does not say."""
    properties = [each for each in element.iterfind(f"{_W}rPr/*") if each.tag in _HIDING_PROPERTIES]
    return any(map(_is_on, properties)) if properties else None


class _BodyWriter:
    """Walks the XML, since python-docx's `text` omits tracked insertions and content controls."""

    def __init__(self, builder: TextBuilder, hiding_styles: set[str]) -> None:
        self._builder, self._hiding_styles = builder, hiding_styles

    def write(self, element: Any, is_hidden: bool) -> None:
        builder, tag = self._builder, str(element.tag).rpartition("}")[2]
        if tag in _SKIPPED:
            return
        if tag == "p":
            builder.write(BLOCK_BREAK)
            is_hidden = self._has_hiding_style(element, f"{_W}pPr/{_W}pStyle")
        elif tag == "r":
            is_hidden |= self._has_hiding_style(element, f"{_W}rPr/{_W}rStyle")
            is_hidden = is_hidden if (direct := _read_hiding(element)) is None else direct
            if is_hidden:
                return
        elif tag == "tbl":
            builder.start_table()
        elif tag == "tc":
            builder.start_cell()
        elif tag == "checkBox":
            state = element.find(f"{_W}checked")
            is_checked = _is_on(element.find(f"{_W}default") if state is None else state)
            builder.write("☒ " if is_checked else "☐ ")
        elif tag == "t" or tag in _CHARACTERS:
            builder.write(_CHARACTERS.get(tag) or element.text or "")
        for child in element:
            self.write(child, is_hidden)
        if tag == "p":
            builder.write(BLOCK_BREAK)
        elif tag == "tbl":
            builder.end_table()
        elif tag == "tr":
            builder.end_row()
        elif tag == "tc":
            span = element.find(f"{_W}tcPr/{_W}gridSpan")
            builder.end_cell(False, None if span is None else span.get(f"{_W}val"))

    def _has_hiding_style(self, element: Any, path: str) -> bool:
        style = element.find(path) if self._hiding_styles else None
        return style is not None and style.get(f"{_W}val") in self._hiding_styles

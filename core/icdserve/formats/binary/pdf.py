"""Extract the text layer of a PDF with pypdf."""

import io
import logging
from itertools import count
from typing import Any

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError

from icdserve.errors import InputError, LimitError
from icdserve.note import MAX_CHARACTERS

MAX_PAGES = 1_000
MAX_OPERATORS = 1_000_000
MAX_CONTENT_BYTES = 8 * 2**20
# A scanned page may have a line of text, such as a fax header.
_MAX_STAMP_CHARACTERS = 100
_MIN_SCAN_PIXELS = 400_000

# pypdf's warnings quote the file's bytes.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def extract_pdf_text(data: bytes, warnings: list[str]) -> str:
    """Return the text of all pages of `data`, and add a warning if only some are scans."""
    try:
        texts, scanned_pages = _read_pages(PdfReader(io.BytesIO(data)))
    except InputError:
        raise
    except FileNotDecryptedError:
        raise InputError("The PDF needs a password. Send it without one.") from None
    except Exception:  # pypdf raises built-in exceptions of many types on a damaged file.
        raise InputError("The PDF is damaged or encrypted, and cannot be read.") from None
    text_pages = {number for number, text in enumerate(texts, 1) if text.strip()}
    if scanned_pages and text_pages <= set(scanned_pages):
        raise InputError("The PDF is a scan with no text layer. Run OCR on it first.")
    if scanned_pages:
        numbers = ", ".join(map(str, scanned_pages[:10]))
        warnings.append(f"Scanned pages of the PDF were not read: {numbers}.")
    return "\n".join(texts)


def _read_pages(reader: PdfReader) -> tuple[list[str], list[int]]:
    """Return each page's text, and the numbers of the pages that are scans."""
    if len(reader.pages) > MAX_PAGES:
        raise LimitError(f"The PDF is over the limit of {MAX_PAGES:,} pages.")
    operator_counter = count()

    def count_operator(*_: object) -> None:
        if next(operator_counter) > MAX_OPERATORS:
            raise LimitError(f"The PDF is over the limit of {MAX_OPERATORS:,} drawing operators.")

    texts, scanned_pages, byte_count, character_count = [], [], 0, 0
    for number, page in enumerate(reader.pages, 1):
        contents = page.get_contents()
        byte_count += 0 if contents is None else len(contents.get_data())
        if byte_count > MAX_CONTENT_BYTES:
            raise LimitError(f"The PDF's pages expand to over {MAX_CONTENT_BYTES >> 20} MiB.")
        texts.append(text := page.extract_text(visitor_operand_before=count_operator))
        if (character_count := character_count + len(text)) > MAX_CHARACTERS:
            raise LimitError(f"The PDF is over the limit of {MAX_CHARACTERS:,} characters.")
        if len(text.strip()) <= _MAX_STAMP_CHARACTERS and _has_large_image(page):
            scanned_pages.append(number)
    return texts, scanned_pages


def _has_large_image(page: PageObject) -> bool:
    # Unlike `get`, indexing resolves an indirect object.
    resources: Any = page["/Resources"] if "/Resources" in page else {}
    objects = resources["/XObject"] if "/XObject" in resources else {}
    images = (objects[name] for name in objects if objects[name].get("/Subtype") == "/Image")
    return any(image["/Width"] * image["/Height"] >= _MIN_SCAN_PIXELS for image in images)

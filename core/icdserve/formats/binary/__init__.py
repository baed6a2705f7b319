"""Extract the text of PDF and Word files."""

from icdserve.errors import InputError
from icdserve.formats.document import Sections, replace_surrogates
from icdserve.note import Section

WORD_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_FORMAT_OF_SUBTYPE = {
    **dict.fromkeys(("pdf", "x-pdf"), "pdf"),
    **dict.fromkeys(("docx", "msword", WORD_TYPE.rpartition("/")[2]), "docx"),
}


def get_binary_format(media_type: str) -> str | None:
    """Return "pdf" or "docx" if `media_type`, or its subtype alone, names that format."""
    return _FORMAT_OF_SUBTYPE.get(media_type.partition(";")[0].rpartition("/")[2].strip().lower())


def read_binary_sections(data: bytes, format: str, warnings: list[str]) -> Sections:
    """Return the text of `data` in `format`, and append to `warnings` what was not read."""
    if format == "pdf":
        from icdserve.formats.binary.pdf import extract_pdf_text

        text = extract_pdf_text(data, warnings)
    else:
        from icdserve.formats.binary.word import extract_word_text

        text = extract_word_text(data)
    if not text.strip():
        raise InputError("The document has no text. If it is a scan, run OCR on it first.")
    return (Section(replace_surrogates(text)),)

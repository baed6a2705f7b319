"""Detect the format of one input stream, and read it with that format's reader."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, cast

from icdserve.errors import InputError, LimitError
from icdserve.formats import InputFormat
from icdserve.formats.binary import read_binary_sections
from icdserve.formats.document import Document, replace_surrogates
from icdserve.formats.readers import content
from icdserve.formats.readers.hl7 import read_hl7_documents
from icdserve.formats.readers.hl7_segments import RAW_ENCODING
from icdserve.formats.readers.json import read_json_documents
from icdserve.formats.readers.numbered_lines import join_numbered_lines
from icdserve.formats.readers.table import is_header, read_table_documents
from icdserve.note import Section
from icdserve.spreadsheets.excel import WORKBOOK_SUFFIXES
from icdserve.utils.streams import (
    ENCODING,
    MAX_LINE_CHARACTERS,
    describe_encoding_error,
    get_suffix,
    read_lines,
    translate_read_errors,
)

NO_NOTES = (
    "The input holds no note. Give text, JSON Lines, a table with a row for each note, "
    "FHIR DocumentReferences or DiagnosticReports, or HL7 MDM or ORU messages."
)
SINGLE_NOTE_FORMATS = ("text", "html", "rtf", "cda", "pdf", "docx")
_FORMAT_OF_SUFFIX: dict[str, InputFormat] = {
    **dict.fromkeys((".txt", ".text", ".md", ".note", ""), "text"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".xml", ".cda", ".ccda"), "cda"),
    **dict.fromkeys(WORKBOOK_SUFFIXES, "excel"),
    ".json": "json",
    ".hl7": "hl7",
    ".rtf": "rtf",
    ".pdf": "pdf",
    ".docx": "docx",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
_SUFFIX_OF_TABLE_FORMAT = {"csv": ".csv", "tsv": ".tsv", "excel": ".xlsx", "parquet": ".parquet"}
_SIGNATURES: dict[InputFormat, re.Pattern[bytes]] = {
    "hl7": re.compile(rb"(MSH|FHS|BHS)[^\w\s]{5}"),
    "json": re.compile(rb'(\[\s*)?\{\s*"'),
    "html": re.compile(rb"(<\?xml[^>]*>\s*)?<(!doctype html|html|body)\b", re.IGNORECASE),
    "cda": re.compile(rb"<\?xml|<(\w+:)?ClinicalDocument"),
}
_BINARY_SIGNATURES = (b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")
_SNIFF_BYTES = 512


@dataclass(frozen=True, slots=True)
class ReaderOptions:
    """The format, encoding and columns of an input; each is detected if it is not given."""

    format: InputFormat | None = None
    encoding: str = ""
    """Overrides the encoding that a file declares."""
    id_column: str = ""
    text_columns: tuple[str, ...] = ()
    max_numbered_lines: int | None = None
    """The limit on rows that are buffered to be joined into notes."""

    def __post_init__(self) -> None:
        content.get_codec(self.encoding)


def has_known_suffix(name: str) -> bool:
    """Return whether the suffix of the file `name` is that of a supported format."""
    suffix = get_suffix(name)
    return suffix in _FORMAT_OF_SUFFIX or _is_numeric(suffix)


def get_stem(name: str) -> str:
    """Return the file `name` without its suffix and `.gz`; `visit.2026` has no suffix."""
    name = re.sub(r"\.gz$", "", name, flags=re.IGNORECASE)
    suffix = get_suffix(name)
    return name[: -len(suffix)] if suffix and not _is_numeric(suffix) else name


def detect_format(stream: IO[bytes], name: str, options: ReaderOptions) -> InputFormat:
    """Return the format in `options`, or that of the suffix of `name` or of the first bytes."""
    format = options.format or _FORMAT_OF_SUFFIX.get(get_suffix(name), "text")
    if format != "text" or options.format:
        return format
    head = peek_bytes(stream, name)[:_SNIFF_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    for format, signature in _SIGNATURES.items():
        if signature.match(head):
            return format
    # Excel saves tables as .txt, and many patients' rows must not be coded as one note.
    lines = head.decode(content.get_codec(options.encoding), "ignore").splitlines()
    is_table = options.text_columns or options.id_column or any(map(is_header, lines[:5]))
    return "csv" if is_table else "text"


def peek_bytes(stream: IO[bytes], name: str) -> bytes:
    """Return the next bytes of the buffered `stream` of the file `name` without consuming them."""
    if isinstance(stream, io.BytesIO):
        return stream.getvalue()[stream.tell() :][:_SNIFF_BYTES]
    with translate_read_errors(name):
        return cast(io.BufferedReader, stream).peek(_SNIFF_BYTES)


def read_stream(stream: IO[bytes], name: str, options: ReaderOptions) -> Iterator[Document]:
    """Yield the notes in the decompressed `stream` of the file `name`.

    An unreadable note is a document with an `error`; an unreadable stream raises `InputError`.
    """
    format = detect_format(stream, name, options)
    stem, encoding = get_stem(name), content.get_codec(options.encoding)
    id_column, text_columns = options.id_column, options.text_columns
    if format in _SUFFIX_OF_TABLE_FORMAT:
        if _FORMAT_OF_SUFFIX.get(get_suffix(name)) != format:
            name += _SUFFIX_OF_TABLE_FORMAT[format]
        if format in ("excel", "parquet") and not stream.seekable():
            stream = io.BytesIO(stream.read())
        rows = read_table_documents(stream, name, stem, encoding, id_column, text_columns)
        yield from _assemble_notes(rows, options)
    elif format == "hl7":
        lines = read_lines(stream, name, encoding if options.encoding else RAW_ENCODING)
        yield from read_hl7_documents(lines, stem, is_raw=not options.encoding)
    elif format in ("json", "jsonl"):
        lines = read_lines(stream, name, encoding, mark_undecodable=True)
        is_json_lines = format == "jsonl"
        rows = read_json_documents(
            lines, name, stem, is_json_lines, id_column, text_columns, encoding
        )
        yield from _assemble_notes(rows, options)
    else:
        yield _read_single_note(stream, name, format, options.encoding)


def _assemble_notes(rows: Iterator[Document], options: ReaderOptions) -> Iterator[Document]:
    """Join numbered lines, and then extract text, since markup may span several of them."""
    for document in join_numbered_lines(rows, options.max_numbered_lines):
        is_fhir = bool(document.key)
        yield document if is_fhir else content.extract_sections(document)


def _read_single_note(stream: IO[bytes], name: str, format: InputFormat, encoding: str) -> Document:
    with translate_read_errors(name):
        data = stream.read(MAX_LINE_CHARACTERS + 1)
    if len(data) > MAX_LINE_CHARACTERS:
        raise LimitError(
            f"{name} is over the limit of {MAX_LINE_CHARACTERS >> 20} MiB for one note."
        )
    if format in ("pdf", "docx"):
        document = Document(get_stem(name))
        return document.extract(read_binary_sections, data, format, document.warnings)
    if data.startswith(_BINARY_SIGNATURES):
        raise InputError(
            f"{name} is not text: it looks like PDF, Word or another binary format. "
            "Save it as text, HTML or RTF, or give it the suffix of its format."
        )
    declared = content.find_declared_charset(data) if format in ("html", "cda") else ""
    codec = content.get_codec(encoding or declared or ENCODING)
    try:
        text = replace_surrogates(data.decode(codec))
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(describe_encoding_error(f"{name}, line {line}", codec)) from None
    if format == "cda" and not content.detect_markup(text):
        from icdserve.formats.readers.cda import read_cda_document

        return read_cda_document(text, get_stem(name))
    return content.extract_sections(Document(get_stem(name), (Section(text),)), format)


def _is_numeric(suffix: str) -> bool:
    return suffix[1:].isdigit()

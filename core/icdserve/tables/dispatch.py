"""Detect the kind of code table or synonym list in a file or zip archive, and read it."""

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from icdserve.code_set import CodeSet, Synonym
from icdserve.errors import InputError, LimitError
from icdserve.spreadsheets.records import normalize_heading, read_sheets, stream_records
from icdserve.tables import alphabetic_index
from icdserve.tables.column_detection import read_code_rows
from icdserve.tables.flat_files import ORDER_LINE, read_flat_table, read_order_file
from icdserve.tables.tabular_list import read_tabular
from icdserve.utils.streams import (
    ENCODING,
    get_suffix,
    open_bytes,
    read_lines,
    translate_read_errors,
)

MAX_BYTES = 256 * 2**20
# The official archives hold several lists of the same codes; the richest comes first.
_CODE_MEMBERS = (
    r"tabular.*\.xml$",
    r"order.*\.txt$",
    r"long_dx\.txt$",
    r"\.(txt|csv|tsv|dat|xlsx?)$",
)
_INDEX_MEMBERS = r"(index|neoplasm|drug).*\.xml$"
_ORDER_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*" + ORDER_LINE.pattern.encode())


def read_codes(
    path: Path, encoding: str = ENCODING, name_column: str = "", not_billable: Path | None = None
) -> CodeSet:
    """Read the code table at `path`, of any supported kind.

    `name_column`, a heading or a 1-based number, selects among several name columns. `not_billable`
    lists codes that may not be reported, as the 医保 灰码 file does; it defaults to a sibling file
    named like the table plus 灰码.
    """
    name, content = _read_code_file(path)
    if get_suffix(name) == ".xml":
        codes = read_tabular(_parse_xml(content, name, "tabular"), name)
    elif _ORDER_START.match(content):
        codes = read_order_file(read_lines(BytesIO(content), name, encoding), name)
    else:
        codes = read_flat_table(BytesIO(content), name, encoding, name_column)
    if not codes.entries:
        raise InputError(f"{name} holds no codes.")
    sibling_path = path.with_stem(f"{path.stem}灰码")
    if not_billable or sibling_path.is_file():
        mark_not_billable(codes, not_billable or sibling_path, encoding)
    return codes


def read_synonyms(path: Path, codes: CodeSet, encoding: str = ENCODING) -> list[Synonym]:
    """Read an official index or a list of codes and phrases, mapped to billable `codes`.

    Unknown codes are skipped in an index, which may be of another year than `codes`. In a user's
    list they are an error.
    """
    if terms := _read_index_terms(path, encoding):
        synonyms = [
            Synonym(billable, text)
            for code, text in dict.fromkeys(alphabetic_index.generate_phrases(terms))
            if (billable := codes.default_billable(code, text.partition(" (")[0]))
        ]
    else:
        synonyms = list(_read_user_synonyms(path, codes, encoding))
    if not synonyms:
        raise InputError(
            f"{path.name} has no phrase for any code of the table. "
            "Give each row a code and a phrase, or give an official index."
        )
    return list(dict.fromkeys(synonyms))


def _read_user_synonyms(path: Path, codes: CodeSet, encoding: str) -> Iterator[Synonym]:
    for row, code, text, _ in read_code_rows(BytesIO(_read_content(path)), path.name, encoding):
        where = f"{path.name}, {row.location}"
        if (billable := codes.default_billable(code, text)) is None:
            problem = "may not be reported" if codes.find(code) else "is not in the code table"
            raise InputError(f"{where}: the code {code} {problem}.")
        if not text:
            raise InputError(f"{where}: the code {code} has no phrase.")
        yield Synonym(billable, text)


def _read_index_terms(path: Path, encoding: str) -> list[alphabetic_index.Term]:
    if get_suffix(path.name) == ".zip":
        members = _read_zip_members(path, _INDEX_MEMBERS)
        if not members:
            raise InputError(f"{path.name} holds no index, neoplasm table or drug table as XML.")
    else:
        members = [(path.name, _read_content(path))]
    name, content = members[0]
    if get_suffix(name) == ".xml":
        roots = [_parse_xml(content, name, "index") for name, content in members]
        return [term for root in roots for term in alphabetic_index.parse_xml_terms(root)]
    head = islice(next(read_sheets(BytesIO(content), name, encoding), ()), 50)
    if any({"level", "term", "code"} <= set(map(normalize_heading, row.cells)) for row in head):
        optional = ("see", "modifiers")
        records = stream_records(
            BytesIO(content), name, alphabetic_index.CSV_COLUMNS, optional, encoding
        )
        return alphabetic_index.parse_record_terms(records, name)
    return []


def mark_not_billable(codes: CodeSet, path: Path, encoding: str) -> None:
    """Mark the entries of `codes` that the file at `path` lists as not billable."""
    code_rows = read_code_rows(BytesIO(_read_content(path)), path.name, encoding)
    entries = [entry for each in code_rows if (entry := codes.find(each.code))]
    if not entries:
        raise InputError(f"{path.name} lists no code of the table.")
    for entry in entries:
        entry.billable = False


def _read_code_file(path: Path) -> tuple[str, bytes]:
    if get_suffix(path.name) != ".zip":
        return path.name, _read_content(path)
    for pattern in _CODE_MEMBERS:
        if members := _read_zip_members(path, pattern):
            if len(members) > 1:
                raise InputError(f"{path.name} holds several tables. Unpack it and name one.")
            name, content = members[0]
            # Only the archive's name may tell an April update.
            return f"{path.name}/{name}", content
    raise InputError(f"{path.name} holds no code table.")


def _read_zip_members(path: Path, pattern: str) -> list[tuple[str, bytes]]:
    with translate_read_errors(path.name), ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if re.search(pattern, Path(member.filename).name, re.IGNORECASE)
            and not re.search(r"addend|readme|__macosx", member.filename, re.IGNORECASE)
        ]
        _check_size(sum(member.file_size for member in members), path)
        if any(member.flag_bits & 1 for member in members):
            raise InputError(f"{path.name} has a password. Unpack it and name the table.")
        return [(Path(member.filename).name, archive.read(member)) for member in members]


def _read_content(path: Path) -> bytes:
    with translate_read_errors(path.name), open_bytes(path) as stream:
        content = stream.read(MAX_BYTES + 1)
    _check_size(len(content), path)
    return content


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise LimitError(f"{path.name} is over the limit of {MAX_BYTES >> 20} MiB for a table.")


def _parse_xml(content: bytes, name: str, kind: str) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is not well-formed XML: {error}.") from None
    if root.tag != f"ICD10CM.{kind}":
        raise InputError(
            f"{name} is XML with the root <{root.tag}>, not <ICD10CM.{kind}>. "
            "Codes come from the tabular list, and synonyms from an index."
        )
    return root

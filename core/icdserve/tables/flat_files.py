"""Read flat code tables: the order file, ICD-9-CM, the Chinese tables and custom lists."""

import re
import unicodedata
from collections.abc import Iterable
from typing import IO

from icdserve.code_set import (
    EXTENDED_LENGTH,
    HAN,
    ICD9CM,
    ICD10,
    ICD10CM,
    NATIONAL_LENGTH,
    CodeSet,
    Entry,
    normalize_code,
)
from icdserve.errors import InputError
from icdserve.spreadsheets.rows import Number
from icdserve.tables.column_detection import ICD10_SHAPE, CodeRow, read_code_rows
from icdserve.tables.tabular_list import get_release_period, is_manifestation

ORDER_LINE = re.compile(r"\d{5} ([A-Z][\dA-Z]{2,6}) +([01]) ")
_LONG_NAME_OFFSET = 77
_ICD9_SHAPE = re.compile(r"(\d{3}|V\d\d|E\d{3})\.?(\d{0,2})", re.IGNORECASE)
_YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)")
_MIN_COMPLETE_TABLE_SIZE = 1_000


def read_order_file(lines: Iterable[str], name: str) -> CodeSet:
    """Read ICD-10-CM's fixed-width `lines`: order number, code, billable, short and long name."""
    entries = []
    for number, line in enumerate(lines, 1):
        if match := ORDER_LINE.match(line):
            text = line[_LONG_NAME_OFFSET:].strip() or line[match.end() :].strip()
            entries.append(Entry(_insert_dot(match[1], 3), text, billable=match[2] == "1"))
        elif line.strip():
            raise InputError(f"{name}, line {number} is not a line of an order file.")
    return _build_icd10cm_code_set(entries, name)


def read_flat_table(stream: IO[bytes], name: str, encoding: str, name_column: str) -> CodeSet:
    """Read a table of codes and names from `stream`, detecting its columns and code system."""
    code_rows = list(read_code_rows(stream, name, encoding, name_column))
    if not any(each.text for each in code_rows):
        raise InputError(
            f"{name} has no column of codes beside a column of names. "
            "Give each row a code and its name, or head the columns `code` and `name`."
        )
    system = _detect_system(code_rows, name)
    chinese = system == ICD10 and _is_mostly_true(HAN.search(each.text) for each in code_rows)
    undotted = not any("." in each.code for each in code_rows)
    entries: dict[str, Entry] = {}
    prefixes = _collect_prefixes(code_rows) if not all(each.text for each in code_rows) else set()
    for each in code_rows:
        # A heading may go without a name, as CodiEsp's shortened procedure codes do.
        if not each.text and each.code not in prefixes:
            raise InputError(f"{name}, {each.row.location}: the code {each.code} has no name.")
        if system == ICD9CM and isinstance(each.code, Number):
            raise InputError(
                f"{name}, {each.row.location}: the code {each.code} is stored as a number, which "
                "drops the zeros of codes such as 008.45 and 250.00. Store the codes as text."
            )
        code = _normalize_spelling(each.code, system, chinese, undotted)
        entry = entries.setdefault(code, Entry(code, each.text or code, each.billable is not False))
        if each.text not in ("", entry.name, *entry.terms):
            entry.terms += (each.text,)
    table = list(entries.values())
    codes = (
        _build_icd10cm_code_set(table, name)
        if system == ICD10CM
        else _build_code_set(table, system, name)
    )
    if code_rows[0].billable is None:
        _mark_headings(codes, chinese)
    return codes


def _collect_prefixes(code_rows: list[CodeRow]) -> set[str]:
    return {each.code[:length] for each in code_rows for length in range(3, len(each.code))}


def _is_mostly_true(values: Iterable[object]) -> bool:
    booleans = [bool(value) for value in values]
    return sum(booleans) > 0.8 * len(booleans)


def _detect_system(code_rows: list[CodeRow], name: str) -> str:
    codes = [each.code.upper() for each in code_rows]
    normalized_name = re.sub(r"[\W_]", "", name).lower()
    icd10 = _is_mostly_true(ICD10_SHAPE.fullmatch(code) for code in codes)
    # Plain numbers may be anyone's codes: ICD-9-CM shows by its dots, V codes or file name.
    if not icd10 or "icd9" in normalized_name:
        numeric = _is_mostly_true(_ICD9_SHAPE.fullmatch(code) for code in codes)
        marked = "icd9" in normalized_name or any("." in code or code[0] == "V" for code in codes)
        if numeric and marked:
            return ICD9CM
    if not icd10:
        return ""
    if _is_mostly_true(HAN.search(each.text) for each in code_rows):
        return ICD10
    # The WHO's codes stop at five characters, and the fifth is rare.
    longer = sum(len(_get_stem(code)) > 4 for code in codes)
    has_daggers = any(code[-1] in "+†*" for code in codes)
    if "10cm" in normalized_name or (longer > 0.2 * len(codes) and not has_daggers):
        return ICD10CM
    return ICD10


def _normalize_spelling(code: str, system: str, chinese: bool, undotted: bool) -> str:
    if not system:
        return str(code)
    code = unicodedata.normalize("NFKC", code).upper().replace(" ", "").replace("†", "+")
    code = code.rstrip(".-")
    if chinese:
        code = code[0] + code[1:].replace("X", "x")
    if undotted and code.isalnum():
        return _insert_dot(code, 4 if system == ICD9CM and code[0] == "E" else 3)
    return code


def _insert_dot(code: str, category_length: int) -> str:
    return f"{code[:category_length]}.{code[category_length:]}".rstrip(".")


def _get_stem(code: str) -> str:
    """Return the normalized `code`, or the dagger half of a pair."""
    return normalize_code(code).partition("+")[0]


def _link_parents(entries: list[Entry]) -> list[Entry]:
    """Set each entry's parent to its longest listed prefix, and order parents first."""
    by_stem = {_get_stem(entry.code): entry for entry in reversed(entries) if "/" not in entry.code}
    ordered: dict[str, Entry] = {}

    def add(entry: Entry) -> None:
        stem = (
            "" if "/" in entry.code else _get_stem(entry.code)
        )  # M8000/3 is a morphology, not M80.
        prefixes = (stem[:length] for length in range(len(stem) - 1, 2, -1))
        if parent := next((by_stem[each] for each in prefixes if each in by_stem), None):
            entry.parent = parent.code
            if parent.code not in ordered:
                add(parent)
        ordered[entry.code] = entry

    for entry in entries:
        add(entry)
    return list(ordered.values())


def _build_icd10cm_code_set(entries: list[Entry], name: str) -> CodeSet:
    entries = _link_parents(entries)
    for entry in entries:
        entry.manifestation = is_manifestation(entry.name)
        if len(_get_stem(entry.code)) == EXTENDED_LENGTH:
            entry.extension = entry.code[-1]
    # Only the official files' names are known to give the fiscal year.
    if (year := _YEAR.search(name)) and re.search(r"icd10cm[_-](order|codes)", name.lower()):
        return CodeSet(entries, ICD10CM, *get_release_period(int(year[0]), name))
    return CodeSet(entries, ICD10CM, _parse_release_name(name))


def _build_code_set(entries: list[Entry], system: str, name: str) -> CodeSet:
    if not system:
        return CodeSet(entries, release=_parse_release_name(name))
    daggers: dict[str, list[str]] = {}
    for entry in entries:
        dagger, _, asterisk = entry.code.partition("+")
        daggers.setdefault(normalize_code(asterisk), []).append(dagger)
    for entry in entries:
        if entry.code.endswith("*") and "+" not in entry.code:
            entry.manifestation = True
            entry.code_first = tuple(daggers.get(normalize_code(entry.code), ()))
        elif system == ICD9CM:
            entry.manifestation = is_manifestation(entry.name)
    return CodeSet(_link_parents(entries), system, _parse_release_name(name))


def _mark_headings(codes: CodeSet, chinese: bool) -> None:
    """Mark the codes that have children as not billable."""
    is_complete = len(codes.entries) >= _MIN_COMPLETE_TABLE_SIZE
    for entry in codes.entries:
        children = codes.children(entry.code)
        # The Chinese six-character codes are reported as they are, beside their extensions.
        if not children or (chinese and len(_get_stem(entry.code)) >= NATIONAL_LENGTH):
            continue
        # In a short list of chosen codes, E11 beside E11.65 alone is meant to be used.
        if is_complete or any(
            _get_stem(child.code).rstrip("0").endswith("9") for child in children
        ):
            entry.billable = False


def _parse_release_name(name: str) -> str:
    return re.sub(r"(\.[a-z]\w{1,6})+$", "", name.rpartition("/")[2], flags=re.IGNORECASE)

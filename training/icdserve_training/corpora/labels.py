"""Parse a note's codes and spans from a JSON value or the text of a cell."""

import ast
import json
import re
import unicodedata
from collections import Counter
from typing import Any

from icdserve.code_set import ICD9CM, CodeSet, normalize_code
from icdserve.errors import InputError
from icdserve.note import Note
from icdserve.spreadsheets.records import normalize_heading
from icdserve.spreadsheets.rows import Number
from icdserve_training.corpora.corpus import Span

# Lists come as JSON, Python, PostgreSQL and people write them.
_BETWEEN_CODES = re.compile(r"""[,;|、。\n\r\t\[\]{}'"=]""")
_SPACE_BETWEEN_CODES = re.compile(r"(?<![+†\s])\s+(?![+†\s])")
_CODE_SHAPE = re.compile(r"[A-Z]{0,2}\d[\w.+†*/-]{1,28}", re.ASCII | re.IGNORECASE)
_NO_CODE = {"", "-", "--", "\\n", "na", "n/a", "nan", "none", "null", "无"}
_MAX_SPANS_CELL = 2**20


class LabelParser:
    """Normalizes codes to the spelling of `table`. With no table, any code-shaped text is valid."""

    def __init__(self, table: CodeSet | None) -> None:
        self._table = table
        self.completed: Counter[tuple[str, str]] = Counter()
        """Counts each pair of a non-billable label and the billable code that replaced it."""

    def parse_codes(self, value: object) -> tuple[str, ...]:
        """Return the distinct codes in `value`, or raise InputError for an unknown one."""
        raw_codes = [each for item in _to_list(value) for each in self._split_codes(item)]
        unknown = [each for each in raw_codes if self._resolve_code(each) is None]
        if unknown:
            # A cell under the wrong heading may hold anything, so only codes are quoted.
            shown = [each for each in unknown[:5] if _CODE_SHAPE.fullmatch(each)]
            if not shown:
                raise InputError("The codes hold something that is not a code.")
            raise InputError(f"The code table has no reportable code {', '.join(shown)}.")
        codes = {each: self._resolve_code(each) or each for each in raw_codes}
        for each, code in codes.items():
            if self._table and not ((entry := self._table.find(each)) and entry.code == code):
                self.completed[each.upper(), code] += 1
        return tuple(dict.fromkeys(codes.values()))

    def parse_spans(self, value: object, note: Note, codes: tuple[str, ...]) -> tuple[Span, ...]:
        """Return the spans in `value`, validated against the text of `note` and its `codes`."""
        items = _parse_literal(value) if isinstance(value, str) else value or []
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise InputError('The spans must be a list of {"code", "start", "end"}.')
        return tuple(
            self._parse_span(item, number, note, codes) for number, item in enumerate(items, 1)
        )

    def _parse_span(
        self, item: dict[Any, Any], number: int, note: Note, codes: tuple[str, ...]
    ) -> Span:
        fields = {normalize_heading(str(key)): value for key, value in item.items()}
        resolved = self._resolve_code(_normalize_text(str(fields.get("code")))) or ""
        same = (each for each in codes if normalize_code(each) == normalize_code(resolved))
        if (code := resolved if resolved in codes else next(same, None)) is None:
            raise InputError(f"The code of span {number} is not among the note's codes.")
        names = [section.name for section in note.sections]
        given = fields.get("section") or 0
        section = names.index(given) if given in names else _parse_integer(given)
        if section is None or section >= len(names):
            raise InputError(f"Span {number} names no section of the note. The first is 0.")
        start, end = _parse_integer(fields.get("start")), _parse_integer(fields.get("end"))
        text = note.sections[section].text
        if start is None or end is None or not start < end <= len(text):
            raise InputError(f"Span {number} must have 0 <= start < end <= {len(text)}.")
        if fields.get("text") not in (None, text[start:end]):
            raise InputError(
                f"The text of span {number} is not what its offsets give. "
                "Count Unicode code points from 0, and CRLF as two."
            )
        return Span(code, ((start, end),), section)

    def _split_codes(self, item: object) -> list[str]:
        if isinstance(item, dict) and "code" in item:
            item = item["code"]
        if isinstance(item, bool) or not isinstance(item, str | int | float):
            raise InputError('The codes must be a list of strings, such as ["I10", "E11.9"].')
        numeric = isinstance(item, Number | int | float)
        if numeric and (self._table is None or self._table.system == ICD9CM):
            raise InputError(
                "A code is stored as a number, which drops the zeros of codes such as 008.45 "
                "and 250.00. Store the codes as text."
            )
        parts = [part.strip() for part in _BETWEEN_CODES.split(_normalize_text(str(item)))]
        return [
            code
            for part in parts
            for code in ([part] if self._is_listed(part) else _SPACE_BETWEEN_CODES.split(part))
            if code.lower() not in _NO_CODE or (code and self._is_listed(code))
        ]

    def _is_listed(self, code: str) -> bool:
        return self._table is not None and self._table.find(code) is not None

    def _resolve_code(self, code: str) -> str | None:
        if self._table is None:
            return code if _CODE_SHAPE.fullmatch(code.replace(" ", "")) else None
        return self._table.default_billable(code)


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip()


def _to_list(value: object) -> list[object]:
    return [each for each in (value if isinstance(value, list) else [value]) if each is not None]


def _parse_integer(value: object) -> int | None:
    match = re.fullmatch(r"([0-9]{1,9})(\.0)?", str(value).strip())
    return int(match[1]) if match else None


def _parse_literal(cell: str) -> object:
    """Parse `cell` as JSON, or as the Python literal that pandas and Parquet lists produce."""
    if cell.strip().lower() in _NO_CODE:
        return []
    for parse in (json.loads, ast.literal_eval) if len(cell) <= _MAX_SPANS_CELL else ():
        try:
            return parse(cell.strip())
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            continue
    return None

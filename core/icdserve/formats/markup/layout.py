"""Lay out blocks and tables as plain text, the same way for HTML, RTF and C-CDA.

A table row becomes a line with "|" between its cells. Context detection sees no columns, so what
a column says about the row's finding (its status, side or relative) is written next to it.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from icdserve.errors import LimitError
from icdserve.formats.markup.boxes import CHECKED, UNCHECKED
from icdserve.note import MAX_CHARACTERS

BLOCK_BREAK = "\0"
"""Marks the start or end of a block; any run of them becomes one line break."""
MAX_TABLE_DEPTH = 20
_MAX_HEADING_CHARACTERS = 60
_MAX_COLUMN_SPAN = 32
_MAX_RAW_CHARACTERS = 4 * MAX_CHARACTERS


class _Role(Enum):
    GENERIC = auto()
    STATUS = auto()
    SIDE = auto()
    RELATIVE = auto()
    REACTION = auto()
    PERIOD = auto()
    END_DATE = auto()
    YES = auto()
    NO = auto()
    LABEL = auto()
    """Any other heading. It may be a finding or a section name, so it is kept."""


_HEADINGS = {
    _Role.YES: r"yes|y|present|positive|是|有",
    _Role.NO: r"no|n|absent|negative|denies|denied|否|无",
    _Role.STATUS: r"(?:(?:problem|condition|clinical|verification|current) )?status|状态",
    _Role.SIDE: r"side|laterality|侧别",
    _Role.RELATIVE: r"relation(?:ship)?|relative|family member|关系|亲属",
    _Role.REACTION: r"(?:adverse |allergic )?reactions?(?: s)?|manifestations?|过敏反应",
    _Role.END_DATE: r"(?:end|stop|quit|resolved|resolution|abatement) date|ended|resolved"
    r"|date (?:resolved|ended|stopped|quit|of resolution)",
    _Role.PERIOD: r"(?:effective )?dates?|years?(?: used)?|period|duration",
    _Role.GENERIC: r"(?:[a-z]+ )?(?:name|date|time|type|code|status|age)s?"
    r"|(?:active )?(?:problem|condition|diagnos[ie]|finding|item|procedure|test|result|value"
    r"|unit|comment|note|detail|description|instruction|direction|indication|observation"
    r"|answer|response|question|component|medication|drug|dose|amount|provider|source)s?"
    r"|since|onset|noted|severity|criticality|substance|sig|route|frequency|reference range"
    r"|诊断|诊断名称|疾病名称|名称|项目|日期|结果|备注|序号|",
}
_HEADING = re.compile("|".join(f"(?P<{role.name}>{each})" for role, each in _HEADINGS.items()))
_RETRACTED = re.compile(r"entered[ _-]in[ _-]error|erroneous(?: entry)?|录入错误")
_ENDED = re.compile(r"resolved|inactive|no longer active|historical|已治愈")
_REFUTED = re.compile(r"refuted|ruled[ -]out|已排除")
_UNCONFIRMED = re.compile(r"rule[ -]out|provisional|unconfirmed|differential|suspected")
_SIDE = re.compile(r"left|right|bilateral|[左右双]侧?")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_MIN_PERIOD_YEARS = 2
"""A shorter period may be the dates of the current stay."""
_SMOKING = re.compile(r"(?:cigarette |tobacco )?(?:smoking|smoker)|tobacco(?: use)?|cigarettes?")
_TICKS = frozenset(("x", "+", "✓", "✔", "√", "☑", "☒", CHECKED.strip()))
_AFFIRMED = _TICKS | {"yes", "y", "是", "有"}
_DENIED = frozenset(("no", "n", "none", "-", "☐", "□", "否", "无", UNCHECKED.strip()))
_ANSWERS = _AFFIRMED | _DENIED


@dataclass(slots=True)
class _Table:
    outer_parts: list[str]
    """The text that precedes the table, in the document or in the enclosing cell."""
    cells: list[str] = field(default_factory=list)
    header_cell_count: int = 0
    header: list[str] = field(default_factory=list)
    roles: list[_Role] = field(default_factory=list)
    is_header_used: bool = True
    row_count: int = 0


class TextBuilder:
    """Collects text, block breaks and table cells in document order."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._tables: list[_Table] = []
        self._character_count = 0

    def write(self, text: str) -> None:
        """Append `text` to the open cell, or to the document."""
        self._count_characters(text)
        self._parts.append(text)

    def start_table(self) -> None:
        """Open a table, which may be nested in a cell."""
        if len(self._tables) >= MAX_TABLE_DEPTH:
            raise LimitError(f"Tables are nested deeper than the limit of {MAX_TABLE_DEPTH}.")
        self._tables.append(_Table(self._parts))
        self._parts = []

    def start_cell(self) -> None:
        """Open a cell. Text outside the cells, such as a caption, gets a line of its own."""
        if self._tables:
            self._tables[-1].outer_parts += (BLOCK_BREAK, *self._parts)
            self._parts = []

    def end_cell(self, is_header: bool = False, column_span: str | None = None) -> None:
        """Close a cell; `column_span` is the value of its `colspan` attribute."""
        if not self._tables:
            self.write(" | ")
            return
        table = self._tables[-1]
        span = int(column_span[:3]) if column_span and column_span.isdecimal() else 1
        table.cells += (_join_parts(self._parts), *[""] * (min(span, _MAX_COLUMN_SPAN) - 1))
        table.header_cell_count += is_header and bool(table.cells[-min(span, len(table.cells))])
        self._parts = []

    def end_row(self) -> None:
        """Close a row, and write it or keep it as the header."""
        if not self._tables:
            self.write(BLOCK_BREAK)
            return
        table = self._tables[-1]
        cells, table.cells = table.cells, []
        if any(cells) and (roles := _detect_header(cells, table)):
            _write_unused_header(table)
            table.header, table.roles, table.is_header_used = cells, roles, False
        elif any(cells):
            line = _format_row(cells, table)
            # A column heading is repeated in each row, so the line may be longer than its cells.
            self._character_count += max(len(line) - sum(map(len, cells)), 0)
            table.outer_parts += (BLOCK_BREAK, line)
            table.row_count += 1
            table.is_header_used = True
        table.header_cell_count = 0

    def end_table(self) -> None:
        """Close the innermost table."""
        self.end_row()
        table = self._tables.pop()
        _write_unused_header(table)
        table.outer_parts += (BLOCK_BREAK, *self._parts, BLOCK_BREAK)
        self._parts = table.outer_parts

    def build(self) -> str:
        """Close any open tables, and return the text."""
        while self._tables:
            self.end_table()
        return _join_parts(self._parts)

    def _count_characters(self, text: str) -> None:
        self._character_count += len(text)
        if self._character_count > _MAX_RAW_CHARACTERS:
            raise LimitError(
                f"The note has over {MAX_CHARACTERS:,} characters. Send it as several notes."
            )


def collapse_whitespace(text: str) -> str:
    """Replace each run of markup whitespace in `text` with one space."""
    for character in "\t\r\n\f":
        text = text.replace(character, " ")
    while "  " in text:  # Several times faster than a regular expression.
        text = text.replace("  ", " ")
    return text


def _join_parts(parts: Iterable[str]) -> str:
    """Join `parts` with one line break for each run of block breaks, and strip each line."""
    blocks = (block.strip() for block in "".join(parts).replace("\xa0", " ").split(BLOCK_BREAK))
    return "\n".join(map(str.strip, "\n".join(filter(None, blocks)).split("\n")))


def _write_unused_header(table: _Table) -> None:
    """Keep the labels of a header without data rows, since they may be ordinary content."""
    if not table.is_header_used:
        pairs = zip(table.header, table.roles, strict=True)
        labels = (heading for heading, role in pairs if role is _Role.LABEL)
        table.outer_parts += (BLOCK_BREAK, " | ".join(labels))


def _detect_header(cells: list[str], table: _Table) -> list[_Role]:
    """Return the role of each column if `cells` are a header, or else an empty list."""
    filled_count = sum(map(bool, cells))
    is_marked = table.header_cell_count >= filled_count
    if filled_count < 2 or not (is_marked or (not table.row_count and not table.header)):
        return []
    if any(len(cell) > _MAX_HEADING_CHARACTERS for cell in cells):
        return []
    roles = [_get_role(cell) for cell in cells]
    known_count = filled_count - roles.count(_Role.LABEL)
    # "Diabetes | Yes | No" is a question with its options, unless it is marked as a header.
    is_question = roles[0] is _Role.LABEL and roles[1] in (_Role.YES, _Role.NO)
    is_evident = known_count >= 2 and 2 * known_count > filled_count and not is_question
    return roles if is_marked or is_evident else []


def _get_role(heading: str) -> _Role:
    if heading.lower() in ("no.", "#"):
        return _Role.GENERIC
    match = _HEADING.fullmatch(" ".join(re.findall(r"\w+", heading.lower())))
    return _Role[match.lastgroup] if match and match.lastgroup else _Role.LABEL


def _format_row(cells: list[str], table: _Table) -> str:
    """Return the text of a data row, or "" for one that is marked as entered in error."""
    if any(_RETRACTED.fullmatch(cell.lower()) for cell in cells if len(cell) < 20):
        return ""
    if len(cells) != len(table.roles):
        is_pair = len(cells) == 2 and all(cells)
        if is_pair and (table.header_cell_count == 1 or cells[1].lower() in ("yes", "no")):
            return f"{cells[0].removesuffix(':')}: {cells[1]}"
        separator = "\n" if any("\n" in cell for cell in cells) else " | "
        return separator.join(filter(None, cells))
    prefix = suffix = ""
    fields: list[str] = []
    finding_index = None
    has_relative = _Role.RELATIVE in table.roles
    for heading, role, cell in zip(table.header, table.roles, cells, strict=True):
        if not cell:
            continue
        value = cell[:_MAX_HEADING_CHARACTERS].lower()
        if role is _Role.RELATIVE:
            prefix = f"{cell}: {prefix}"
        elif role is _Role.SIDE and _SIDE.fullmatch(value):
            prefix += f"{cell} "
        elif role is _Role.STATUS and (status := _describe_status(value)):
            suffix = status
        elif role in (_Role.YES, _Role.NO) and value in _ANSWERS:
            is_own_word = role is _Role.NO and value in ("no", "n", "否", "无")
            if value in _AFFIRMED or is_own_word:
                suffix = ": yes" if role is _Role.YES else ": no"
            else:
                suffix = suffix or (": no" if role is _Role.YES else "")
        elif role is _Role.REACTION:
            fields.append(f"may cause {cell}")
        elif role is _Role.LABEL and value in _ANSWERS:
            fields.append(f"{heading}: {'yes' if value in _AFFIRMED else 'no'}")
        else:
            if not has_relative and _has_ended(role, value):
                suffix = suffix or ", resolved"
            if finding_index is None and role in (_Role.GENERIC, _Role.LABEL) and _is_text(cell):
                finding_index = len(fields)
            is_labelled = role is _Role.LABEL and not has_relative
            fields.append(f"{heading}: {cell}" if is_labelled else cell)
    if suffix == ", resolved" and "active" in (cell[:7].lower() for cell in cells):
        suffix = ""
    if not fields:
        return prefix.strip(": ")
    first_line, newline, rest = fields[finding_index or 0].partition("\n")
    if suffix == ", resolved" and _SMOKING.fullmatch(first_line.lower()):
        first_line, suffix = "Former smoker", ""
    fields[finding_index or 0] = f"{prefix}{first_line}{suffix}{newline}{rest}"
    return " | ".join(fields)


def _describe_status(value: str) -> str:
    """Return the words to put after a finding whose status is `value`, or "" if it is current."""
    if _ENDED.match(value):
        return ", resolved"
    if _REFUTED.match(value):
        return ", ruled out"
    return " suspected" if _UNCONFIRMED.match(value) else ""


def _has_ended(role: _Role, value: str) -> bool:
    if role is _Role.END_DATE:
        return value in _AFFIRMED or any(map(str.isdecimal, value))
    years = [int(year) for year in _YEAR.findall(value)] if role is _Role.PERIOD else []
    return len(years) == 2 and years[1] - years[0] >= _MIN_PERIOD_YEARS


def _is_text(cell: str) -> bool:
    """Return whether `cell` has words, unlike a row number, a date or a code."""
    return re.search(r"[^\W\d_]{2}", cell) is not None

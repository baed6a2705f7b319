"""Read notes from JSON and JSON Lines: `{"id", "text"}`, named sections, or FHIR."""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from icdserve.errors import InputError, LimitError
from icdserve.formats.document import Document, Sections, build_reference, replace_surrogates
from icdserve.formats.readers.fhir import read_fhir_documents
from icdserve.formats.readers.fields import (
    LINE_NUMBER_NAMES,
    STATUS_NAMES,
    TEXT_NAMES,
    check_status,
    describe_unread_text,
    parse_date,
    parse_setting,
    set_line_number,
)
from icdserve.formats.readers.headers import CONTEXT_COLUMNS, read_context
from icdserve.note import Section
from icdserve.spreadsheets.records import normalize_heading
from icdserve.utils.streams import ENCODING, UNDECODABLE, describe_encoding_error

MAX_JSON_CHARACTERS = 256 * 2**20
"""For a JSON file that is not JSON Lines, and so is parsed whole."""
_BASE_MAX_VALUES = 2**20
_MIN_CHARACTERS_PER_VALUE = 12
_STATUS_KEYS = frozenset(map(normalize_heading, STATUS_NAMES))
_LINE_NUMBER_KEYS = frozenset(map(normalize_heading, LINE_NUMBER_NAMES))
_REFERENCE_KEYS = (
    ("Patient", "subject", "subject"),
    ("Encounter", "encounter", "encounterid"),
    ("Encounter", "encounter", "encounter"),
)
_CONTEXT_FIELD_OF_KEY = {
    normalize_heading(key): name for name, keys in CONTEXT_COLUMNS.items() for key in reversed(keys)
}
_OTHER_TEXT_KEYS = frozenset(map(normalize_heading, TEXT_NAMES)) - {"text"}


def read_json_documents(
    lines: Iterable[str],
    name: str,
    stem: str,
    is_json_lines: bool,
    id_key: str,
    text_keys: tuple[str, ...],
    encoding: str = ENCODING,
) -> Iterator[Document]:
    """Yield the notes in the `lines` of the file `name`; `stem` starts a missing id.

    Each line is one value, unless the first line opens a value that spans the file.
    """
    numbered = ((n, line) for n, line in enumerate(lines, 1) if not line.isspace())
    head = list(islice(numbered, 2))
    if head and _opens_multiline_value([line for _, line in head], is_json_lines):
        text = _join_lines((line for _, line in chain(head, numbered)), name)
        value = _parse_decoded(text, head[0][0], encoding)
        del text
        yield from _read_items(value, stem, id_key, text_keys)
        return
    for number, line in chain(head, numbered):
        try:
            value = _parse_decoded(line, number, encoding)
        except InputError as error:
            yield Document(f"{stem}:{number}", error=f"{name}: {error}")
        else:
            yield from _read_items(value, f"{stem}:{number}", id_key, text_keys)


def parse_json(text: str, first_line: int = 1) -> object:
    """Parse `text`, which starts at line `first_line` of its file. Errors quote none of it."""
    # An empty object takes 3 characters of input and 70 bytes of memory.
    if len(text) > _BASE_MAX_VALUES:
        max_values = _BASE_MAX_VALUES + len(text) // _MIN_CHARACTERS_PER_VALUE
        if sum(map(text.count, "{[,")) > max_values:
            raise LimitError(f"the JSON from line {first_line} has over {max_values:,} values.")
    try:
        # Not strict: a raw tab in a note is common and unambiguous.
        return json.loads(text.removeprefix("\ufeff").rstrip(), strict=False)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"line {line}, column {error.colno} is not valid JSON.") from None
    except RecursionError, ValueError:
        raise InputError(
            f"the JSON from line {first_line} is nested too deeply or has too long a number."
        ) from None


def read_json_note(
    note: dict[str, Any], default_id: str = "", id_key: str = "", text_keys: tuple[str, ...] = ()
) -> Document:
    """Read `text` or `sections` and the metadata of `note`; an invalid one gets an `error`.

    `id_key` and `text_keys` name other fields for the id and the text.
    """
    return _read_fields(_normalize_keys(note), default_id, id_key, text_keys)


def _opens_multiline_value(head: list[str], is_json_lines: bool) -> bool:
    """Return whether the first of the two lines in `head` is the start of a longer value."""
    first = head[0].strip()
    if is_json_lines or len(head) < 2:
        return first in ("[", "{")
    if first.endswith(("[", "{", ",")):
        return True
    # If the second line is an object, the first is only a broken line of JSON Lines.
    is_unfinished = not first.endswith(("}", "]")) and not head[1].startswith("{")
    return is_unfinished or head[1].lstrip().startswith((",", "]", "}"))


def _join_lines(lines: Iterable[str], name: str) -> str:
    buffer = io.StringIO()
    for line in lines:
        buffer.write(line)
        if buffer.tell() > MAX_JSON_CHARACTERS:
            raise LimitError(
                f"{name} is over {MAX_JSON_CHARACTERS:,} characters. Write it as JSON Lines."
            )
    return buffer.getvalue()


def _parse_decoded(text: str, first_line: int, encoding: str) -> object:
    if (offset := text.find(UNDECODABLE)) >= 0:
        line = first_line + text.count("\n", 0, offset)
        raise InputError(describe_encoding_error(f"line {line}", encoding))
    return parse_json(text, first_line)


def _read_items(
    value: object, default_id: str, id_key: str, text_keys: tuple[str, ...]
) -> Iterator[Document]:
    for number, item in enumerate(value if isinstance(value, list) else [value], 1):
        id = f"{default_id}#{number}" if isinstance(value, list) else default_id
        try:
            if not isinstance(item, dict):
                raise InputError('A note is a JSON object, such as {"id": "1", "text": "..."}.')
            if "resourceType" in item:
                yield from read_fhir_documents(item, id)
                continue
            fields = _normalize_keys(item)
            document = _read_fields(fields, id, id_key, text_keys)
            if not (text_keys or document.error):
                _add_other_text(document, fields)
            yield document
        except InputError as error:
            yield Document(id, error=str(error))


def _normalize_keys(note: dict[str, Any]) -> dict[str, Any]:
    return {normalize_heading(key): value for key, value in note.items() if value is not None}


def _read_fields(
    fields: dict[str, Any], default_id: str, id_key: str, text_keys: tuple[str, ...]
) -> Document:
    document = Document(default_id, overrides_options=True)
    try:
        keys = [normalize_heading(id_key)] if id_key else ["id", "noteid"]
        if id_key and keys[0] not in fields:
            raise InputError(f"The note has no field {id_key!r}.")
        if id := next(filter(None, (_get_string(fields, key) for key in keys)), ""):
            document.id = id
            for key in fields.keys() & _LINE_NUMBER_KEYS:
                set_line_number(document, str(fields[key]))
        for resource_type, attribute, key in _REFERENCE_KEYS:
            if isinstance(fields.get(key), str | int):
                setattr(
                    document, attribute, build_reference(resource_type, _get_string(fields, key))
                )
        document.sections = (
            _read_chosen_fields(fields, text_keys) if text_keys else _read_sections(fields)
        )
        document.setting = parse_setting(_get_string(fields, "setting"))
        document.service_date = parse_date(_get_string(fields, "servicedate"))
        if not fields.keys().isdisjoint(_CONTEXT_FIELD_OF_KEY):
            read_context(document, _get_context_values(fields))
        for key in sorted(fields.keys() & _STATUS_KEYS):
            check_status(str(fields[key]))
    except InputError as error:
        document.error = str(error)
    return document


def _get_context_values(fields: dict[str, Any]) -> dict[str, str]:
    values = {}
    for key, name in _CONTEXT_FIELD_OF_KEY.items():
        if (value := fields.get(key)) is not None:
            items = value if isinstance(value, list) else [value]
            values[name] = replace_surrogates(" ".join(map(str, items)))
    return values


def _add_other_text(document: Document, fields: dict[str, Any]) -> None:
    """Add fields such as `report_text` as sections, and warn of prose in any other field."""
    unread = []
    for key, value in fields.items():
        if key in _OTHER_TEXT_KEYS and isinstance(value, str) and value.strip():
            document.sections += (_build_section(value, key),)
            document.extracted = True
        elif key != "text":
            unread.append((key, value))
    document.warnings += describe_unread_text(unread)


def _read_sections(fields: dict[str, Any]) -> Sections:
    text, sections = fields.get("text"), fields.get("sections")
    if text and sections:
        raise InputError("The note has both `text` and `sections`. Send one of them.")
    if isinstance(sections, dict) and sections:
        return tuple(_build_section(text, name) for name, text in sections.items())
    if isinstance(sections, list) and sections and all(isinstance(s, dict) for s in sections):
        return tuple(_build_section(each.get("text"), each.get("name") or "") for each in sections)
    if text is None or sections:
        raise InputError(
            "The note needs `text`, or `sections` as texts by name or as a list of "
            '{"name", "text"}. Name another field with --text-column.'
        )
    return (_build_section(text, ""),)


def _read_chosen_fields(fields: dict[str, Any], keys: tuple[str, ...]) -> Sections:
    if not any(normalize_heading(key) in fields for key in keys):
        raise InputError(f"The note has no field {' or '.join(map(repr, keys))}.")
    return tuple(
        _build_section(fields.get(normalize_heading(key)), key if len(keys) > 1 else "")
        for key in keys
    )


def _build_section(text: object, name: object) -> Section:
    if not isinstance(text, str | None) or not isinstance(name, str):
        raise InputError("A note's text and its sections' names must be strings.")
    return Section(replace_surrogates(text or ""), replace_surrogates(name))


def _get_string(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key, "")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int) or isinstance(value, bool):
        raise InputError(f"The field `{key}` must be a string.")
    return replace_surrogates(str(value))

"""Read a hospital's own labelled notes from JSON Lines, CSV, Excel or Parquet."""

import logging
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from icdserve.code_set import CodeSet
from icdserve.errors import InputError
from icdserve.formats.document import Document, replace_surrogates
from icdserve.formats.readers.json import parse_json, read_json_note
from icdserve.formats.readers.table import parse_identifier, read_table_rows
from icdserve.model.files import compute_sha256
from icdserve.releases.installed import load_default_code_set
from icdserve.spreadsheets.excel import WORKBOOK_SUFFIXES
from icdserve.spreadsheets.records import normalize_heading
from icdserve.tables import read_codes
from icdserve.utils.streams import get_suffix, open_bytes, read_lines
from icdserve_training.corpora.corpus import Corpus, Example
from icdserve_training.corpora.disk_store import ExampleStore
from icdserve_training.corpora.json_items import stream_json_items
from icdserve_training.corpora.labels import LabelParser
from icdserve_training.corpora.settings import DataSettings
from icdserve_training.corpora.views import ExampleView, count_patient_overlap, split_by_patient

SOURCES = (
    "The owner's own notes and codes. The model contains words from them, so the terms that "
    "govern those notes govern it too."
)
MAX_REPORTED_ERRORS = 20
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv", ".parquet", *WORKBOOK_SUFFIXES)
_CODES = (
    *("codes", "icd_codes", "icd10_codes", "icd9_codes", "diagnosis_codes", "labels"),
    *("code", "icd_code", "icd10_code", "icd9_code", "diagnosis_code", "icd", "icd10"),
    *("诊断编码", "疾病编码", "ICD编码", "编码"),
)
_PATIENTS = ("patient_id", "subject_id", "mrn", "patient", "subject", "患者id", "患者编号")
_DEV = re.compile(r"(?<![a-z])(dev|val|valid|validation)(?![a-z])", re.IGNORECASE)
_TEST = re.compile(r"(?<![a-z])test(?![a-z])", re.IGNORECASE)

log = logging.getLogger(__name__)


class _Row(NamedTuple):
    number: int
    document: Document
    codes: object = None
    spans: object = None
    patient: str = ""
    rejected: object = None


def read_notes(settings: DataSettings, data: Path, work_directory: Path) -> Corpus:
    """Return the corpus in the file or directory `data`. Files named `*dev*` are the dev split."""
    table = load_code_table(settings, _get_data_directory(data))
    files = _list_note_files(settings, data)
    dev_files = [path for path in files if data.is_dir() and _DEV.search(path.name)]
    train_files = [path for path in files if path not in dev_files]
    if not train_files:
        raise InputError(f"Every file in {data} has dev or test in its name. Add one to train on.")
    examples, sizes = read_labelled_notes(train_files + dev_files, settings, table, work_directory)
    if not dev_files:
        train, dev = split_by_patient(examples, settings.dev_share)
        return Corpus(settings.language, table, train, dev, sources=SOURCES)
    count = sum(sizes[: len(train_files)])
    train, dev = ExampleView(examples)[:count], ExampleView(examples)[count:]
    if overlap := count_patient_overlap(train, dev):
        raise InputError(
            f"{overlap:,} dev notes are of patients who have training notes too, which would "
            "inflate the scores. Move each patient to one side, or give one file to be split."
        )
    return Corpus(settings.language, table, train, dev, sources=SOURCES)


def compute_notes_digest(settings: DataSettings, data: Path) -> str:
    """Return the SHA-256 of each file that `read_notes` reads, or "" for a published corpus."""
    if settings.corpus != "notes":
        return ""
    table = [_get_data_directory(data) / settings.codes] if settings.codes else []
    files = (*table, *_list_note_files(settings, data))
    return " ".join(compute_sha256(path) for path in files if path.is_file())


def _get_data_directory(data: Path) -> Path:
    return data if data.is_dir() else data.parent


def _list_note_files(settings: DataSettings, data: Path) -> list[Path]:
    files = list_labelled_files(
        data, exclude=settings.codes and _get_data_directory(data) / settings.codes
    )
    return [path for path in files if not (data.is_dir() and _TEST.search(path.name))]


def load_code_table(settings: DataSettings, directory: Path) -> CodeSet:
    """Return the table `settings.codes`, relative to `directory`, or ICD-10-CM for English."""
    if settings.codes:
        return read_codes(directory / settings.codes, settings.codes_encoding)
    if settings.language != "en":
        raise InputError(
            f"Notes in {settings.language!r} need a code table with names in that language. "
            "Give its path with --codes, or as `codes` in the recipe's [data] table."
        )
    return load_default_code_set()


def list_labelled_files(data: Path, exclude: Path | None = None) -> list[Path]:
    """Return `data` if it is a file, else the supported files in it other than `exclude`."""
    if not data.exists():
        raise InputError(f"There is no file or directory {data}.")
    if not data.is_dir():
        return [data]
    files = [
        path
        for path in sorted(data.iterdir())
        if get_suffix(path.name) in _JSON_LINES + _TABLES
        and not path.name.startswith((".", "~$"))
        and not (exclude and path.samefile(exclude))
    ]
    if not files:
        raise InputError(f"{data} holds no JSON Lines, CSV, Excel or Parquet file.")
    return files


def read_labelled_notes(
    files: Sequence[Path], settings: DataSettings, table: CodeSet | None, work_directory: Path
) -> tuple[ExampleStore, list[int]]:
    """Return the examples of all `files`, and the number from each.

    Codes are validated against `table`, if given. One InputError lists all the invalid rows.
    """
    label_parser, errors = LabelParser(table), _ErrorCollector()
    sources, rows, ids = array("i"), array("q"), array("q")

    def generate_examples() -> Iterator[Example]:
        for source, path in enumerate(files):
            for row in _read_rows(path, settings):
                try:
                    example = _parse_example(row, label_parser)
                except InputError as error:
                    errors.add(f"{path.name}, row {row.number}: {error}")
                    continue
                sources.append(source)
                rows.append(row.number)
                ids.append(hash(example.note.id))
                yield example

    store = ExampleStore(generate_examples(), work_directory)
    order = np.argsort(ids, kind="stable")
    for index in np.flatnonzero(np.diff(np.asarray(ids)[order]) == 0):
        first, second = order[index], order[index + 1]
        if store[first].note.id == store[second].note.id:
            errors.add(
                f"{files[sources[second]].name}, row {rows[second]}: It has the id of "
                f"{files[sources[first]].name}, row {rows[first]}. A note is one row, "
                "with all its codes."
            )
    errors.raise_if_any()
    if not store:
        raise InputError(f"{', '.join(path.name for path in files[:3])} holds no notes.")
    if label_parser.completed:
        pairs = ", ".join(
            f"{old} as {new}" for (old, new), _ in label_parser.completed.most_common(5)
        )
        count = f"{label_parser.completed.total():,}"
        log.warning("Labels that the table holds incomplete or split: %s. Read %s.", count, pairs)
    return store, np.bincount(sources, minlength=len(files)).tolist()


class _ErrorCollector:
    def __init__(self) -> None:
        self._messages: list[str] = []
        self._count = 0

    def add(self, message: str) -> None:
        self._count += 1
        if self._count <= MAX_REPORTED_ERRORS:
            self._messages.append(message)

    def raise_if_any(self) -> None:
        if self._count > len(self._messages):
            self._messages.append(f"And {self._count - len(self._messages):,} more rows.")
        if self._count:
            raise InputError("\n".join(self._messages))


def _parse_example(row: _Row, label_parser: LabelParser) -> Example:
    if row.document.error:
        raise InputError(row.document.error)
    note = row.document.note.validate()
    codes = label_parser.parse_codes(row.codes)
    spans = label_parser.parse_spans(row.spans, note, codes)
    rejected = None if row.rejected is None else label_parser.parse_codes(row.rejected)
    return Example(note, codes, spans, row.patient, row.document.setting, rejected)


def _read_rows(path: Path, settings: DataSettings) -> Iterator[_Row]:
    read = _read_json_rows if get_suffix(path.name) in _JSON_LINES else _read_table_rows
    with open_bytes(path) as stream:
        yield from read(stream, path.name, settings)


def _read_json_rows(stream: IO[bytes], name: str, settings: DataSettings) -> Iterator[_Row]:
    lines = enumerate(read_lines(stream, name, settings.encoding), 1)
    filled = ((number, line) for number, line in lines if not line.isspace())
    for position, (number, line) in enumerate(filled):
        if position == 0 and line.lstrip().startswith("["):
            items = stream_json_items(chain([line], (rest for _, rest in filled)), "item", name)
            yield from (_parse_json_row(each, n, name, settings) for n, each in enumerate(items, 1))
            return
        try:
            yield _parse_json_row(parse_json(line, number), number, name, settings)
        except InputError as error:
            yield _Row(number, Document("", error=f"{error} Write one note on each line."))


def _parse_json_row(value: object, number: int, name: str, settings: DataSettings) -> _Row:
    if not isinstance(value, dict):
        message = 'A note is a JSON object, such as {"text": "...", "codes": ["I10"]}.'
        return _Row(number, Document("", error=message))
    document = read_json_note(value, f"{name}:{number}", settings.id_column, settings.text_columns)
    fields = {normalize_heading(key): each for key, each in value.items()}
    present = partial(filter, fields.__contains__)
    code_keys = list(present(map(normalize_heading, settings.code_columns or _CODES)))
    if not code_keys and not document.error:
        document.error = "The note has no `codes`. Write [] for a note that has none."
    codes = [fields[key] for key in (code_keys if settings.code_columns else code_keys[:1])]
    patient_key = next(present(map(normalize_heading, _get_patient_headings(settings))), None)
    if settings.patient_column and patient_key is None:
        document.error = f"The note has no field {settings.patient_column!r}."
    patient = fields[patient_key] if patient_key else None
    return _Row(
        number,
        document,
        [code for each in codes for code in (each if isinstance(each, list) else [each])],
        fields.get("spans"),
        "" if patient is None else replace_surrogates(str(patient)).strip(),
        fields.get("rejected"),
    )


def _read_table_rows(stream: IO[bytes], name: str, settings: DataSettings) -> Iterator[_Row]:
    chosen = {f"codes{n}": (heading,) for n, heading in enumerate(settings.code_columns)}
    codes: Mapping[str, Sequence[str]] = chosen or {"codes": _CODES}
    extra_columns = {**codes, "patient": _get_patient_headings(settings), "spans": ("spans",)}
    required = [*codes, "patient"] if settings.patient_column else [*codes]
    for document, (row, fields, message) in read_table_rows(
        stream,
        name,
        name,
        settings.encoding,
        settings.id_column,
        settings.text_columns,
        extra_columns,
    ):
        if missing_headings := next(
            (extra_columns[key] for key in required if key not in fields), None
        ):
            raise InputError(f"{name} has no column named {' or '.join(missing_headings[:2])}.")
        if document.extracted and fields.get("spans", "").strip("[] "):
            message = "Spans need plain text, and this note is HTML or RTF."
        document.error = message or document.error
        patient = parse_identifier(fields.get("patient", ""))
        yield _Row(row.number, document, [fields[k] for k in codes], fields.get("spans"), patient)


def _get_patient_headings(settings: DataSettings) -> Sequence[str]:
    return (settings.patient_column,) if settings.patient_column else _PATIENTS

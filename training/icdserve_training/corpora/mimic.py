"""Read MIMIC-III and MIMIC-IV: one example per admission, of its discharge summaries and codes."""

import logging
import sqlite3
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from icdserve.code_set import ICD9CM, ICD10CM, CodeSet, Entry
from icdserve.errors import InputError
from icdserve.note import Note, Section
from icdserve.spreadsheets.records import read_records, read_rows
from icdserve.spreadsheets.rows import Number
from icdserve.tables import read_codes
from icdserve.utils.streams import get_suffix
from icdserve_training.corpora.corpus import Corpus, Example
from icdserve_training.corpora.disk_store import ExampleStore
from icdserve_training.corpora.settings import DataSettings
from icdserve_training.corpora.views import ExampleView, count_patient_overlap, split_by_patient

SOURCES = (
    "{} (Johnson et al.), coded at Beth Israel Deaconess Medical Center. PhysioNet's data use "
    "agreement covers this model, which holds words from the notes."
)
_ADMISSION = {"admission": ["hadm_id"], "patient": ["subject_id"]}
_CODE = {"code": ["icd_code", "icd9_code"], "version": ["icd_version"]}
_NOTE = {
    **_ADMISSION,
    "text": ["text"],
    "order": ["note_seq", "row_id"],
    "category": ["category"],
    "description": ["description"],
    "error": ["iserror"],
}
_SECTIONS_QUERY = "SELECT patient, text FROM note WHERE admission = ? ORDER BY addendum, position"
_SPLIT_NAMES = {"train": "train", "dev": "dev", "val": "dev", "test": "test"}

log = logging.getLogger(__name__)


def read_mimic(settings: DataSettings, data: Path, work_directory: Path) -> Corpus:
    """Return the corpus under `data`, backed by a temporary file in `work_directory`."""
    is_mimic3 = settings.corpus == "mimic3"
    title, version = ("MIMIC-III", 9) if is_mimic3 else ("MIMIC-IV", settings.icd_version)
    notes = _find_table(data, "noteevents" if is_mimic3 else "discharge")
    diagnoses = _find_table(data, "diagnoses_icd")
    published = (
        _read_published_splits(data / settings.splits, settings) if settings.splits else None
    )
    if settings.codes:
        table = read_codes(data / settings.codes, settings.codes_encoding)
    else:
        table = _read_code_dictionary(_find_table(data, "d_icd_diagnoses"), version, title)
    admissions = array("q")

    def generate_examples() -> Iterator[Example]:
        for example in _join_admissions(notes, diagnoses, version, table, work_directory):
            admissions.append(int(example.note.id))
            yield example

    store = ExampleStore(generate_examples(), work_directory)
    if not store:
        raise InputError(f"No admission has both a discharge summary and an ICD-{version} code.")
    if published is None:
        train, dev = split_by_patient(store, settings.dev_share)
    else:
        train, dev = (
            ExampleView(store, indices=np.flatnonzero(np.isin(admissions, published[split])))
            for split in ("train", settings.held_out)
        )
        if not train or not dev:
            raise InputError(
                f"{settings.splits} lists no train or no {settings.held_out} admission of "
                f"{title} with ICD-{version} codes."
            )
        if overlap := count_patient_overlap(train, dev):
            log.warning("The published lists hold out %d notes of training patients.", overlap)
    return Corpus("en", table, train, dev, sources=SOURCES.format(title))


def _find_table(data: Path, name: str) -> Path:
    paths = [
        path
        for pattern in ("*", "*/*", "*/*/*", "*/*/*/*")
        for path in sorted(data.glob(pattern))
        if path.name.lower().partition(".")[0] == name
        and get_suffix(path.name) in (".csv", ".tsv", ".parquet")
    ]
    if not paths:
        raise InputError(
            f"{data} holds no table {name}. MIMIC needs PhysioNet's credentials, so "
            "`icdserve fetch` cannot get it: download it from physionet.org into that directory."
        )
    if len({path.parent for path in paths}) > 1:
        raise InputError(
            f"{data} holds {name} in several directories. Name one release's directory."
        )
    return paths[0]


def _read_code_dictionary(path: Path, version: int, release: str) -> CodeSet:
    names = {
        code: fields["name"]
        for code, fields, _ in _read_coded_rows(path, {"name": ["long_title"]}, version)
    }
    entries = [Entry(code, names[code] or code) for code in sorted(names)]
    return CodeSet(entries, ICD9CM if version == 9 else ICD10CM, release)


def _read_coded_rows(
    path: Path, columns: dict[str, list[str]], version: int
) -> Iterator[tuple[str, dict[str, str], str]]:
    """Yield the dotted code, fields and location of each row with a code of ICD `version`."""
    for fields, location in _read_valid_rows(path, columns | _CODE, ["version"]):
        code = fields["code"].strip().upper().replace(".", "")
        if not code or _parse_integer(fields.get("version", "9"), location) != version:
            continue
        if isinstance(fields["code"], Number) or len(code) < 3:
            raise InputError(
                f"{location}: the code has lost its leading zeros. Store codes as text."
            )
        length = 4 if version == 9 and code[0] == "E" else 3
        yield f"{code[:length]}.{code[length:]}".rstrip("."), fields, location


def _read_valid_rows(
    path: Path, columns: dict[str, list[str]], optional: list[str]
) -> Iterator[tuple[dict[str, str], str]]:
    for row, fields, error_message in read_records(path, columns, optional):
        if error_message:
            raise InputError(f"{path.name}, {row.location}: {error_message}")
        yield fields, f"{path.name}, {row.location}"


def _read_summaries(path: Path) -> Iterator[tuple[int, bool, int, int, str]]:
    for fields, location in _read_valid_rows(
        path, _NOTE, ["order", "category", "description", "error"]
    ):
        if (
            fields.get("category", "discharge summary").strip().lower() == "discharge summary"
            and fields.get("error", "").strip() not in ("1", "1.0")
            and fields["admission"].strip()
            and fields["text"].strip()
        ):
            yield (
                _parse_integer(fields["admission"], location),
                fields.get("description", "").strip().lower() == "addendum",
                _parse_integer(fields.get("order", "0"), location),
                _parse_integer(fields["patient"], location),
                fields["text"],
            )


def _join_admissions(
    notes: Path, diagnoses: Path, version: int, table: CodeSet, work_directory: Path
) -> Iterator[Example]:
    """Join `notes` and `diagnoses` in SQLite on disk, since neither is sorted by admission."""
    work_directory.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=work_directory) as directory,
        closing(sqlite3.connect(Path(directory, "join.sqlite"))) as database,
    ):
        database.executescript("""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE note (admission, addendum, position, patient, text);
            CREATE INDEX by_admission ON note (admission, addendum, position);
            CREATE TABLE label (admission, code, PRIMARY KEY (admission, code)) WITHOUT ROWID;
        """)
        database.executemany("INSERT INTO note VALUES (?, ?, ?, ?, ?)", _read_summaries(notes))
        database.executemany(
            "INSERT OR IGNORE INTO label VALUES (?, ?)",
            (
                (
                    _parse_integer(fields["admission"], location),
                    (table.find(code) or Entry(code, "")).code,
                )
                for code, fields, location in _read_coded_rows(diagnoses, _ADMISSION, version)
            ),
        )
        for (id,) in database.execute("SELECT DISTINCT admission FROM note ORDER BY 1"):
            labels = database.execute("SELECT code FROM label WHERE admission = ? ORDER BY 1", [id])
            if codes := tuple(code for (code,) in labels):
                rows = database.execute(_SECTIONS_QUERY, [id]).fetchall()
                note = Note(tuple(Section(text) for _, text in rows), str(id))
                yield Example(note, codes, patient=str(rows[0][0]))


def _read_published_splits(path: Path, settings: DataSettings) -> dict[str, list[int]]:
    """Return admission ids by split, from CAML's directory of lists or Edin et al.'s table."""
    splits: dict[str, list[int]] = {"train": [], "dev": [], "test": []}
    if path.is_dir():
        size = "50" if settings.commonest == 50 else "full"
        for split in ("train", settings.held_out):
            file = path / f"{split}_{size}_hadm_ids.csv"
            splits[split] = [
                _parse_integer(row.cells[0], f"{file.name}, {row.location}")
                for row in read_rows(file)
                if row.cells[0].strip().lower() != "hadm_id"
            ]
        return splits
    columns = {"admission": ["hadm_id", "_id"], "split": ["split"]}
    feather = get_suffix(path.name) == ".feather"
    for fields, location in (
        _read_feather_rows(path) if feather else _read_valid_rows(path, columns, [])
    ):
        if (name := _SPLIT_NAMES.get(fields["split"].strip().lower())) is None:
            raise InputError(f"{location}: the split must be train, dev, val or test.")
        splits[name].append(_parse_integer(fields["admission"], location))
    return splits


def _read_feather_rows(path: Path) -> Iterator[tuple[dict[str, str], str]]:
    import pyarrow.feather

    try:
        rows = pyarrow.feather.read_table(path, ["_id", "split"]).to_pylist()
    except pyarrow.ArrowInvalid:
        raise InputError(f"{path.name} is no Feather file with columns _id and split.") from None
    for number, row in enumerate(rows, 1):
        yield (
            {"admission": str(row["_id"]), "split": str(row["split"])},
            f"{path.name}, row {number}",
        )


def _parse_integer(cell: str, location: str) -> int:
    """Parse `cell`, accepting 100001.0, which pandas writes for a column with missing values."""
    digits = cell.strip().removesuffix(".0")
    if not digits.isdecimal() or len(digits) > 18:
        raise InputError(f"{location}: an id or a version is not a whole number.")
    return int(digits)

import csv
import gzip
import json
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.synthetic_notes import write_lines

from icdserve.errors import InputError
from icdserve.note import Note, Section
from icdserve_training.corpora import DataSettings, Example, Span, load_corpus
from icdserve_training.corpora.disk_store import ExampleStore
from icdserve_training.corpora.views import ExampleView

TABLE = """code,name
E11,Type 2 diabetes mellitus
E11.9,Type 2 diabetes mellitus without complications
I10,Essential hypertension
J18.9,"Pneumonia, unspecified organism"
M10.9,"Gout, unspecified"
"""
ROWS = [
    {
        "id": "007",
        "patient": "p1",
        "text": 'Gout, "severe".\nHypertension 😷.',
        "codes": ["M10.9", "I10"],
        "spans": [{"code": "I10", "section": 0, "start": 16, "end": 28}],
    },
    {"id": "8", "patient": "p2", "text": "Well.", "codes": [], "spans": []},
]
EXAMPLES = [
    Example(Note.of(ROWS[0]["text"], "007"), ("M10.9", "I10"), (Span("I10", ((16, 28),)),), "p1"),
    Example(Note.of("Well.", "8"), (), (), "p2"),
]


@pytest.fixture
def load(tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)

    def load(name="", **settings):
        settings = {"corpus": "notes", "codes": "table.csv", "dev_share": 0} | settings
        return load_corpus(DataSettings(**settings), tmp_path / name, tmp_path / "work")

    return load


def generate_numbered_notes(count, start=0, text="Gout."):
    for n in range(start, start + count):
        yield {"id": n, "patient_id": n // 3, "text": text, "codes": ["M10.9"]}


@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz", "json", "csv", "parquet"])
def test_every_format_gives_the_same_examples(load, tmp_path, kind):
    path = tmp_path / f"notes.{kind}"
    if kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), path)
    elif kind == "json":
        path.write_text(json.dumps(ROWS, indent=1))
    elif kind == "csv":
        with path.open("w", newline="") as file:
            writer = csv.writer(file, delimiter=";")
            writer.writerows(
                [["Coded notes"], [], ["Note ID", "MRN", "TEXT", "ICD Codes", "Spans"]]
            )
            for row in ROWS:
                cells = [row["id"], row["patient"], row["text"], "; ".join(row["codes"])]
                writer.writerow([*cells, json.dumps(row["spans"])])
    else:
        write_lines(path, ROWS)
        if kind.endswith("gz"):
            path.write_bytes(gzip.compress(path.read_bytes()))
    assert list(load(path.name).train) == EXAMPLES
    assert list(load().train) == EXAMPLES
    assert not list((tmp_path / "work").iterdir())


@pytest.mark.parametrize(
    "cell",
    [
        "M10.9;I10",
        "m109 i10",
        "['M10.9', 'I10']",
        "{M10.9,I10}",
        "Ｍ10.9，I10、I10",
        "M10.9 | I10.",
    ],
)
def test_code_lists_accept_common_separators(load, tmp_path, cell):
    (tmp_path / "notes.csv").write_text(f'text,codes\nGout.,"{cell}"\n')
    assert load().train[0].codes == ("M10.9", "I10")


def test_a_chinese_table_with_daggers(load, tmp_path):
    (tmp_path / "table.csv").write_text("E11.201+N08.3*,2型糖尿病肾病\nI10.x00,高血压\n")
    notes = "住院号,病历,诊断编码\n1,高血压,E11.201 +N08.3* I10.X00\n"
    (tmp_path / "notes.csv").write_text(notes, "gb18030")
    assert load(language="zh", encoding="gbk").train[0].codes == ("E11.201+N08.3*", "I10.x00")
    with pytest.raises(InputError, match="need a code table"):
        load(language="zh", codes=None)


def test_chosen_columns_and_spans_in_sections(load, tmp_path):
    spans = '"[{""code"": ""i10"", ""section"": ""plan"", ""start"": 0, ""end"": 3}]"'
    (tmp_path / "n.csv").write_text(f"k,who,hpi,plan,dx1,dx2,spans\n1,9,Gout,HTN,M10.9,I10,{spans}")
    columns = {"text_columns": ["hpi", "plan"], "code_columns": ["dx1", "dx2"]}
    (example,) = load(id_column="k", patient_column="who", **columns).train
    note = Note((Section("Gout", "hpi"), Section("HTN", "plan")), "1")
    assert example == Example(note, ("M10.9", "I10"), (Span("I10", ((0, 3),), 1),), "9")


def test_incomplete_code_is_completed_with_a_warning(load, tmp_path, caplog):
    write_lines(tmp_path / "notes.jsonl", [{"text": "Diabetes.", "codes": ["E11", "i10"]}])
    assert load().train[0].codes == ("E11.9", "I10")
    assert "split: 1. Read E11 as E11.9." in caplog.text


def test_all_errors_are_listed_by_row_without_patient_text(load, tmp_path):
    def create_row_with_span(**span):
        return {"text": "Smith", "codes": ["I10"], "spans": [{"code": "I10", "start": 0} | span]}

    rows = [
        ({"id": 1, "text": "Smith", "codes": ["I10"]}, ""),
        ({"text": "Smith", "codes": ["I10", "Q99.99"]}, "no reportable code Q99.99"),
        ({"id": "1", "text": "Smith", "codes": []}, "the id of notes.jsonl, row 1"),
        ({"text": "I10", "codes": "Smith has gout"}, "not a code"),
        ({"text": "Smith"}, "no `codes`"),
        ({"text": " ", "codes": []}, "empty"),
        (create_row_with_span(end=6), "end <= 5"),
        (create_row_with_span(end=2, code="M10.9"), "not among"),
        (create_row_with_span(end=2, section=1), "no section"),
        (create_row_with_span(end=2, text="Smi"), "not what its offsets give"),
        ({"text": "Smith", "codes": [["I10"]]}, "list of strings"),
        (["Smith"], "JSON object"),
    ]
    write_lines(tmp_path / "notes.jsonl", [row for row, _ in rows])
    with pytest.raises(InputError) as caught:
        load()
    errors = dict(line.split(": ", 1) for line in str(caught.value).splitlines())
    assert len(errors) == len(rows) - 1
    for number, (_, message) in enumerate(rows[1:], 2):
        assert message in errors[f"notes.jsonl, row {number}"]
    assert "Smith" not in str(caught.value)


def test_icd9_codes_stored_as_numbers_are_rejected(load, tmp_path):
    (tmp_path / "table.csv").write_text("code,name\n250.0,Diabetes\n250.00,Type 2\nV10,History\n")
    write_lines(tmp_path / "notes.jsonl", [{"text": "Diabetes.", "codes": [250.00]}])
    with pytest.raises(InputError, match="stored as a number"):
        load()


def test_patient_split_is_stable_as_notes_are_added(load, tmp_path):
    def load_patient_ids(count):
        write_lines(tmp_path / "notes.jsonl", generate_numbered_notes(count))
        corpus = load(dev_share=0.2)
        assert len(corpus.train) + len(corpus.dev) == count
        return [{example.patient for example in split} for split in (corpus.train, corpus.dev)]

    (train, dev), (later_train, later_dev) = load_patient_ids(300), load_patient_ids(900)
    assert not later_train & later_dev
    assert train <= later_train and dev <= later_dev
    assert 40 < len(later_dev) < 80


def test_named_splits(load, tmp_path):
    write_lines(tmp_path / "train.jsonl", generate_numbered_notes(6))
    write_lines(tmp_path / "notes_dev.jsonl", generate_numbered_notes(3, start=6))
    write_lines(tmp_path / "test.jsonl", generate_numbered_notes(3, start=9))
    assert (len(load().train), len(load().dev)) == (6, 3)
    assert (len(load(with_dev=True).train), len(load(with_dev=True).dev)) == (9, 0)
    write_lines(tmp_path / "train.jsonl", generate_numbered_notes(5))
    write_lines(tmp_path / "notes_dev.jsonl", generate_numbered_notes(3, start=5))
    with pytest.raises(InputError, match="1 dev notes are of patients"):
        load()


def test_code_set_is_restricted_by_training_labels_only(load, tmp_path):
    def rows(*labels):
        return [{"text": "x", "codes": codes.split()} for codes in labels]

    write_lines(tmp_path / "train.jsonl", rows("I10 M10.9", "I10", "E11.9"))
    write_lines(tmp_path / "dev.jsonl", rows("J18.9", "J18.9", "J18.9 I10"))
    seen = load(seen_only=True)
    assert list(seen.codes.by_code) == ["E11.9", "I10", "M10.9"]
    assert seen.dev[2].codes == ("J18.9", "I10")
    commonest = load(commonest=1)
    assert list(commonest.codes.by_code) == ["I10"]
    assert [example.codes for example in ExampleView(commonest.train, commonest.dev)] == [
        ("I10",)
    ] * 3


def test_smaller_sample_is_a_subset_of_a_larger_one(load, tmp_path):
    write_lines(tmp_path / "notes.jsonl", generate_numbered_notes(100))
    tenth, half = ({each.note.id for each in load(share=share).train} for share in (0.1, 0.5))
    assert (len(tenth), len(half)) == (10, 50)
    assert tenth < half


def test_memory_stays_flat_as_the_corpus_grows_tenfold(load, tmp_path):
    def measure_peak_bytes(count):
        write_lines(tmp_path / "notes.jsonl", generate_numbered_notes(count, text="Gout. " * 2000))
        tracemalloc.start()
        try:
            assert sum(1 for _ in load().train) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    small = measure_peak_bytes(100)
    assert measure_peak_bytes(1000) - small < 900 * 200  # A note has 12,000 bytes.


@given(st.lists(st.text(), min_size=1, max_size=5))
def test_example_store_round_trips(tmp_path_factory, texts):
    examples = [Example(Note.of(text, text), (text,), (Span(text, ((0, 1),)),)) for text in texts]
    store = ExampleStore(examples, tmp_path_factory.getbasetemp())
    assert (list(store), store[-1], list(store[1:])) == (examples, examples[-1], examples[1:])

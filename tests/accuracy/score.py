"""Score the default model and a Chinese table-built model on the model-labelled checks.

    python -m tests.accuracy.score DATA [--half fixing|heldout] [--errors] [SET...]

DATA is the directory of public data sets.
Errors are shown for the development (`fixing`) splits only.
"""

import argparse
import csv
import json
import tempfile
from collections import Counter
from datetime import date
from functools import cache
from pathlib import Path

from icdserve import Coder, Note, Section
from icdserve.building.builder import build_model
from icdserve.tables import read_codes

CASES = Path(__file__).parent / "data"
LANGUAGES = {"short-en": "en", "aci": "en", "short-zh": "zh", "discharge-zh": "zh"}
SERVICE_DATE = date(2026, 6, 1)
"""The English labels are codes of the release that was valid on this date."""
CHINESE_TABLE = "icd10-cn/ICD10国临版v2.0.dat"


@cache
def build_table_coder(table, language):
    with tempfile.TemporaryDirectory() as directory:
        build_model(read_codes(table), language, (), Path(directory, table.stem))
        return Coder.load(Path(directory, table.stem))


@cache
def load_english_coder():
    return Coder.load()


def load_coder(language, data):
    return (
        load_english_coder()
        if language == "en"
        else build_table_coder(data / CHINESE_TABLE, language)
    )


def read_cases(name, half, data):
    """Yield the note, setting and codes of each case in the split `half` of the set `name`."""
    visits = {}
    if name == "aci":
        with (data / "aci-bench" / "train.csv").open(encoding="utf-8") as file:
            visits = {row["encounter_id"]: row["note"] for row in csv.DictReader(file)}
    for line in (CASES / f"{name}.{half}.jsonl").read_text("utf-8").splitlines():
        case = json.loads(line)
        sections = case.get("sections") or [{"text": case.get("text") or visits[case["id"]]}]
        note = Note(tuple(Section(**section) for section in sections), case["id"])
        yield note, case["setting"], set(case["codes"])


def score_cases(coder, labelled, show_errors=False):
    """Return the counts of correct, extra and missed codes over the `labelled` cases."""
    counts = Counter()
    for note, setting, expected in labelled:
        result = coder.code(note, setting=setting, service_date=SERVICE_DATE)
        actual = {code.code for code in result.codes}
        counts += count_agreement(actual, expected)
        if show_errors and actual != expected:
            _print_errors(coder, note, result, expected)
    return counts


def count_agreement(actual, expected):
    return Counter(
        correct=len(actual & expected), extra=len(actual - expected), missed=len(expected - actual)
    )


def compute_micro_f1(counts):
    return 2 * counts["correct"] / (2 * counts["correct"] + counts["extra"] + counts["missed"])


def _print_errors(coder, note, result, expected):
    print(note.id, note.sections[-1].text if len(note.sections[-1].text) < 400 else "")
    names = dict(zip(coder.model.codes, coder.model.names, strict=True))
    for code in result.codes:
        if code.code not in expected:
            print("   extra ", code.code, code.name, [each.text for each in code.evidence])
    reasons = {
        code.code: code.reason or "candidate" for code in result.excluded + result.candidates
    }
    for code in sorted(expected - {code.code for code in result.codes}):
        print("   missed", code, names[code], reasons.get(code, ""))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=list(LANGUAGES))
    parser.add_argument("--half", choices=["fixing", "heldout"], default="fixing")
    parser.add_argument("--errors", action="store_true")
    options = parser.parse_intermixed_args()
    if options.errors and options.half != "fixing":
        parser.error("--errors is not allowed on the held-out splits")
    for name in options.sets:
        coder = load_coder(LANGUAGES[name], options.data)
        counts = score_cases(coder, read_cases(name, options.half, options.data), options.errors)
        print(f"{name} {options.half}: micro F1 {compute_micro_f1(counts):.3f} {dict(counts)}")


if __name__ == "__main__":
    main()

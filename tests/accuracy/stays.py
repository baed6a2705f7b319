"""Score encounter coding on the model-labelled stays.

    python -m tests.accuracy.stays [--half fixing|heldout] [--errors] [--cost]

Errors are shown for the development (`fixing`) split only.
"""

import argparse
import json
import time
from collections import Counter

from tests.accuracy.score import CASES, compute_micro_f1, count_agreement, load_english_coder

from icdserve import Note

_PATIENT_FIELDS = ("age", "sex", "admission_date", "discharge_date")


def read_stays(half):
    """Yield the notes of each stay in the split `half`, and its indicators by code, in order."""
    for line in (CASES / f"stays-en.{half}.jsonl").read_text("utf-8").splitlines():
        stay = json.loads(line)
        patient = {name: stay[name] for name in _PATIENT_FIELDS}
        notes = [Note.of(note.pop("text"), **note, **patient) for note in stay["notes"]]
        yield notes, dict(stay["claim"])


def score_stays(coder, half, show_errors=False):
    """Return micro F1, that of the union of the notes' codes, and two fractions correct."""
    merged, union, counts = Counter(), Counter(), Counter()
    for notes, expected in read_stays(half):
        result = coder.code_encounter(notes, setting="inpatient")
        singles = [coder.code(note, setting="inpatient") for note in notes]
        merged += count_agreement({code.code for code in result.codes}, set(expected))
        union += count_agreement({c.code for each in singles for c in each.codes}, set(expected))
        principals = [code.code for code in result.codes if code.principal]
        counts["stays"] += 1
        counts["principal"] += principals == list(expected)[:1]
        counts["indicator"] += sum(
            expected.get(code.code) == code.present_on_admission for code in result.codes
        )
        if show_errors:
            _print_errors(result, expected)
    return {
        "f1": compute_micro_f1(merged),
        "union_f1": compute_micro_f1(union),
        "principal": counts["principal"] / counts["stays"],
        "indicator": counts["indicator"] / merged["correct"],
    }


def measure_cost_ratio(coder, half, repeats):
    """Return the CPU time of coding the stays as encounters, over that of their notes singly."""
    stays = [notes for notes, _ in read_stays(half)]
    encounter_seconds, single_seconds = [], []
    for _ in range(repeats):
        started = time.process_time()
        for notes in stays:
            coder.code_encounter(notes, setting="inpatient")
        midpoint = time.process_time()
        for note in (note for notes in stays for note in notes):
            coder.code(note, setting="inpatient")
        encounter_seconds.append(midpoint - started)
        single_seconds.append(time.process_time() - midpoint)
    return min(encounter_seconds) / min(single_seconds)


def _print_errors(result, expected):
    print(result.notes[0], list(expected)[:1], [c.code for c in result.codes if c.principal])
    for code in result.sort_by_sequence():
        evidence = [(each.note[-1], each.text) for each in code.evidence if each.kind == "NGRAM"]
        if code.code not in expected:
            print(f"   extra  {code.code} {code.probability:.2f} {evidence}")
        elif code.present_on_admission != expected[code.code]:
            onset = [(each.note[-1], each.text) for each in code.present_on_admission_evidence]
            print(f"   onset  {code.code} {code.present_on_admission} {onset}")
    others = {code.code: code for code in result.candidates + result.excluded}
    for code in sorted(expected.keys() - {code.code for code in result.codes}):
        other = others.get(code)
        print("   missed", code, *([other.reason, *map(str, other.flags)] if other else []))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["fixing", "heldout"], default="fixing")
    parser.add_argument("--errors", action="store_true")
    parser.add_argument("--cost", action="store_true")
    options = parser.parse_args()
    if options.errors and options.half != "fixing":
        parser.error("--errors is not allowed on the held-out split")
    coder = load_english_coder()
    scores = score_stays(coder, options.half, options.errors)
    if options.cost:
        scores["cost_ratio"] = measure_cost_ratio(coder, options.half, repeats=15)
    print(options.half, *(f"{name} {value:.3f}" for name, value in scores.items()))


if __name__ == "__main__":
    main()

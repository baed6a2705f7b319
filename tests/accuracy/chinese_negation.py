"""Score Chinese negation on the human labels of CHIP-CDEE.

    python -m tests.accuracy.chinese_negation DATA [--half development|heldout] [--errors]

A hash of each passage assigns it to a half. A finding is scored if the model quotes a labelled
event's words, and all events with those words in the passage agree on negation.
"""

import argparse
import hashlib
import json
from collections import Counter
from pathlib import Path

from tests.accuracy.score import load_coder

HALVES = ("development", "heldout")
NEGATED_LABEL = "否定"
NEGATED_REASONS = ("negated", "ruled out")


def load_passages(data_directory, half):
    path = data_directory / "chip-cdee" / "CHIP-CDEE_train.json"
    return [
        passage
        for passage in json.loads(path.read_text("utf-8"))
        if HALVES[hashlib.sha256(passage["text"].encode()).digest()[0] % 2] == half
    ]


def compare_findings(coder, passage):
    """Yield each scored finding's evidence, whether it is labelled negated, and predicted so."""
    result = coder.code(passage["text"], setting="inpatient")
    seen = set()
    for code in result.codes + result.excluded + [each for each in result.candidates if each.flags]:
        evidence = next((each for each in code.evidence if each.kind == "NGRAM"), None)
        if evidence is None or evidence.text in seen:
            continue
        seen.add(evidence.text)
        labels = {
            event["tendency"] == NEGATED_LABEL
            for event in passage["event"]
            if event["core_name"] in evidence.text
            and set(evidence.text)
            <= set("".join([event["core_name"], *event["anatomy_list"], *event["character"]]))
        }
        if len(labels) == 1:
            yield evidence, labels.pop(), code.reason in NEGATED_REASONS


def score_negation(coder, passages, show_errors=False):
    """Return the F1 of the class "negated", and the counts by (labelled, predicted)."""
    counts = Counter()
    for passage in passages:
        for evidence, expected, predicted in compare_findings(coder, passage):
            counts[expected, predicted] += 1
            if show_errors and expected != predicted:
                text, start, end = passage["text"], evidence.start, evidence.end
                quote = f"{text[max(start - 24, 0) : start]}[{evidence.text}]{text[end : end + 12]}"
                print("missed" if expected else "extra ", quote)
    correct = 2 * counts[True, True]
    return correct / (correct + counts[True, False] + counts[False, True]), counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=HALVES, default=HALVES[0])
    parser.add_argument("--errors", action="store_true")
    options = parser.parse_args()
    if options.errors and options.half != HALVES[0]:
        parser.error("errors are shown only for the development half")
    passages = load_passages(options.data, options.half)
    f1, counts = score_negation(load_coder("zh", options.data), passages, options.errors)
    print(
        f"{options.half}: F1 {f1:.3f} on {counts.total()} findings; {counts[True, True]} negated "
        f"correctly, {counts[True, False]} missed, {counts[False, True]} negated wrongly"
    )


if __name__ == "__main__":
    main()

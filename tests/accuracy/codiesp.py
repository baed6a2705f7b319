"""Score the default model on CodiEsp's English notes, by full code and by category.

python -m tests.accuracy.codiesp DATA [train|dev]
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

from tests.accuracy.score import compute_micro_f1, count_agreement

from icdserve import Coder


def score_codiesp(coder, data, split):
    """Return micro F1 by code and by category. The case reports are coded as inpatient notes."""
    directory = data / "codiesp" / split
    labels = defaultdict(set)
    for line in (directory / f"{split}D.tsv").read_text("utf-8").splitlines():
        note, code = line.split("\t")
        labels[note].add(code.upper())
    full, category = Counter(), Counter()
    for note, expected in labels.items():
        text = (directory / "text_files_en" / f"{note}.txt").read_text("utf-8")
        actual = {code.code for code in coder.code(text, setting="inpatient").codes}
        full += count_agreement(actual, expected)
        category += count_agreement({code[:3] for code in actual}, {code[:3] for code in expected})
    return compute_micro_f1(full), compute_micro_f1(category)


if __name__ == "__main__":
    scores = score_codiesp(Coder.load(), Path(sys.argv[1]), (sys.argv[2:] or ["dev"])[0])
    print("micro F1: {:.3f} by full code, {:.3f} by category".format(*scores))

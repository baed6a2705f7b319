"""Generate hospital notes that name some diagnoses in words that no code table has."""

import random

from tests.support.models import NAMES
from tests.support.synthetic_notes import write_lines

from icdserve_training.recipe import load_recipe

JARGON = {"M10.9": "toe flare", "N20.0": "gravel colic", "J45.909": "twitchy airways"}
UNSEEN = "K35.80"
_FILLER = ("Seen on the ward", "Ate well", "Plan agreed", "Labs were drawn", "Slept badly")
QUICK = {
    "ngrams": {"folds": 3, "trees": 20, "word_lists": False},
    "network": {"embedding": 16, "filters": 16, "hidden": 32},
    "training": {"epochs": 3, "word2vec_epochs": 1, "held_out": 0.25},
}


def generate_hospital_notes(count, seed=0, long_notes=False):
    """Yield `count` notes. Chest pain is mentioned but never coded; appendicitis never occurs."""
    generator, names = random.Random(seed), NAMES["en"]
    for number in range(count):
        codes = generator.sample(sorted(set(names) - {UNSEEN, "R07.9"}), 3)
        lines = [JARGON.get(code, names[code].split(",")[0]) for code in codes]
        lines += generator.sample([*_FILLER, "Chest pain"], 3)
        generator.shuffle(lines)
        padding = ["Ate well"] * 600 * (long_notes and number % 40 == 0)
        yield {"id": f"n{number}", "text": ". ".join(padding + lines), "codes": codes}


def write_hospital(directory, notes=160, long_notes=True):
    rows = (f"{code}\t{name}\n" for code, name in NAMES["en"].items())
    (directory / "codes.tsv").write_text("".join(rows))
    return write_lines(
        directory / "notes.jsonl", generate_hospital_notes(notes, long_notes=long_notes)
    )


def load_quick_recipe(name, notes, **training):
    """Return the recipe `name`, scaled down and without rules, for `notes`, with `training` set."""
    data = {"corpus": "notes", "language": "en", "codes": notes.with_name("codes.tsv")}
    settings = QUICK["training"] | ({"pretraining_epochs": 1} if name == "notes" else {}) | training
    head = {"ngrams": {"head": "trees"}} if name == "notes" else None
    return load_recipe(name, QUICK | {"data": data, "training": settings}, head)

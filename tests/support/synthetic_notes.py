"""Generate synthetic labelled notes, in which one phrase determines each code."""

import json
import random

PHRASES = {
    "E11.9": "type 2 diabetes mellitus",
    "I10": "essential hypertension",
    "J18.9": "pneumonia",
    "M10.9": "gout",
    "M25.561": "pain in right knee",
    "M25.562": "pain in left knee",
}
_FILLERS = ("Seen today", "Walks daily", "Lives alone", "Sleeps well", "Came by bus")


def generate_labelled_notes(count, seed=0):
    generator = random.Random(seed)
    for number in range(count):
        codes = [generator.choice(list(PHRASES)[:4]), generator.choice(list(PHRASES)[2:])]
        sentences = [*generator.sample(_FILLERS, 2), *(f"Has {PHRASES[code]}" for code in codes)]
        generator.shuffle(sentences)
        yield {"id": f"{seed}-{number}", "text": ". ".join(sentences) + ".", "codes": codes}


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_corpus(directory, train=60, dev=20):
    """Write a corpus into `directory`, and return the path of the recipe that reads it."""
    directory.mkdir(parents=True, exist_ok=True)
    write_lines(directory / "train.jsonl", generate_labelled_notes(train))
    write_lines(directory / "dev.jsonl", generate_labelled_notes(dev, seed=1))
    rows = "".join(f"{code},{phrase}\n" for code, phrase in PHRASES.items())
    (directory / "table.csv").write_text(f"code,name\n{rows}")
    (directory / "own.toml").write_text('[data]\ncorpus = "notes"\ncodes = "table.csv"\n')
    return directory / "own.toml"

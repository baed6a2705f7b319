"""Measure the shipped weights: python -m icdserve_training.pretrained.measure LANGUAGE DATA.

Nothing that this reads is trained or tuned on, and it prints no errors of single notes.
"""

import csv
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

from icdserve.building.builder import build_model
from icdserve.code_set import CodeSet
from icdserve.coder import Coder
from icdserve.result import Code, Result
from icdserve_training.pretrained import sources
from icdserve_training.pretrained.labelled_notes import (
    LabelledNote,
    parse_notes,
    read_labelled_notes,
)
from icdserve_training.pretrained.names import NamePools
from icdserve_training.pretrained.pipeline import Pipeline
from icdserve_training.pretrained.scores import ClaimScores, score_claims

_MAX_ATTENTION_DISTANCE = 40
"""In characters."""


def read_aci_bench(data_directory: Path) -> Iterator[LabelledNote]:
    """Yield the ACI-Bench notes that experts labelled. Their claims have no principal diagnosis."""
    directory = data_directory / "aci-bench"
    texts: dict[str, str] = {}
    for name in ("train.csv", "valid.csv"):
        with (directory / name).open(encoding="utf-8", newline="") as file:
            texts |= {row["encounter_id"]: row["note"] for row in csv.DictReader(file)}
    for note_id, *claim in map(
        str.split, (directory / "codes.tsv").read_text("utf-8").splitlines()
    ):
        yield LabelledNote(note_id, "visit", "outpatient", texts[note_id], (), tuple(claim))


def code_notes(coder: Coder, notes: Iterable[LabelledNote]) -> list[tuple[Sequence[str], Result]]:
    """Return each note's claim with the result of `coder`."""
    return [(note.claim, coder.code(note.text, setting=note.setting)) for note in notes]


def measure_attention(results: Iterable[Result]) -> tuple[float, float]:
    """Return the fractions of accepted codes with attention, and with it near their own words."""
    codes = [code for result in results for code in result.codes]
    attended_count = near_count = 0
    for code in codes:
        if strongest := next((each for each in code.evidence if each.kind == "ATTENTION"), None):
            attended_count += 1
            near_count += any(
                max(words.start - strongest.end, strongest.start - words.end)
                <= _MAX_ATTENTION_DISTANCE
                for words in code.evidence
                if words.kind == "NGRAM"
            )
    return attended_count / len(codes), near_count / len(codes)


def measure_names(coder: Coder, codes: CodeSet, data_directory: Path) -> str:
    """Describe how many of Mondo's names get their code; a new one is in no training list."""
    rows = sources.read_ontology_names("mondo", codes, data_directory)
    names = [name for _, scope, name in rows if scope == "NAME"]
    results = coder.code_batch(f"Assessment: {text}" for text, _ in names)
    is_right = np.array(
        [
            code in [each.code for each in result.codes]
            for (_, code), result in zip(names, results, strict=True)
        ]
    )
    queries, indexed = NamePools(codes, "en", data_directory).list_encoder_names()
    known_words = {frozenset(re.findall(r"\w+", text.lower())) for text, _ in queries + indexed}
    is_new = np.array(
        [frozenset(re.findall(r"\w+", text.lower())) not in known_words for text, _ in names]
    )
    new_names = f"{is_right[is_new].mean():.3f} of {is_new.sum():,} new ones"
    return f"{is_right.mean():.3f} of {len(names):,}; {new_names}"


def measure_agreement(notes: Sequence[LabelledNote], path: Path) -> ClaimScores:
    """Score the independent claims in the file at `path` against those of `notes`."""
    claims = {note.id: note.claim for note in notes}
    return score_claims(
        (
            claims[note.id],
            Result(
                note.id,
                [Code(code, "", 1, [], index == 0) for index, code in enumerate(note.claim)],
            ),
        )
        for note in parse_notes(path.read_text("utf-8"))
    )


def print_measurements(
    language: Literal["en", "zh"],
    data: Annotated[Path, typer.Argument(help="The directory of public data sets.")],
    notes: Annotated[Path, typer.Option(help="The labelled notes.")] = Path("labelled_notes"),
    ablation: Annotated[bool, typer.Option(help="Refit without the backbone, too.")] = False,
) -> None:
    """Print the accuracy of the shipped weights of LANGUAGE."""
    labelled = read_labelled_notes(notes, language, data)
    print(
        "Second labelling:",
        measure_agreement(labelled, notes / "second_opinion" / language / "claims.txt"),
    )
    note_sets = {"held-out": [note for note in labelled if note.is_held_out and note.is_whole]}
    codes = sources.read_code_set(language, data)
    with tempfile.TemporaryDirectory() as directory:
        if language == "en":
            coders = {"Shipped": Coder.load()}
            note_sets["ACI-Bench"] = list(read_aci_bench(data))
        else:
            build_model(codes, language, (), Path(directory, "model"))
            coders = {"Shipped": Coder.load(Path(directory, "model"))}
        if ablation:
            pipeline = Pipeline(language, labelled, data, Path(directory, "work"))
            coders["No backbone"] = Coder(pipeline.train_without_backbone())
        for model_name, coder in coders.items():
            for set_name, note_set in note_sets.items():
                pairs = code_notes(coder, note_set)
                attended, near = measure_attention(result for _, result in pairs)
                print(f"{model_name}, {set_name}: {score_claims(pairs)}")
                print(f"  attention on {attended:.3f} of the codes, near their words on {near:.3f}")
            if language == "en":
                print(f"{model_name}, Mondo names: {measure_names(coder, codes, data)}")


if __name__ == "__main__":
    typer.run(print_measurements)

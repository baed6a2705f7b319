"""Retrain the shipped weights: python -m icdserve_training.pretrained LANGUAGE DATA WORK."""

from pathlib import Path
from typing import Annotated, Literal

import torch
import typer

from icdserve.learned.pretrained import get_weights_path
from icdserve_training.pretrained.labelled_notes import read_labelled_notes
from icdserve_training.pretrained.pipeline import Pipeline
from icdserve_training.pretrained.scores import score_claims


def retrain_weights(
    language: Literal["en", "zh"],
    data: Annotated[Path, typer.Argument(help="The directory of public data sets.")],
    work: Annotated[Path, typer.Argument(help="For finished stages, which a rerun reuses.")],
    notes: Annotated[Path, typer.Option(help="The labelled notes.")] = Path("labelled_notes"),
) -> None:
    """Train the weights of LANGUAGE, and write them into the package."""
    torch.set_num_threads(1)  # The network is too small to gain from more.
    pipeline = Pipeline(language, read_labelled_notes(notes, language, data), data, work)
    weights, results = pipeline.train_weights()
    weights.save(get_weights_path(language))
    print("Cross-validation:", score_claims((note.claim, result) for note, result in results))


if __name__ == "__main__":
    typer.run(retrain_weights)

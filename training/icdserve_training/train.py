"""Train a recipe into a run directory.

With `ngrams.head = "rules"`, `adaptation` adapts a model that has coding rules. Otherwise:

1. Preprocess: train the n-gram model, and store the notes' windows with its out-of-fold logits.
2. Pretrain the backbone on the lexicon's phrases and on unlabelled notes, if the recipe says so.
3. Train it on the labelled notes, jointly with the n-gram logits, with early stopping.
4. Calibrate on the held-out training notes, and write the result.

A second call on the same directory resumes from the last finished stage or epoch.
"""

import json
import shutil
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.progress import Progress

from icdserve.backbone.weights import Backbone
from icdserve.building.builtin import get_builtin_model_directory
from icdserve.errors import InputError
from icdserve.model.artifacts import ModelArtifacts, read_version, write_version
from icdserve.scoring.heads import NgramMatrix
from icdserve.text.vocabulary import FIRST_ROW
from icdserve.utils.jit import as_readonly_array
from icdserve.utils.progress import create_progress_bar
from icdserve_training.adaptation.adapt import adapt_model
from icdserve_training.model_card import render_model_card
from icdserve_training.neural import calibration
from icdserve_training.neural.calibration import CalibrationResult
from icdserve_training.neural.dataset import WindowDataset
from icdserve_training.neural.loss import JoinMode, JointLoss
from icdserve_training.neural.network import SHARED_LAYERS, Network
from icdserve_training.neural.pretraining import PretrainingDataset
from icdserve_training.neural.trainer import (
    DistributedContext,
    Phase,
    Trainer,
    open_distributed_context,
)
from icdserve_training.preprocessing import preprocess_corpus
from icdserve_training.recipe import Recipe
from icdserve_training.run_directory import ModelWeights, RunDirectory, read_start_model

_JOIN_BY_HEAD: dict[str, JoinMode] = {"none": "alone", "ngram_matrix": "ngram_matrix"}


def train(recipe: Recipe, data: Path, directory: Path) -> None:
    """Train `recipe` on the corpus at `data` into the run `directory`, or resume that run."""
    run = RunDirectory(directory)
    with (
        open_distributed_context() as process,
        run.lock() if process.rank == 0 else nullcontext(),
        create_progress_bar(disable=process.rank > 0) as progress,
    ):
        start = _load_start_model(recipe)
        recipe = _resolve_recipe(recipe, start)
        if process.rank == 0:
            run.initialize(recipe, data)
        if recipe.ngrams.head != "rules":
            _train_without_rules(recipe, data, run, start, process, progress)
        elif process.rank == 0 and not run.result.exists():
            adapted = adapt_model(recipe, data, run.work, start, progress)
            _write_atomically(run.result, lambda staged: write_version(staged, *adapted, None))
        if process.rank == 0 and run.work.exists():
            shutil.rmtree(run.work)


def _train_without_rules(
    recipe: Recipe,
    data: Path,
    run: RunDirectory,
    start: ModelWeights | None,
    process: DistributedContext,
    progress: Progress,
) -> None:
    preprocessed_directory = run.work / "prepared"
    start_artifacts, weights = start or (None, None)
    # A tagger shares no layer with the network that is trained here.
    start_backbone = weights if isinstance(weights, Backbone) else None
    if process.rank == 0 and not run.result.exists() and not preprocessed_directory.exists():
        _write_atomically(
            preprocessed_directory,
            lambda staged: preprocess_corpus(
                recipe, data, staged, start_artifacts, start_backbone, progress
            ),
        )
    process.wait_for_all()
    if run.result.exists():
        return
    corpus_summary = json.loads((preprocessed_directory / "corpus.json").read_bytes())
    artifacts, backbone = read_version(preprocessed_directory / "parts"), None
    if recipe.network is None:
        held_out = WindowDataset(preprocessed_directory / "held_out")
        calibration_result = calibration.fit_sum(calibration.collect_ngram_samples(held_out))
    else:
        joint_loss = _build_joint_loss(
            recipe, artifacts, corpus_summary, preprocessed_directory, start_backbone
        )
        calibration_result = _train_backbone(
            joint_loss, recipe, preprocessed_directory, process, progress
        )
        backbone = _extract_weights(joint_loss, calibration_result, artifacts)
    process.wait_for_all()
    if process.rank == 0:
        update = {
            "calibration": calibration_result.calibration,
            "threshold": calibration_result.threshold,
        }
        artifacts.manifest = artifacts.manifest.model_copy(update=update)
        artifacts.card = render_model_card(
            artifacts, recipe, corpus_summary, calibration_result, start_artifacts
        )
        _write_atomically(
            run.result, lambda staged: write_version(staged, artifacts, backbone, None)
        )


def _load_start_model(recipe: Recipe) -> ModelWeights | None:
    if recipe.start_from is None:
        return None
    is_default_model = recipe.start_from == Path("built-in")
    artifacts, backbone = read_start_model(
        get_builtin_model_directory() if is_default_model else recipe.start_from
    )
    if artifacts.manifest.language != recipe.data.language:
        raise InputError(
            f"{recipe.start_from} is a model of language {artifacts.manifest.language}, and the "
            f"notes are in {recipe.data.language}. Start from a model of the notes' language."
        )
    return artifacts, backbone


def _resolve_recipe(recipe: Recipe, start: ModelWeights | None) -> Recipe:
    """Return `recipe` with the settings that `start` determines: its architecture and its head."""
    if start is None:
        return recipe
    artifacts, backbone = start
    if recipe.ngrams.head == "rules":
        if artifacts.rules:
            return recipe
        ngrams = recipe.ngrams.model_copy(update={"head": "trees"})
        recipe = recipe.model_copy(update={"ngrams": ngrams})
    if recipe.network and isinstance(backbone, Backbone):
        return recipe.model_copy(update={"network": backbone.architecture})
    return recipe


def _write_atomically(directory: Path, write: Callable[[Path], None]) -> None:
    """Call `write` on a staging directory, then rename that to `directory`."""
    staging_directory = directory.with_name(f".{directory.name}")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(parents=True)
    write(staging_directory)
    staging_directory.rename(directory)


def _build_joint_loss(
    recipe: Recipe,
    artifacts: ModelArtifacts,
    corpus_summary: dict[str, Any],
    preprocessed_directory: Path,
    start: Backbone | None,
) -> JointLoss:
    """Build the network with its initial weights, and return its loss module."""
    assert recipe.network is not None
    settings = recipe.training
    torch.manual_seed(recipe.seed)
    labelled_codes = {*corpus_summary["labels"], *(start.learned_codes if start else ())}
    learned_codes = {
        "names": [],
        "both": [code for code in artifacts.codes if code in labelled_codes],
        "labels": artifacts.codes,
    }[settings.code_vectors]
    vocabulary = artifacts.scorer.vocabulary
    network = Network(
        recipe.network,
        vocabulary,
        artifacts.codes,
        artifacts.names,
        learned_codes,
        settings.dropout,
    )
    with torch.no_grad():
        if (preprocessed_directory / "word2vec.npy").exists():
            network.embedding.weight[FIRST_ROW:] = torch.from_numpy(
                np.load(preprocessed_directory / "word2vec.npy")
            )
        if start is not None:
            network.load_backbone(start)
        if settings.code_vectors == "labels":
            network.from_name.weight.zero_().requires_grad_(False)
            torch.nn.init.xavier_uniform_(network.learned.weight[:-1])
    for name, parameter in network.named_parameters():
        if settings.freeze_shared and name.startswith(SHARED_LAYERS):
            parameter.requires_grad_(False)
    unmatched = float(artifacts.scorer.head.unmatched[0])
    join = _JOIN_BY_HEAD.get(recipe.ngrams.head, "residual")
    return JointLoss(network, join, unmatched, settings.sampled_codes)


def _train_backbone(
    joint_loss: JointLoss,
    recipe: Recipe,
    preprocessed_directory: Path,
    process: DistributedContext,
    progress: Progress,
) -> CalibrationResult:
    """Run the training phases, and return the calibration of the best epoch."""
    settings = recipe.training
    train_dataset, held_out_dataset = (
        WindowDataset(preprocessed_directory / "train"),
        WindowDataset(preprocessed_directory / "held_out"),
    )

    def calibrate() -> CalibrationResult:
        samples = calibration.collect_samples(joint_loss, held_out_dataset)
        if joint_loss.join != "residual":
            return calibration.fit_sum(samples)
        return calibration.fit_gate(samples, joint_loss.unmatched)

    phases = [
        Phase(
            "training",
            settings.epochs,
            settings.batch,
            lambda _: train_dataset,
            lambda: calibrate().loss,
        )
    ]
    if settings.pretraining_epochs:
        datasets = (
            WindowDataset(preprocessed_directory / "phrases"),
            WindowDataset(preprocessed_directory / "coded"),
        )
        generated = PretrainingDataset(*datasets, settings.generated_notes, recipe.seed)
        epochs = settings.pretraining_epochs
        phases.insert(
            0, Phase("pretraining", epochs, 32, generated.generate_epoch, backbone_only=True)
        )
    Trainer(joint_loss, settings, recipe.seed, preprocessed_directory, process, progress).run(
        phases
    )
    return calibrate()


def _extract_weights(
    joint_loss: JointLoss, calibration_result: CalibrationResult, artifacts: ModelArtifacts
) -> Backbone:
    """Return the trained backbone, and store any trained n-gram matrix in `artifacts`."""
    if joint_loss.join == "ngram_matrix":
        weights = as_readonly_array(joint_loss.compute_ngram_weights().detach().cpu().numpy())
        artifacts.scorer = replace(
            artifacts.scorer, head=NgramMatrix(artifacts.scorer.head.unmatched, weights)
        )
    backbone = joint_loss.network.to_backbone()
    backbone.weights["gate"] = calibration_result.gate.astype(np.float32)
    return backbone

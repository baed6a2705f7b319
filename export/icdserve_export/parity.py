"""Check an exported graph against the trained PyTorch network."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike

from icdserve.backbone.engine import (
    BUCKETS,
    CANDIDATES,
    FEATURE_COUNT,
    MIN_ATTENTION_WEIGHT,
    POSITIONS,
    SHORTLIST,
    BackboneInputs,
    Engine,
    stack_windows,
)
from icdserve.backbone.tagger import Tagger, compute_category_ids
from icdserve.backbone.weights import Backbone
from icdserve.errors import ModelError
from icdserve.model.artifacts import ModelArtifacts
from icdserve.scoring.scorer import build_backbone_inputs
from icdserve.text.vocabulary import FIRST_ROW
from icdserve.utils.jit import Array
from icdserve_training.neural.network import Network
from icdserve_training.pretrained.tagger_network import TaggerNetwork

type _Comparison = tuple[str, ArrayLike, ArrayLike, ArrayLike]
"""An output's name, its actual and expected values, and the mask of those that are defined."""


@torch.no_grad()
def check_parity(
    engine: Engine, artifacts: ModelArtifacts, backbone: Backbone | Tagger, tolerance: float
) -> None:
    """Raise ModelError if `engine` differs from `backbone` in PyTorch by more than `tolerance`."""
    comparisons = (
        _compare_tagger(engine, artifacts, backbone)
        if isinstance(backbone, Tagger)
        else _compare_backbone(engine, artifacts, backbone)
    )
    for name, actual, expected, is_valid in comparisons:
        error = np.abs(np.asarray(actual) - np.asarray(expected))[np.asarray(is_valid)].max()
        if not error <= tolerance:
            raise ModelError(
                f"ONNX Runtime and torch differ by {error:.2g} in the {name}; the limit is "
                f"{tolerance}. Nothing was exported."
            )


def _compare_tagger(
    engine: Engine, artifacts: ModelArtifacts, tagger: Tagger
) -> Iterator[_Comparison]:
    network = TaggerNetwork.from_tagger(tagger)
    category_ids, random = compute_category_ids(artifacts.codes), np.random.default_rng(0)
    id_counts = [len(tagger.weights[f"features.{index}"]) for index in range(FEATURE_COUNT)]
    for batch in _generate_batches(FIRST_ROW + len(tagger.embedded), len(artifacts.codes)):
        features = np.stack(
            [
                random.integers(count, size=batch.tokens.shape, dtype=np.int32)
                for count in id_counts
            ],
            axis=1,
        )
        outputs = engine.run(batch._replace(features=features))
        assert outputs.tags is not None
        inputs = batch.tokens, features, category_ids[batch.candidates]
        tags, log_attention, logits = network(*(torch.from_numpy(each).long() for each in inputs))
        is_candidate = batch.candidates >= 0
        yield "tags", outputs.tags, tags, batch.tokens > 0
        yield "logits", outputs.logits[:, :CANDIDATES], logits, is_candidate
        yield _compare_attention(outputs.weights[:, :CANDIDATES], log_attention.exp(), is_candidate)


def _compare_attention(actual: Array, attention: torch.Tensor, is_valid: ArrayLike) -> _Comparison:
    expected = attention.topk(POSITIONS).values.clamp(MIN_ATTENTION_WEIGHT)
    return "attention", actual.clip(MIN_ATTENTION_WEIGHT), expected, is_valid


def _compare_backbone(
    engine: Engine, artifacts: ModelArtifacts, backbone: Backbone
) -> Iterator[_Comparison]:
    network = Network.from_backbone(
        backbone, artifacts.scorer.vocabulary, artifacts.codes, artifacts.names
    )
    keys = network.compute_all_keys()
    for batch in _generate_batches(FIRST_ROW + len(backbone.embedded), len(artifacts.codes)):
        outputs = engine.run(batch)
        tokens, candidates = (
            torch.from_numpy(each).long() for each in (batch.tokens, batch.candidates)
        )
        encoded = network.encode(tokens)
        selected = network.select_codes(encoded, candidates, keys)
        is_valid = selected >= 0
        served = torch.from_numpy(outputs.codes).long().where(is_valid, 0).clamp(max=len(keys) - 1)
        scores = network.score(encoded, served)
        is_candidate = torch.nn.functional.pad(candidates >= 0, (0, SHORTLIST))
        yield "logits", outputs.logits, network.apply_gate(scores.logits, is_candidate), is_valid
        # Compared by score, since tied codes may come in either order.
        yield "shortlist", scores.pooled, network.score(encoded, selected).pooled, is_valid
        if scores.attention is not None:
            yield _compare_attention(outputs.weights, scores.attention.mean(1), is_valid)


def _generate_batches(row_count: int, code_count: int) -> Iterator[BackboneInputs]:
    """Yield a batch per bucket: a full window with all candidates, and a padded one with three."""
    random = np.random.default_rng(0)
    for shorter, length in zip((0, *BUCKETS), BUCKETS, strict=False):
        yield stack_windows(
            [
                build_backbone_inputs(
                    random.integers(1, row_count, size),
                    random.permutation(code_count)[:candidate_count],
                )
                for size, candidate_count in ((length, CANDIDATES), (shorter + 1, 3))
            ]
        )

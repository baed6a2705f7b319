"""Run a model's backbone in PyTorch, in half precision, in place of its ONNX graph."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from icdserve.backbone.engine import (
    NO_CANDIDATE,
    POSITIONS,
    SHORTLIST,
    BackboneInputs,
    BackboneOutputs,
)
from icdserve.backbone.tagger import Tagger, compute_category_ids
from icdserve.backbone.weights import Backbone
from icdserve.errors import InputError
from icdserve.model.artifacts import read_backbone
from icdserve.model.model import Model
from icdserve_training.neural.network import Network
from icdserve_training.pretrained.tagger_network import TaggerNetwork

type Forward = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, ...]]
"""From the `BackboneInputs` to codes, logits, attention and, from a tagger, tags."""


class TorchEngine:
    """The served graph of `model` on `device`."""

    def __init__(self, model: Model, device: torch.device) -> None:
        backbone = read_backbone(model.graph.parent, model.manifest) if model.graph else None
        if isinstance(backbone, Tagger):
            self._forward = _create_tagger_forward(backbone, model, device)
        elif backbone and backbone.architecture.attention:
            self._forward = _create_attention_forward(backbone, model, device)
        else:
            raise InputError("The model has no backbone with attention to measure.")
        self._device, self._digest = device, model.manifest.digest
        self.finite = True

    def copy_to_device(self, batch: BackboneInputs) -> list[Tensor]:
        """Return the arguments of `forward`. A format-1 model has and reads no features."""
        features = batch.tokens if batch.features is None else batch.features
        arrays = batch.tokens, batch.candidates, features
        return [torch.from_numpy(each).to(self._device) for each in arrays]

    @torch.no_grad()
    def forward(self, tokens: Tensor, candidates: Tensor, features: Tensor) -> list[Tensor]:
        """Return the `BackboneOutputs` of a batch, without the digest."""
        codes, logits, attention, *tags = self._forward(tokens, candidates, features)
        weights, positions = attention.topk(POSITIONS)
        padding = 0, 0, 0, codes.shape[1] - weights.shape[1]
        weights, positions = functional.pad(weights, padding), functional.pad(positions, padding)
        return [
            codes.int(),
            logits.float(),
            positions.int(),
            weights.float(),
            *(each.float() for each in tags),
        ]

    def run(self, batch: BackboneInputs) -> BackboneOutputs:
        """Run `batch` as an ONNX engine does, and clear `finite` if any output is not finite."""
        arrays = [each.cpu().numpy() for each in self.forward(*self.copy_to_device(batch))]
        self.finite &= all(np.isfinite(each).all() for each in arrays)
        arrays.insert(4, np.full((len(batch.tokens), 1), self._digest))
        return BackboneOutputs(*arrays)


def _create_tagger_forward(tagger: Tagger, model: Model, device: torch.device) -> Forward:
    network = TaggerNetwork.from_tagger(tagger).to(device, torch.half)
    # Index -1 answers for NO_CANDIDATE.
    category_ids = torch.from_numpy(np.append(compute_category_ids(model.codes), 0)).to(device)

    def forward(tokens: Tensor, candidates: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        tags, log_attention, logits = network(tokens, features, category_ids[candidates])
        codes = functional.pad(candidates, (0, SHORTLIST), value=NO_CANDIDATE)
        return codes, functional.pad(logits, (0, SHORTLIST)), log_attention.exp(), tags

    return forward


def _create_attention_forward(backbone: Backbone, model: Model, device: torch.device) -> Forward:
    arguments = model.artifacts.scorer.vocabulary, model.codes, model.names
    network = Network.from_backbone(backbone, *arguments).to(device, torch.half)
    rows = torch.from_numpy(backbone.compute_code_rows(*arguments)).to(device, torch.half)
    keys = rows[:, : network.layout["prior"].stop].contiguous()

    def forward(tokens: Tensor, candidates: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        encoded = network.encode(tokens)
        codes = network.select_codes(encoded, candidates, keys)
        logits, attention = network.attend(encoded, rows[codes])
        is_candidate = functional.pad(candidates >= 0, (0, SHORTLIST))
        return codes, network.apply_gate(logits, is_candidate), attention.mean(1)

    return forward

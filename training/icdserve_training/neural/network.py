"""Define the backbone in PyTorch: a family of CNNs that an `Architecture` configures."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from icdserve.backbone.config import Architecture
from icdserve.backbone.engine import CANDIDATES, SHORTLIST
from icdserve.backbone.onnx_graph import MASKED
from icdserve.backbone.weights import (
    OPEN_GATE,
    Backbone,
    compute_name_bags,
    compute_padding,
    compute_row_layout,
)
from icdserve.text.vocabulary import FIRST_ROW, Vocabulary

SHARED_LAYERS = ("embedding", "convolutions", "norm", "pooled")
# The initial bias: about the log odds of a sampled code, which shortens early training.
_PRIOR_LOGIT = -4.0


class EncoderOutput(NamedTuple):
    """The encoder's features for a batch of windows."""

    features: Tensor
    """[windows, branches * filters, length]"""
    mask: Tensor
    """[windows, 1, length]: 0 at a token, MASKED at padding."""
    hidden: Tensor
    """[windows, hidden]"""


class CodeScores(NamedTuple):
    """The network's outputs for the selected codes of each window."""

    logits: Tensor
    pooled: Tensor
    """The logits of the head that makes the shortlist."""
    attention: Tensor | None


class Network(nn.Module):
    """The trainable backbone.

    Each code's parameters are derived from its name in `names`; those in `learned_codes` also get a
    learned residual.
    """

    gate: Tensor
    learned_rows: Tensor
    name_rows: Tensor
    name_weights: Tensor

    def __init__(
        self,
        architecture: Architecture,
        vocabulary: Vocabulary,
        codes: list[str],
        names: list[str],
        learned_codes: list[str],
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.embedded, self.learned_codes = vocabulary.embedded, learned_codes
        self.layout = compute_row_layout(architecture)
        size, filters = architecture.embedding, architecture.filters
        width, features = self.layout["bias"].stop, architecture.branches * filters
        self.embedding = nn.Embedding(FIRST_ROW + len(self.embedded), size, padding_idx=0)
        self.embedding.weight.data *= size**-0.5
        self.convolutions = nn.ModuleList(
            nn.Conv1d(
                filters if architecture.stacked and index else size, filters, taps, 1, 0, rate
            )
            for index, (taps, rate) in enumerate(architecture.convolutions)
        )
        self.norm = None if architecture.attention else nn.BatchNorm1d(features)
        self.pooled = nn.Linear(features, architecture.hidden)
        self.from_name = nn.Linear(size, width)
        self.from_name.bias.data[self.layout["prior"]] = _PRIOR_LOGIT
        self.from_name.bias.data[self.layout["bias"]] = _PRIOR_LOGIT
        # The last row is for codes with no learned part, and stays zero.
        self.learned = nn.Embedding(len(learned_codes) + 1, width, padding_idx=-1)
        nn.init.zeros_(self.learned.weight)
        self.dropout = nn.Dropout(dropout)

        learned_indices = {code: row for row, code in enumerate(learned_codes)}
        bags = compute_name_bags(vocabulary, names)
        filled = np.arange(max(np.diff(bags.indptr).max(), 1)) < np.diff(bags.indptr)[:, None]
        rows, weights = np.zeros(filled.shape, np.int64), np.zeros(filled.shape, np.float32)
        rows[filled], weights[filled] = bags.indices, bags.data
        tables = {
            "learned_rows": torch.tensor(
                [learned_indices.get(code, len(learned_indices)) for code in codes]
            ),
            "name_rows": torch.from_numpy(rows),
            "name_weights": torch.from_numpy(weights),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)
        self.register_buffer("gate", torch.tensor(OPEN_GATE))

    @classmethod
    def from_backbone(
        cls, backbone: Backbone, vocabulary: Vocabulary, codes: list[str], names: list[str]
    ) -> Self:
        """Return a network in evaluation mode with the weights of `backbone`."""
        network = cls(backbone.architecture, vocabulary, codes, names, backbone.learned_codes)
        network.load_backbone(backbone)
        return network.eval()

    def encode(self, tokens: Tensor) -> EncoderOutput:
        """Embed, convolve and pool `tokens`, of shape [windows, length]."""
        is_token = (tokens > 0)[:, None]
        source = self.dropout(self.embedding(tokens)).transpose(1, 2)
        activation = getattr(torch, self.architecture.activation)
        branches = []
        for convolution, shape in zip(
            self.convolutions, self.architecture.convolutions, strict=True
        ):
            branches.append(
                activation(convolution(functional.pad(source, compute_padding(*shape))))
            )
            if self.architecture.stacked:
                source = branches[-1] * is_token
        features = torch.cat(branches[-self.architecture.branches :], 1)
        mask = (~is_token).to(features.dtype) * MASKED
        pooled = (features + mask).max(2).values
        if self.norm is None:
            return EncoderOutput(features, mask, self.pooled(pooled))
        # One window has no variance, and a norm that was folded in must not act again.
        self.norm.train(self.training and len(pooled) > 1 and self.norm.momentum != 0)
        return EncoderOutput(features, mask, self.dropout(self.pooled(self.norm(pooled)).relu()))

    def compute_code_rows(self, codes: Tensor) -> Tensor:
        """Return the parameters of the code indices `codes`, of shape [codes, row_width]."""
        used = self.name_rows[codes] > 0
        lengths = used.sum(1)
        vectors = functional.embedding_bag(
            self.name_rows[codes][used],
            self.embedding.weight,
            lengths.cumsum(0) - lengths,
            mode="sum",
            per_sample_weights=self.name_weights[codes][used],
        )
        rows: Tensor = self.from_name(vectors) + self.learned(self.learned_rows[codes])
        return rows

    def compute_all_keys(self) -> Tensor:
        """Return the pooled head's key and prior for every code, of shape [codes, hidden + 1]."""
        codes = torch.arange(len(self.learned_rows), device=self.gate.device)
        return self.compute_code_rows(codes)[:, : self.layout["prior"].stop].contiguous()

    def compute_pooled_logits(self, encoded: EncoderOutput, keys: Tensor) -> Tensor:
        """Return the pooled head's logits [windows, codes]. `keys` may be whole code rows."""
        hidden = functional.pad(encoded.hidden, (0, 1), value=1.0)
        return hidden @ keys[:, : hidden.shape[1]].T

    def attend(self, encoded: EncoderOutput, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits [windows, K] and attention [windows, B, K, length] for K code `rows`."""
        shape = self.architecture.branches, self.architecture.filters
        _, queries, outputs, bias = rows.tensor_split(
            [self.layout[name].start for name in ("query", "output", "bias")], 2
        )
        queries, outputs = (
            torch.unflatten(each, 2, shape).transpose(1, 2) for each in (queries, outputs)
        )
        features = torch.unflatten(encoded.features, 1, shape)
        attention = (queries @ features + encoded.mask[:, None]).softmax(3)
        attended = attention @ features.transpose(2, 3)
        return (attended * outputs).sum((1, 3)) + bias[..., 0], attention

    def score(self, encoded: EncoderOutput, codes: Tensor) -> CodeScores:
        """Score each window's `codes`, of shape [windows, K]. Padding (-1) is scored as code 0."""
        distinct, inverse_indices = torch.unique(codes.clamp(min=0), return_inverse=True)
        rows = self.compute_code_rows(distinct)
        pooled = self.compute_pooled_logits(encoded, rows).gather(1, inverse_indices)
        if not self.architecture.attention:
            return CodeScores(pooled, pooled, None)
        logits, attention = self.attend(encoded, functional.embedding(inverse_indices, rows))
        return CodeScores(logits, pooled, attention)

    def select_codes(self, encoded: EncoderOutput, candidates: Tensor, keys: Tensor) -> Tensor:
        """Return the codes that the served graph attends: `candidates`, then the shortlist."""
        slots = CANDIDATES + SHORTLIST
        scores = self.compute_pooled_logits(encoded, keys).float()
        scores = functional.pad(scores, (1, max(0, slots - len(keys))), value=MASKED)
        scores.scatter_(1, candidates.long() + 1, 2 * MASKED)
        shortlist = scores.topk(slots).indices.flip(1) - 1
        padded_candidates = functional.pad(candidates.long(), (0, SHORTLIST), value=-1)
        selected = torch.where(padded_candidates >= 0, padded_candidates, shortlist)
        return selected.masked_fill(selected >= len(keys), -1)

    def apply_gate(self, logits: Tensor, is_candidate: Tensor) -> Tensor:
        """Scale, shift and clamp `logits` by the gate's row for `is_candidate`."""
        gain, offset, limit = self.gate[is_candidate.long()].unbind(-1)
        return (logits * gain + offset).clamp(-limit, limit)

    def to_backbone(self) -> Backbone:
        """Return the weights as arrays, with batch normalization folded into the next layer."""
        weights = {name: each.detach().cpu().numpy() for name, each in self.state_dict().items()}
        weights["embedding"] = weights.pop("embedding.weight")
        weights["learned"] = weights.pop("learned.weight")[:-1]
        norm = {name[5:]: weights.pop(name) for name in list(weights) if name.startswith("norm.")}
        if self.norm is not None:
            scale = norm["weight"] / np.sqrt(norm["running_var"] + self.norm.eps)
            shift = norm["bias"] - norm["running_mean"] * scale
            weights["pooled.bias"] = weights["pooled.bias"] + weights["pooled.weight"] @ shift
            weights["pooled.weight"] = weights["pooled.weight"] * scale
        return Backbone(self.architecture, self.embedded, self.learned_codes, weights)

    @torch.no_grad()
    def load_backbone(self, backbone: Backbone) -> None:
        """Copy the weights of `backbone`, whose vocabulary must be a prefix of this network's."""
        weights = {name: torch.from_numpy(each) for name, each in backbone.weights.items()}
        embedding = weights.pop("embedding")
        self.embedding.weight[: len(embedding)] = embedding
        learned_indices = {code: row for row, code in enumerate(self.learned_codes)}
        for code, row in zip(backbone.learned_codes, weights.pop("learned"), strict=True):
            if code in learned_indices:
                self.learned.weight[learned_indices[code]] = row
        self.load_state_dict(weights, strict=False)
        if self.norm is not None:
            # The stored layer has its normalisation folded in, so there must be no second one.
            self.norm.running_var.fill_(1 - self.norm.eps)  # type: ignore[union-attr]
            self.norm.momentum = 0.0

"""Compute the joint loss of the backbone and the n-gram logits, on a sample of the codes."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from icdserve.backbone.engine import CANDIDATES, NO_CANDIDATE
from icdserve.scoring.heads import MAX_NGRAM_LENGTH
from icdserve_training.neural.dataset import Batch
from icdserve_training.neural.network import EncoderOutput, Network

# Deriving every code's shortlist key is slow, so the keys are cached for this many steps.
_KEY_REFRESH_STEPS = 25
_MAX_SIBLING_DISTANCE = 12

JoinMode = Literal["alone", "residual", "ngram_matrix"]


class ServedLogits(NamedTuple):
    """The codes that the served graph attends and their ungated logits, each [windows, slots]."""

    codes: Tensor
    is_candidate: Tensor
    ngram: Tensor
    backbone: Tensor


class JointLoss(nn.Module):
    """The training loss of `network`.

    `join` says how its logits combine with the n-gram logits, `unmatched` is the n-gram logit of a
    code with no match, and `sampled_codes` the number of negative codes per note.
    """

    def __init__(
        self, network: Network, join: JoinMode, unmatched: float, sampled_codes: int
    ) -> None:
        super().__init__()
        self.network, self.join = network, join
        self.unmatched, self._sampled_code_count = unmatched, sampled_codes
        self._code_count = len(network.learned_rows)
        self._keys, self._steps = torch.empty(0), 0
        if join == "ngram_matrix":
            filters = network.architecture.filters
            self.projection = nn.Linear(MAX_NGRAM_LENGTH, filters, bias=False)
            self.ngram_outputs = nn.Parameter(torch.full((self._code_count, filters), 1 / filters))
            nn.init.uniform_(self.projection.weight, 0, 0.2)
        # The gain and offset of the backbone's logit, for an unmatched code and for a candidate.
        self.mixing = nn.Parameter(torch.tensor([[1.0, -unmatched], [0.25, 0.0]]))

    def compute_ngram_weights(self) -> Tensor:
        """Return each code's projected output vector, of shape [codes, MAX_NGRAM_LENGTH]."""
        return self.ngram_outputs @ self.projection.weight

    def refresh_keys(self) -> None:
        """Recompute the cached shortlist keys from the current weights."""
        with torch.no_grad():
            self._keys, self._steps = self.network.compute_all_keys(), 0

    def compute_served_logits(self, batch: Batch) -> ServedLogits:
        """Return the logits of the codes that serving would select for `batch`."""
        encoded = self.network.encode(batch.tokens)
        codes, is_candidate = self._select_served_codes(batch, encoded)
        backbone = self.network.score(encoded, codes).logits
        return ServedLogits(
            codes, is_candidate, self._gather_ngram_logits(batch, codes, is_candidate), backbone
        )

    def forward(self, batch: Batch, backbone_only: bool = False) -> Tensor:
        """Return binary cross-entropy, summed over a note's codes and averaged over notes.

        With `backbone_only`, the n-gram logits are ignored.
        """
        network = self.network
        encoded = network.encode(batch.tokens)
        codes, is_candidate = self._sample_codes(batch, encoded)
        scores = network.score(encoded, codes)
        backbone_logits = scores.logits.float()
        heads = [] if scores.attention is None else [scores.pooled.float()]
        if backbone_only or self.join == "alone":
            heads.append(backbone_logits)
        elif self.join == "ngram_matrix":
            heads.append(backbone_logits + self._gather_ngram_logits(batch, codes, is_candidate))
        else:
            gain, offset = self.mixing[is_candidate.long()].unbind(-1)
            heads += [
                backbone_logits,
                self._gather_ngram_logits(batch, codes, is_candidate)
                + gain * backbone_logits
                + offset,
            ]

        # A code's logit is its maximum over the note's windows, which share one row of codes.
        per_note = batch.notes[:, None].expand_as(codes)
        note_codes = codes.new_empty(len(batch.labels), codes.shape[1]).scatter(0, per_note, codes)
        matches = note_codes[:, :, None] == batch.labels[:, None]
        targets = (matches * batch.targets[:, None]).sum(2)
        total = 0 * self.mixing.sum()  # Every process must give each parameter a gradient.
        for logits in heads:
            if len(logits) > len(targets):
                logits = targets.scatter_reduce(0, per_note, logits, "amax", include_self=False)
            total = total + functional.binary_cross_entropy_with_logits(
                logits, targets, (note_codes >= 0).float(), reduction="sum"
            )
        return total / len(targets)

    @torch.no_grad()
    def _select_served_codes(self, batch: Batch, encoded: EncoderOutput) -> tuple[Tensor, Tensor]:
        if self.training and self._steps >= _KEY_REFRESH_STEPS:
            self.refresh_keys()
        self._steps += 1
        is_padding = batch.codes >= self._code_count
        logits = self._compute_match_logits(batch.codes, batch.values).masked_fill(
            is_padding, -torch.inf
        )
        order = logits.argsort(dim=1, descending=True, stable=True)[:, :CANDIDATES]
        candidates = batch.codes.masked_fill(is_padding, NO_CANDIDATE).gather(1, order)
        codes = self.network.select_codes(encoded, candidates, self._keys)
        is_candidate = torch.zeros_like(codes, dtype=torch.bool)
        is_candidate[:, :CANDIDATES] = candidates >= 0
        return codes, is_candidate

    @torch.no_grad()
    def _sample_codes(self, batch: Batch, encoded: EncoderOutput) -> tuple[Tensor, Tensor]:
        """Return each window's training codes (-1 for padding), and which are its candidates."""
        served, is_candidate = self._select_served_codes(batch, encoded)
        notes, device = len(batch.labels), served.device
        if self._sampled_code_count >= self._code_count:
            codes = torch.arange(self._code_count, device=device).expand(notes, -1)
        else:
            # For a note of several windows, each slot is taken from a random window.
            windows = torch.bincount(batch.notes)[:, None]
            draws = (torch.rand(notes, served.shape[1], device=device) * windows).long()
            hard_negatives = served.gather(0, windows.cumsum(0) - windows + draws)
            sample_shape = notes, self._sampled_code_count // 2
            random_codes = torch.randint(self._code_count, sample_shape, device=device)
            label_counts = (batch.labels >= 0).sum(1, keepdim=True)
            sibling_codes = batch.labels.gather(
                1, (torch.rand(sample_shape, device=device) * label_counts).long()
            )
            sibling_codes += torch.randint(
                -_MAX_SIBLING_DISTANCE, _MAX_SIBLING_DISTANCE + 1, sample_shape, device=device
            )
            parts = (
                batch.labels,
                hard_negatives,
                random_codes,
                sibling_codes.clamp(0, self._code_count - 1),
            )
            codes = torch.cat(parts, 1).sort(1).values
            codes[:, 1:].masked_fill_(codes[:, 1:] == codes[:, :-1], -1)
        codes = codes[batch.notes]
        candidates = served.masked_fill(~is_candidate, -2)[:, :CANDIDATES].sort(1).values
        indices = torch.searchsorted(candidates, codes).clamp(max=CANDIDATES - 1)
        return codes, candidates.gather(1, indices) == codes

    def _compute_match_logits(self, codes: Tensor, values: Tensor) -> Tensor:
        if self.join != "ngram_matrix":
            return values[..., 0]
        weights = functional.embedding(
            codes.clamp(0, self._code_count - 1), self.compute_ngram_weights()
        )
        return (values * weights).sum(2)

    def _gather_ngram_logits(self, batch: Batch, codes: Tensor, is_candidate: Tensor) -> Tensor:
        indices = torch.searchsorted(batch.codes, codes).clamp(max=batch.codes.shape[1] - 1)
        values = batch.values.gather(1, indices[..., None].expand(-1, -1, batch.values.shape[2]))
        has_logit = (
            batch.codes.gather(1, indices) == codes if self.join == "ngram_matrix" else is_candidate
        )
        return torch.where(has_logit, self._compute_match_logits(codes, values), self.unmatched)

"""The tagger in torch. `icdserve.backbone.tagger_graph` writes the same computation as ONNX."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from icdserve.backbone.config import TaggerArchitecture
from icdserve.backbone.engine import FEATURE_COUNT, TAG_COUNT
from icdserve.backbone.onnx_graph import MASKED
from icdserve.backbone.tagger import CATEGORY_COUNT, CLAIM, Tagger
from icdserve.learned import token_features
from icdserve.learned.token_features import AFFIX_BUCKETS, SECTION_BITS, STRUCTURE_BITS
from icdserve.text.vocabulary import FIRST_ROW


class _FactoredEmbedding(nn.Module):
    """An embedding whose rows are sums of shared parts, so that rare ids learn from common ones."""

    parts: Tensor

    def __init__(self, parts: np.ndarray, channels: int) -> None:
        """`parts` [ids, n] lists each id's parts; part 0 is none."""
        super().__init__()
        self.register_buffer("parts", torch.from_numpy(parts))
        self.weight = nn.Parameter(0.05 * torch.randn(int(parts.max()) + 1, channels))

    def forward(self, ids: Tensor) -> Tensor:
        distinct, inverse = torch.unique(ids, return_inverse=True)
        rows = functional.embedding_bag(
            self.parts[distinct], self.weight, mode="sum", padding_idx=0
        )
        return functional.embedding(inverse, rows)


def _list_feature_parts() -> list[np.ndarray]:
    """Return the parts of each id of each of the `token_features`."""

    def split_bits(bit_count: int, first_bit: int = 0) -> np.ndarray:
        bits = np.arange(first_bit, bit_count)
        return (np.arange(1 << bit_count)[:, None] >> bits & 1) * (bits + 1)

    affixes = np.arange(AFFIX_BUCKETS)[:, None] + 1
    sections = np.arange(1 << STRUCTURE_BITS)[:, None] % (1 << SECTION_BITS) + STRUCTURE_BITS + 1
    # A category shares parts with its block (a letter and a digit) and its chapter (the letter).
    ids = np.arange(CATEGORY_COUNT)
    categories = (
        np.stack((ids, 3000 + (ids - 1) // 10, 3500 + (ids - 1) // 100), 1) * (ids > 0)[:, None]
    )
    return [
        affixes,
        affixes,
        split_bits(len(token_features.PUNCTUATION_FLAGS)),
        split_bits(len(token_features.CUE_FLAGS)),
        np.hstack((split_bits(STRUCTURE_BITS, SECTION_BITS), sections)),
        categories,
    ]


class TaggerNetwork(nn.Module):
    def __init__(
        self, architecture: TaggerArchitecture, embedded: list[str], dropout: float
    ) -> None:
        super().__init__()
        self._architecture, self._embedded, self._dropout = architecture, embedded, dropout
        channels = architecture.channels
        self.embedding = nn.Embedding(FIRST_ROW + len(embedded), channels)
        nn.init.zeros_(self.embedding.weight)
        parts = _list_feature_parts()
        self.features = nn.ModuleList(_FactoredEmbedding(each, channels) for each in parts)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(channels, channels, 3, padding=rate, dilation=rate)
            for rate in architecture.dilations
        )
        self.tags = nn.Linear(channels, TAG_COUNT)
        self.keys = nn.Linear(channels, architecture.key_size, bias=False)
        projection = nn.Linear(channels, architecture.key_size, bias=False)
        nn.init.normal_(projection.weight, std=0.3)
        self.queries: nn.Module = nn.Sequential(self.features[token_features.CATEGORY], projection)

    @classmethod
    def from_tagger(cls, tagger: Tagger) -> Self:
        """Return the network that has the exported weights of `tagger`, for inference."""
        network = cls(tagger.architecture, tagger.embedded, 0)
        weights = {name: torch.tensor(array) for name, array in tagger.weights.items()}

        def create_embedding(name: str) -> nn.Embedding:
            table = weights.pop(name)
            return nn.Embedding(len(table), table.shape[1], _weight=table)

        network.embedding, network.queries = map(create_embedding, ("embedding", "queries"))
        network.features = nn.ModuleList(
            create_embedding(f"features.{index}") for index in range(FEATURE_COUNT)
        )
        network.load_state_dict(weights, strict=False)
        return network.eval()

    def forward(
        self, tokens: Tensor, features: Tensor, categories: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return tags [batch, L, TAG_COUNT], log attention [batch, K, L] and logits [batch, K].

        `categories` [batch, K] has the category id of each candidate code.
        """
        present = (tokens > 0)[:, None, :]
        hidden = self.embedding(tokens)
        for index, embedding in enumerate(self.features):
            hidden = hidden + embedding(features[:, index])
        hidden = self._drop(hidden).transpose(1, 2)
        for convolution in self.convolutions:
            hidden = hidden * present
            hidden = hidden + self._drop(convolution(hidden).relu())
        hidden = hidden.transpose(1, 2)
        tags = self.tags(hidden)
        affinity = self.queries(categories) @ self.keys(hidden).transpose(1, 2)
        log_attention = affinity.masked_fill(~present, MASKED).log_softmax(2)
        return tags, log_attention, (log_attention.exp() @ tags[:, :, CLAIM, None])[:, :, 0]

    @torch.no_grad()
    def export_weights(self) -> Tagger:
        """Return the weights, with each factored embedding expanded to a table."""
        weights = {
            name: value
            for name, value in self.state_dict().items()
            if name.startswith(("convolutions", "tags", "keys"))
        }
        weights["embedding"] = self.embedding.weight
        weights["queries"] = self.queries(torch.arange(CATEGORY_COUNT))
        for index, parts in enumerate(_list_feature_parts()):
            weights[f"features.{index}"] = self.features[index](torch.arange(len(parts)))
        arrays = {name: value.detach().numpy().copy() for name, value in weights.items()}
        return Tagger(self._architecture, self._embedded, arrays)

    def _drop(self, values: Tensor) -> Tensor:
        """Apply dropout. A mask from `rand_like` is several times faster on a CPU than torch's."""
        if not self.training:
            return values
        return values * ((torch.rand_like(values) >= self._dropout) / (1 - self._dropout))

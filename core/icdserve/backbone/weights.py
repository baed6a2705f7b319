"""The backbone's weights as plain arrays, and the per-code rows derived from code names."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from icdserve.backbone.config import Architecture
from icdserve.backbone.weights_file import read_weights, write_weights
from icdserve.text.tokenizer import tokenize
from icdserve.text.vocabulary import FIRST_ROW, Vocabulary
from icdserve.utils.jit import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

OPEN_GATE = ((1.0, 0.0, 100.0), (1.0, 0.0, 100.0))


@dataclass
class Backbone:
    """
    With E embedding, F filters, B branches and R hidden, `weights` holds:

        embedding [rows, E]
        convolutions.N.weight [F, E or F, taps], convolutions.N.bias [F]
        pooled.weight [R, B*F], pooled.bias [R]
        from_name.weight [row_width, E], from_name.bias [row_width]
        learned [len(learned_codes), row_width], added to those codes' rows
        gate [2, 3]: a logit's gain, offset and greatest size; for the shortlist, then candidates
    """

    architecture: Architecture
    embedded: list[str]
    """The stems of the embedding's rows from FIRST_ROW on."""
    learned_codes: list[str]
    weights: dict[str, Array]

    def compute_code_rows(
        self, vocabulary: Vocabulary, codes: list[str], names: list[str]
    ) -> Array:
        """Return [codes, row_width]. A code unseen in training has only its name's part."""
        weights = self.weights
        vectors = compute_name_bags(vocabulary, names) @ weights["embedding"]
        rows: Array = vectors @ weights["from_name.weight"].T + weights["from_name.bias"]
        index = {code: row for row, code in enumerate(codes)}
        for code, learned in zip(self.learned_codes, weights["learned"], strict=True):
            if code in index:
                rows[index[code]] += learned
        return rows

    def save(self, path: Path) -> None:
        """Write the weights to `path` as safetensors."""
        fields = {
            "architecture": self.architecture.model_dump(),
            "embedded": self.embedded,
            "learned_codes": self.learned_codes,
        }
        write_weights(
            path, {name: each.astype(np.float32) for name, each in self.weights.items()}, fields
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the file that `save` wrote at `path`."""
        weights, fields = read_weights(path)
        return cls(Architecture(**fields.pop("architecture")), weights=weights, **fields)


def compute_row_layout(architecture: Architecture) -> dict[str, slice]:
    """Return the columns of a code's row: pooled key and prior, attention vectors and bias."""
    vectors = architecture.branches * architecture.filters if architecture.attention else 0
    sizes = {
        "key": architecture.hidden,
        "prior": 1,
        "query": vectors,
        "output": vectors,
        "bias": int(architecture.attention),
    }
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}


def compute_padding(taps: int, rate: int) -> tuple[int, int]:
    """Return the padding before and after a window that preserves a convolution's length."""
    span = rate * (taps - 1)
    return span // 2, span - span // 2


def compute_name_bags(vocabulary: Vocabulary, names: list[str]) -> csr_array:
    """Return [codes, embedding rows]: unit-length bags of each name's words, weighted by rarity."""
    from scipy.sparse import csr_array

    tokens = tokenize(names)
    rows = vocabulary.lookup_ids(tokens).rows
    owners = tokens.sections[rows >= FIRST_ROW]
    rows = rows[rows >= FIRST_ROW]
    # Rows are in falling order of frequency, so the weight needs no table of its own.
    weights = np.log(rows.astype(np.float32))
    weights /= np.sqrt(np.bincount(owners, weights**2, len(names)))[owners].astype(np.float32)
    shape = len(names), FIRST_ROW + len(vocabulary.embedded)
    return csr_array((weights, (owners, rows)), shape)


def create_random_backbone(
    embedded: list[str], architecture: Architecture, seed: int = 0
) -> Backbone:
    """Return seeded random weights, for benchmarks and tests."""
    random = np.random.default_rng(seed)
    size, filters = architecture.embedding, architecture.filters
    width = compute_row_layout(architecture)["bias"].stop
    shapes: dict[str, tuple[int, ...]] = {
        "embedding": (FIRST_ROW + len(embedded), size),
        "pooled.weight": (architecture.hidden, architecture.branches * filters),
        "pooled.bias": (architecture.hidden,),
        "from_name.weight": (width, size),
        "from_name.bias": (width,),
        "learned": (0, width),
    }
    for index, (taps, _) in enumerate(architecture.convolutions):
        channels = filters if architecture.stacked and index else size
        shapes[f"convolutions.{index}.weight"] = (filters, channels, taps)
        shapes[f"convolutions.{index}.bias"] = (filters,)
    weights = {n: random.normal(0, 0.2, shape).astype(np.float32) for n, shape in shapes.items()}
    weights["embedding"][0] = 0
    weights["gate"] = np.array(OPEN_GATE, np.float32)
    return Backbone(architecture, embedded, [], weights)

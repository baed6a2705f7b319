"""The weights that ship in the package, one file for each language."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from icdserve.backbone.config import TaggerArchitecture
from icdserve.backbone.tagger import Tagger
from icdserve.backbone.weights_file import read_weights, write_weights
from icdserve.code_set import ICD10, ICD10CM
from icdserve.linking.span_encoder import SpanEncoder
from icdserve.rules.selector import Selector
from icdserve.scoring.forest import Forest
from icdserve.utils.jit import Array, as_readonly_array

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
_SYSTEMS_BY_LANGUAGE = {"en": (ICD10CM, ICD10), "zh": (ICD10,)}


@dataclass
class Pretrained:
    tagger: Tagger
    encoder: SpanEncoder
    phrases: list[tuple[str, str]]
    """(text, code) of labelled spans, for the phrase index."""
    mention_forest: Forest
    selector: Selector

    def save(self, path: Path) -> None:
        """Write the weights to `path`, the tagger's in half precision."""
        groups: dict[str, dict[str, Array]] = {
            "tagger": {name: each.astype(np.float16) for name, each in self.tagger.weights.items()},
            "encoder": self.encoder._asdict(),
            "mention": self.mention_forest._asdict(),
            "claim": self.selector.claim._asdict(),
            "principal": self.selector.principal._asdict(),
        }
        arrays = {
            f"{group}/{name}": array
            for group, members in groups.items()
            for name, array in members.items()
        }
        fields = {
            "architecture": self.tagger.architecture.model_dump(),
            "embedded": self.tagger.embedded,
            "phrases": self.phrases,
        }
        write_weights(path, arrays, fields)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the file that `save` wrote at `path`."""
        groups: dict[str, dict[str, Any]] = {}
        arrays, fields = read_weights(path)
        for key, array in arrays.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = as_readonly_array(array)
        weights = {name: each.astype(np.float32) for name, each in groups["tagger"].items()}
        return cls(
            Tagger(TaggerArchitecture(**fields["architecture"]), fields["embedded"], weights),
            SpanEncoder(**groups["encoder"]),
            [(text, code) for text, code in fields["phrases"]],
            Forest(**groups["mention"]),
            Selector(Forest(**groups["claim"]), Forest(**groups["principal"])),
        )


def get_weights_path(language: str) -> Path:
    """Return the path of the shipped weights of `language`."""
    return WEIGHTS_DIRECTORY / f"{language}.safetensors"


def load_pretrained(language: str, system: str) -> Pretrained | None:
    """Return the shipped weights for `language` and the code `system`, if there are any."""
    if system not in _SYSTEMS_BY_LANGUAGE.get(language, ()):
        return None
    return Pretrained.load(get_weights_path(language))

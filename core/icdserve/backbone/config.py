"""The sizes and layers of a backbone."""

from typing import Literal

from pydantic import Field, PositiveInt

from icdserve.utils.strict_model import Strict


class Architecture(Strict):
    """One family of networks, of which CAML, DCANM and the multi-scale CNN are settings."""

    embedding: int = Field(default=64, gt=0)
    filters: int = Field(default=32, gt=0)
    """For each convolution."""
    convolutions: tuple[tuple[PositiveInt, PositiveInt], ...] = Field(
        default=((3, 1), (3, 2)), min_length=1
    )
    """The taps and the dilation rate of each."""
    stacked: bool = False
    """Each convolution reads the one before it, and only the last is read."""
    activation: Literal["tanh", "relu"] = "tanh"
    attention: bool = True
    """Without it, the pooled head gives the logits, through a ReLU."""
    hidden: int = Field(default=32, gt=0)
    """The rank of the pooled head, which makes the shortlist."""

    @property
    def branches(self) -> int:
        return 1 if self.stacked else len(self.convolutions)


class TaggerArchitecture(Strict):
    """The sizes of a `Tagger`."""

    channels: PositiveInt
    dilations: tuple[PositiveInt, ...]
    """Of each convolution, which has three taps."""
    key_size: PositiveInt

"""The base of configuration models."""

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """An immutable model that rejects unknown fields."""

    model_config = ConfigDict(extra="forbid", frozen=True)

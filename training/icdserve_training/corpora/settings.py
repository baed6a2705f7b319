"""Validate a recipe's `[data]` table."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from icdserve.building.builder import parse_language
from icdserve.formats.readers.content import get_codec
from icdserve.note import Setting


class DataSettings(BaseModel):
    """Settings of a corpus. Relative paths are resolved against the data directory."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    corpus: Literal["codiesp", "chip-cdn", "notes", "mimic3", "mimic4", "mesh"]
    language: str = "en"
    codes: Path | None = None
    """A code table. English notes default to the bundled ICD-10-CM, and MIMIC to its own."""
    setting: Setting | None = None
    """Of the notes that state none; by default it is inferred, as when they are coded."""
    commonest: int | None = Field(default=None, ge=1)
    """Keep this many of the most frequent training codes, and the notes that have one of them."""
    seen_only: bool = False
    """Make the training labels the whole code set. Other gold codes remain, as misses."""
    share: float = Field(default=1, gt=0, le=1)
    """The fraction of training notes to use. A smaller sample is a subset of every larger one."""
    with_dev: bool = False
    """Train on both splits, which leaves none to report."""
    index: bool = True
    """Read the Alphabetic Index as synonyms for CodiEsp in English."""
    dev_share: float = Field(default=0.1, ge=0, lt=1)
    """The fraction of patients in the dev split, if the files define no split."""
    encoding: str = "utf-8-sig"
    codes_encoding: str = "utf-8-sig"
    id_column: str = ""
    text_columns: tuple[str, ...] = ()
    """Several columns become the sections of one note."""
    code_columns: tuple[str, ...] = ()
    patient_column: str = ""
    icd_version: Literal[9, 10] = 10
    """Which of MIMIC-IV's admissions to read."""
    splits: Path | None = None
    """MIMIC's published admission ids: a directory of lists, or one table."""
    held_out: Literal["dev", "test"] = "dev"
    """Which of the published lists to report."""

    @field_validator("language")
    @classmethod
    def _validate_language(cls, tag: str) -> str:
        return parse_language(tag)

    @field_validator("encoding", "codes_encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str) -> str:
        return get_codec(encoding)

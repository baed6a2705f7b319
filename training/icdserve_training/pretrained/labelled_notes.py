"""Read the project's model-labelled notes; `labelled_notes/README.md` gives their format."""

import csv
import json
import re
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

from icdserve.note import Setting

FOLD_COUNT = 3
_HELD_OUT_DIVISOR = 5
_FRAGMENT_TYPES = ("section", "snippet", "names", "generated")
_NOTE = re.compile(r"^### (\S+) (\S+) (\S+)\n(.*?)^>>>([^\n]*)", re.MULTILINE | re.DOTALL)
_MENTION = re.compile(r"\{([^{}|]*)\|([^{}|]*)(?:\|([pfu]))?\}")


class LabelledMention(NamedTuple):
    start: int
    end: int
    code: str
    """Empty for a denied or hypothetical mention."""
    status: str
    """The README's letter, or empty for a present finding."""


@dataclass(frozen=True)
class LabelledNote:
    id: str
    type: str
    setting: Setting
    text: str
    mentions: tuple[LabelledMention, ...]
    claim: tuple[str, ...] = ()
    """The principal diagnosis first."""

    @property
    def is_whole(self) -> bool:
        """Whether it is a whole note, whose claim is labelled."""
        return self.type not in _FRAGMENT_TYPES

    @property
    def is_held_out(self) -> bool:
        """Whether it is in the fifth that is only measured on."""
        return zlib.crc32(self.id.encode()) % _HELD_OUT_DIVISOR == 0

    @property
    def fold(self) -> int:
        return zlib.crc32(self.id.encode()) // _HELD_OUT_DIVISOR % FOLD_COUNT


def read_labelled_notes(directory: Path, language: str, data_directory: Path) -> list[LabelledNote]:
    """Return the notes of `language` in `directory`; shared text is read from `data_directory`."""
    paths = sorted((directory / language).glob("*.txt"))
    notes = [note for path in paths for note in parse_notes(path.read_text("utf-8"))]
    if language == "en":
        notes += _read_shared_notes(directory / "shared", data_directory / "notes-en")
    return notes


def parse_notes(content: str) -> Iterator[LabelledNote]:
    """Yield the notes of a file's `content`, with the markup removed from their text."""
    for note_id, note_type, setting, body, claim in _NOTE.findall(content):
        text, mentions, position = "", [], 0
        for match in _MENTION.finditer(body):
            text += body[position : match.start()]
            code, status = ("", match[2]) if match[2] in ("n", "h") else (match[2], match[3] or "")
            mentions.append(LabelledMention(len(text), len(text) + len(match[1]), code, status))
            text, position = text + match[1], match.end()
        text += body[position:].rstrip()
        yield LabelledNote(
            note_id, note_type, cast(Setting, setting), text, tuple(mentions), tuple(claim.split())
        )


def _read_shared_notes(label_directory: Path, text_directory: Path) -> Iterator[LabelledNote]:
    """Join the labels with the public texts. A section gets its heading as a first line."""
    texts = {}
    with tarfile.open(text_directory / "primock57_notes.tar.xz") as archive:
        for member in archive:
            if member.name.endswith(".json") and (content := archive.extractfile(member)):
                texts[f"primock57/{Path(member.name).stem}"] = "", json.load(content)["note"]
    for path in text_directory.glob("*.csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                heading = _HEADINGS.get(row["section_header"], row["section_header"].capitalize())
                texts[f"{path.stem}/{row['ID']}"] = f"{heading}:\n", row["section_text"]
    for path in sorted(label_directory.glob("*.jsonl")):
        for labels in map(json.loads, path.read_text("utf-8").splitlines()):
            heading, text = texts[labels["id"]]
            mentions = tuple(
                LabelledMention(start + len(heading), end + len(heading), code, status)
                for start, end, code, status in labels["mentions"]
            )
            note_type = "visit" if "claim" in labels else "section"
            claim = tuple(labels.get("claim", ()))
            yield LabelledNote(
                labels["id"], note_type, "outpatient", heading + text, mentions, claim
            )


_HEADINGS = {
    "CC": "Chief complaint",
    "EDCOURSE": "ED course",
    "FAM/SOCHX": "Family and social history",
    "GENHX": "History of present illness",
    "GYNHX": "Gynecologic history",
    "OTHER_HISTORY": "Other history",
    "PASTMEDICALHX": "Past medical history",
    "PASTSURGICAL": "Past surgical history",
    "ROS": "Review of systems",
}

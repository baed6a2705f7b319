"""Generate variants of labelled notes, so that the tagger learns contexts and not only names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from icdserve_training.pretrained.labelled_notes import LabelledMention, LabelledNote

type Name = tuple[str, str]
"""A condition's text and code."""

_LIST_STYLES = {
    "en": (
        (
            "",
            "",
            "Assessment: ",
            "Assessment:\n",
            "Diagnosis: ",
            "Problem list:\n",
            "Impression: ",
            "Discharge diagnoses:\n",
        ),
        (", ", "; ", "\n", ". ", "\n{}. ", "\n- ", " and "),
        ("", ".", "."),
    ),
    "zh": (
        ("", "", "诊断：", "出院诊断：", "初步诊断："),
        ("，", "；", "、", "\n", " ", " {}.", "\n{}、"),
        ("", "。"),
    ),
}
"""By language: headings, separators and endings."""
_STATEMENTS = {
    "en": {
        "": "{}.|{}.|Has {}.|{}: yes|[x] {}|{} [x] Yes [ ] No|+{}|Reports {}.|{}? Yes",
        "n": "No {}.|Denies {}.|{}: no|{}: denies|[ ] {}|{} [ ] Yes [x] No|{} was ruled out.",
        "h": "Return if {}.|{} prophylaxis.|Counseled on the risk of {}.|Screening for {} is due.",
        "f": "Mother had {}.|Family history of {}.|His wife has {}.",
        "u": "Possible {}.|Rule out {}.|?{}|{} is suspected.",
        "p": "{}, resolved.|Had {} as a child.",
    },
    "zh": {
        "": "{}。|{}。|患{}。|{}：是|☑{}|诊断为{}。",
        "n": "无{}。|否认{}史。|{}：否|□{}|未见{}。|已排除{}。",
        "h": "如出现{}及时就诊。|预防{}。",
        "f": "母亲患{}。|有{}家族史。",
        "u": "{}？|{}待排。",
        "p": "{}已治愈。",
    },
}
"""By language and status: templates, separated by bars."""


def replace_names(
    note: LabelledNote, names: Sequence[Name], fraction: float, random: Random
) -> LabelledNote:
    """Return `note` with the mentions of a `fraction` of its diagnoses replaced from `names`."""
    replacements = {
        code: random.choice(names)
        for code in sorted({mention.code for mention in note.mentions})
        if code[:1] not in ("", *"RVWXYZ") and random.random() < fraction
    }
    text, mentions, position = "", [], 0
    for start, end, code, status in note.mentions:
        if start >= position:
            words, new_code = replacements.get(code, (note.text[start:end], code))
            text += note.text[position:start]
            mentions.append(LabelledMention(len(text), len(text) + len(words), new_code, status))
            text, position = text + words, end
    claim = tuple(replacements[code][1] if code in replacements else code for code in note.claim)
    return replace(note, text=text + note.text[position:], mentions=tuple(mentions), claim=claim)


def vary_layout(note: LabelledNote, random: Random) -> LabelledNote:
    """Return `note` wrapped or in capitals, or unchanged. Every offset is preserved."""
    text = note.text
    if random.random() < 0.25:
        width = random.randint(40, 100)
        text = re.sub(rf"(?m)(?=.{{{width + 1}}})(.{{1,{width}}}) ", "\\1\n", text)
    if random.random() < 0.1 and text.isascii():
        text = text.upper()
    return replace(note, text=text)


def generate_list(names: Sequence[Name], language: str, random: Random) -> LabelledNote:
    """Return a note that only lists `names`."""
    text, separator, ending = map(random.choice, _LIST_STYLES[language])
    mentions = []
    for index, (words, code) in enumerate(names):
        text += separator.format(index + 1) if index else ""
        mentions.append(LabelledMention(len(text), len(text) + len(words), code, ""))
        text += words if index else words[:1].upper() + words[1:]
    return LabelledNote(text, "generated", "outpatient", text + ending, tuple(mentions))


def generate_statements(names: Sequence[Name], language: str, random: Random) -> LabelledNote:
    """Return a few short statements of mixed status, so that no cue is carried past its own."""
    templates, text, mentions = _STATEMENTS[language], "", []
    for _ in range(random.randint(2, 5)):
        status = random.choice(["", "", "", "", "n", *templates])
        before, after = random.choice(templates[status].split("|")).split("{}")
        words, code = random.choice(names)
        text += before
        code = "" if status in ("n", "h") else code
        mentions.append(LabelledMention(len(text), len(text) + len(words), code, status))
        text += words if before else words[:1].upper() + words[1:]
        text += after + (random.choice("\n ") if after.endswith((".", "。")) else "\n")
    return LabelledNote(text, "generated", "outpatient", text, tuple(mentions))

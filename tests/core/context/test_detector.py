from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icdserve import Note
from icdserve.context.cues import compile_cues, list_cue_stems
from icdserve.context.detector import detect_contexts
from icdserve.context.flags import (
    AFTER_ADMISSION,
    CUE,
    FAMILY,
    HYPOTHETICAL,
    NEGATED,
    PAST,
    RESOLVED,
    RULED_OUT,
    SECTION_SHIFT,
    UNCERTAIN,
    SectionType,
)
from icdserve.matching.phrases import PhraseNormalizer
from icdserve.text.tokenizer import LINE, tokenize
from icdserve.text.vocabulary import Vocabulary


@cache
def build_detector(language):
    normalizer = PhraseNormalizer(language)
    terms = {stem: term for term, stem in enumerate(list_cue_stems(normalizer), 1)}
    return compile_cues(normalizer, terms), Vocabulary(language, terms, [])


def detect_flags(note, language="en"):
    cues, vocabulary = build_detector(language)
    note = Note.of(note)
    tokens = tokenize([section.text for section in note.sections], language == "zh")
    terms = vocabulary.lookup_ids(tokens).terms
    return tokens.get_words(), detect_contexts(cues, vocabulary, note, tokens, terms).tolist()


def get_flagged_words(note, flag, language="en"):
    """Return the words that have `flag`, without the cues."""
    pairs = zip(*detect_flags(note, language), strict=True)
    words = [word for word, flags in pairs if flags & flag and not flags & CUE]
    return ("" if language == "zh" else " ").join(words)


@pytest.mark.parametrize(
    ("text", "flag", "words"),
    [
        ("Denies fever, chills or cough but has a rash.", NEGATED, "fever chills or cough"),
        ("Denies fever, chills, cough. Rash.", NEGATED, "fever chills cough"),
        ("Knee pain without swelling, gout.", NEGATED, "swelling"),
        ("Without fever, chills or cough.", NEGATED, "fever chills or cough"),
        ("No edema, hypertension is stable.", NEGATED, "edema"),
        ("No fever, mild cough.", NEGATED, "fever"),
        ("No fever, severe pain or cough.", NEGATED, "fever severe pain or cough"),
        ("No medication needed for asthma.", NEGATED, ""),
        ("No inhaler for asthma.", NEGATED, "inhaler"),
        ("No change in her asthma.", NEGATED, ""),
        ("Gout. Strep test negative.", NEGATED, "Strep test"),
        ("Gram negative sepsis.", NEGATED, ""),
        ("X-ray was negative for pneumonia.", NEGATED, "pneumonia"),
        ("Denies:\nfever\nchills\n\nGout.", NEGATED, "fever chills"),
        ("Fever: no. Cough: yes.", NEGATED, "Fever"),
        ("(+) cough, (-) fever, (+) rash", NEGATED, "fever"),
        ("Cough (no fever) and rash.", NEGATED, "fever"),
        ("Chest pain, MI was ruled out.", RULED_OUT, "MI"),
        ("CT ruled out embolism.", RULED_OUT, "embolism"),
        ("Rule out embolism.", RULED_OUT, ""),
        ("Rule out embolism.", UNCERTAIN, "embolism"),
        ("Cough, likely viral. Gout.", UNCERTAIN, "viral"),
        ("I would like to discuss gout.", UNCERTAIN, ""),
        ("Dysuria. ?UTI", UNCERTAIN, "UTI"),
        ("Cough, pneumonia?", UNCERTAIN, "pneumonia"),
        ("Gout. Return if chest pain, fever.", HYPOTHETICAL, "chest pain fever"),
        ("Mother had cancer and she has gout.", FAMILY, "had cancer"),
        ("Mother reports a fever.", FAMILY, ""),
        ("Lives with her mother, has gout.", FAMILY, ""),
        ("Gout. Breast cancer (mother).", FAMILY, "Breast cancer"),
        ("Family history:\nDiabetes\nStroke\n\nGout.", FAMILY, "Diabetes Stroke"),
        ("FH: noncontributory. Gout.", FAMILY, ""),
        ("History of stroke, presents with cough.", PAST, "stroke"),
        ("A 3 day history of cough.", PAST, ""),
        ("PMH: gout; stroke. Acute pneumonia.", PAST, "gout stroke"),
    ],
)
def test_english_scopes(text, flag, words):
    assert get_flagged_words(text, flag) == words


@pytest.mark.parametrize(
    ("text", "flag", "words"),
    [
        ("否认高血压、糖尿病史。咳嗽。", NEGATED, "高血压糖尿病"),
        ("否认高血压，糖尿病，冠心病史", NEGATED, "高血压糖尿病冠心病"),
        ("无发热，咳嗽3天。", NEGATED, "发热"),
        ("无明显诱因出现胸闷，四肢无力、头晕。", NEGATED, ""),
        ("发热(-)，咳嗽(+)", NEGATED, "发热"),
        ("1.肺炎 2.肺癌？", UNCERTAIN, "肺癌"),
        ("肝硬化，肝癌待排。", UNCERTAIN, "肝癌"),
        ("如出现胸痛请就诊。咳嗽。", HYPOTHETICAL, "胸痛请就诊"),
        ("母亲患乳腺癌，本人有哮喘。", FAMILY, "患乳腺癌"),
        ("母亲代诉发热。", FAMILY, ""),
    ],
)
def test_chinese_scopes(text, flag, words):
    assert get_flagged_words(text, flag, "zh") == words


def test_spanish_negation():
    text = "No presenta fiebre, tos ni disnea, pero sí dolor. Linfoma no Hodgkin."
    assert get_flagged_words(text, NEGATED, "es") == "fiebre tos disnea"


def test_a_language_without_cues_has_no_flags():
    assert detect_flags("Kein Fieber", "de")[1] == [0, 0]


def get_section_types(note, language="en"):
    pairs = zip(*detect_flags(note, language), strict=True)
    return {word: SectionType(flags >> SECTION_SHIFT) for word, flags in pairs}


def test_headings_open_sections():
    found = get_section_types(
        "REVIEW OF SYSTEMS\n\ncough\n\nPMH:\nHTN\nPE\nstroke\nAssessment: gout"
    )
    assert [found[word] for word in ("cough", "PE", "stroke", "gout")] == [
        *(SectionType.REVIEW, SectionType.PAST, SectionType.PAST, SectionType.ASSESSMENT)
    ]


def test_a_named_section_has_the_type_of_its_name():
    found = get_section_types({"family_history": "gout.\n\nstroke", "other": "cough"})
    assert list(found.values()) == [SectionType.FAMILY, SectionType.FAMILY, SectionType.NONE]
    assert get_section_types({"出院诊断": "痛"}, "zh") == {"痛": SectionType.DISCHARGE}


FRAGMENTS = [
    "no",
    "mother",
    "if",
    "or",
    "negative",
    "FH",
    ":",
    ",",
    "?",
    "(-)",
    "\n",
    "史",
    "无",
    "x",
]


@given(st.lists(st.sampled_from(FRAGMENTS)).map(" ".join), st.sampled_from(["en", "zh"]))
def test_no_scope_leaves_its_section(text, language):
    words, flags = detect_flags({"one": "gout", "two": text, "three": "gout"}, language)
    assert len(words) == len(flags)
    assert flags[0] == flags[-1] == 0


def get_lines(text, language="en"):
    """Return the words of each logical line."""
    cues, vocabulary = build_detector(language)
    tokens = tokenize([text], language == "zh")
    detect_contexts(cues, vocabulary, Note.of(text), tokens, vocabulary.lookup_ids(tokens).terms)
    separator = "" if language == "zh" else " "
    pairs = zip(tokens.get_words(), tokens.flags, strict=True)
    joined = "".join(("\n" if flags & LINE else separator) + word for word, flags in pairs)
    return joined.strip().split("\n")


@pytest.mark.parametrize(
    ("text", "line_count"),
    [
        ("No sign of\nPneumonia", 1),
        ("Has type 1\ndiabetes", 1),
        ("She denies chest\npain.", 1),
        ("a line that was wrapped by the editor just past its fixed\nwidth", 1),
        ("THE PATIENT SAYS THAT SHE NEVER NOTICED CHEST\nPAIN AT REST.", 1),
        ("gout\nasthma", 2),
        ("Hepatitis A\nGout", 2),
        ("Fever: no\ncough", 2),
        ("No fever or\n- cough", 2),
        ("Allergies: none,\nAssessment: gout", 2),
        ("Type 2 diabetes mellitus without complication\nChronic kidney disease, stage 3a", 2),
        ("TYPE 2 DIABETES MELLITUS WITHOUT COMPLICATION\nCHRONIC KIDNEY DISEASE, STAGE 3A", 2),
    ],
)
def test_only_wrapped_lines_are_joined(text, line_count):
    assert len(get_lines(text)) == line_count


def test_a_wrapped_chinese_line_is_joined():
    assert len(get_lines("患者三天前开始咳嗽，夜间明显，否认高血\n压病史。", "zh")) == 1
    assert len(get_lines("高血压\n糖尿病", "zh")) == 2


@pytest.mark.parametrize(
    "grid",
    [
        "Item\tYes\tNo\ngout\t\tX\nasthma\tX\t\nanemia\t\t\n\ncough",
        "| Item | No | Yes |\n| gout | x | |\n| asthma | | x |\n| anemia | ✓ | |\ncough",
        "         YES   NO\ngout           X\nasthma    X\nanemia         X\ncough",
        "Item\tY\tN\ngout\t☐\t☒\nasthma\t☒\t☐\nanemia\t☐\t☐\n\ncough",
    ],
)
def test_a_grid_negates_the_rows_without_a_tick_under_yes(grid):
    assert get_flagged_words(grid, NEGATED).replace(" X", "").replace(" x", "") == "gout anemia"


@pytest.mark.parametrize(
    ("text", "flag", "words"),
    [
        ("DVT, POA: no", NEGATED, ""),
        ("DVT (present on admission? No)", NEGATED, ""),
        ("DVT POA - no", AFTER_ADMISSION, "DVT"),
        ("Otitis | 2019 | Resolved\nGout | 2020 | Active", RESOLVED, "Otitis 2019"),
        ("Gout.\nOtitis\nStatus: resolved", RESOLVED, "Otitis Status"),
        ("Smoker 1/1990 to 6/2004", RESOLVED, "Smoker 1"),
        ("Smoker 1990 to present", RESOLVED, ""),
        ("Not pale, dizzy or weak.", NEGATED, "pale dizzy or weak"),
        ("Not well, coughing.", NEGATED, ""),
    ],
)
def test_labels_and_statuses(text, flag, words):
    assert get_flagged_words(text, flag) == words


def test_traditional_characters_have_the_flags_of_simplified_ones():
    assert detect_flags("否認高血壓，無發熱", "zh") == detect_flags("否认高血压，无发热", "zh")

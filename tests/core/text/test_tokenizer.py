import pytest
from hypothesis import given
from hypothesis import strategies as st

from icdserve.text import tokenizer
from icdserve.text.tokenizer import normalize_text, tokenize
from icdserve.text.vocabulary import NO_TERM, Vocabulary, WordStemmer

AWKWARD = st.text(
    st.one_of(st.sampled_from("ab é\u0301Ａ１2糖尿病😀\r\n.'s-\0\ud800\u200d(；"), st.characters()),
    max_size=60,
)


@given(st.lists(AWKWARD, min_size=1, max_size=3), st.booleans())
def test_each_word_is_at_its_offsets(sections, chinese):
    tokens = tokenize(sections, chinese)
    spans = list(zip(tokens.sections, tokens.starts, tokens.ends, strict=True))
    for word, (section, start, end) in zip(tokens.get_words(), spans, strict=True):
        written = sections[section][start:end]
        written = tokenizer.simplify_characters(written) if chinese else written
        assert word and written.startswith(word)
        assert len(word) == tokenizer.MAX_WORD_LENGTH or len(written) - len(word) in (0, 2)
    for before, after in zip(spans, spans[1:], strict=False):  # noqa: RUF007
        assert (before[0], before[2]) <= after[:2]


@given(AWKWARD)
def test_no_letter_or_digit_is_lost(note):
    tokens = tokenize([note])
    covered = {
        offset for span in zip(tokens.starts, tokens.ends, strict=True) for offset in range(*span)
    }
    expected = {
        offset for offset, each in enumerate(note) if each.isalpha() and ord(each) < 0x1D800
    }
    assert expected <= covered


@pytest.mark.parametrize(
    ("note", "words"),
    [
        ("Crohn's, CKD3a; T2DM B12", ["Crohn", "CKD", "3a", "T2DM", "B12"]),
        ("1.2型糖尿病", ["1", "2", "型", "糖", "尿", "病"]),
        ("肺Ca术后", ["肺", "Ca", "术", "后"]),
        ("ne\u0301vrite😀aigue\u0308", ["ne\u0301vrite", "aigue\u0308"]),
    ],
)
def test_words(note, words):
    assert tokenize([note]).get_words() == words


@pytest.mark.parametrize(
    ("note", "starts"),
    [
        ("E. coli at 1.5 mg. Fever", ["E", "Fever"]),
        ("gout\r\nasthma", ["gout", "asthma"]),
        ("发热。咳嗽；头痛", ["发", "咳", "头"]),
    ],
)
def test_sentences(note, starts):
    tokens = tokenize([note])
    marked = zip(tokens.get_words(), tokens.flags, strict=True)
    assert [word for word, token_flags in marked if token_flags & tokenizer.SENTENCE] == starts


def test_chinese_word_boundaries_are_flagged():
    flags = tokenize(["患者糖尿病"], chinese_words=True).flags
    assert [bool(token_flags & tokenizer.WORD_START) for token_flags in flags] == [
        True,
        False,
        True,
        False,
        False,
    ]


def test_a_long_note_is_tokenized_whole():
    assert tokenize(["fiebre alta " * 20_000]).get_words() == ["fiebre", "alta"] * 20_000


def test_case_accents_and_width_are_normalized():
    assert {normalize_text(word) for word in ("CÁNCER", "ca\u0301ncer", "Ｃａｎｃｅｒ")} == {
        "cancer"
    }
    assert normalize_text("Ⅱ") == "ii"


def test_stems_keep_a_disease_apart_from_its_organ():
    stem = WordStemmer("en")
    assert stem("Fractures") == stem("fractured")
    assert stem("sinusitis") != stem("sinus")
    assert stem("AIDS") != stem("aid")


@pytest.mark.parametrize("word", ["pnuemonia", "pneumona", "pneummonia", "pneumonja"])
def test_a_word_at_edit_distance_1_is_corrected(word):
    ids = Vocabulary("en", {"pneumonia": 1, "gout": 2}, []).lookup_ids(
        tokenize([f"{word} pneumonia goat"])
    )
    assert ids.terms.tolist() == [1, 1, NO_TERM]
    assert ids.corrected.tolist() == [True, False, False]

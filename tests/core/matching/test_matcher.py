import pytest
from hypothesis import given
from hypothesis import strategies as st

from icdserve.code_set import Synonym
from icdserve.matching import matcher
from icdserve.matching.config import Scoring
from icdserve.matching.lexicon import LexiconEntry, Source, decode_lexicon_entries
from icdserve.matching.phrases import PhraseNormalizer
from icdserve.note import Note
from icdserve.scoring.heads import BestMention
from icdserve.scoring.scorer import compile_scorer

WORDS = ["red", "blue", "green", "pink", "grey", "teal"]


def build_scorer(texts, rewrites=(), context=(), **matching):
    normalizer = PhraseNormalizer("en", rewrites)
    links = [
        LexiconEntry(phrase, code, Source.NAME)
        for code, each in enumerate(texts)
        for phrase in normalizer.parse_phrases(Synonym("", each, context))
    ]
    scoring = Scoring(matching={"max_lag": 100, **matching}, weights={"quality": 1})
    return compile_scorer(links, normalizer, scoring, BestMention(None), []), links


def get_best_measures(scorer, note):
    """The measures of each claimed code's best mention."""
    ((_, (_, _, mentions, code_matches)),) = scorer.match_windows(
        scorer.tokenize_note(Note.of(note))
    )
    rows = mentions.measures[code_matches.mentions[code_matches.offsets[:-1]]]
    return dict(zip(code_matches.codes.tolist(), rows, strict=True))


@given(
    st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=4, unique=True), min_size=1),
    st.lists(st.sampled_from([*WORDS, "noise"]), min_size=1, max_size=12),
    st.sampled_from([0.4, 0.7, 1.0]),
)
def test_the_index_finds_what_trying_every_phrase_would(phrases, note, coverage):
    scorer, _ = build_scorer(map(" ".join, phrases), min_coverage=coverage, max_gaps=20)
    terms, weights = scorer.vocabulary.terms, scorer.lexicon.term_weights
    found = get_best_measures(scorer, " ".join(note))
    for code, words in enumerate(phrases):
        present = sum(weights[terms[word]] for word in words if word in note)
        share = present / sum(weights[terms[word]] for word in words)
        if share == 1 or abs(share - coverage) > 1e-4:
            assert (code in found) == (share >= coverage)


def test_gaps_breaks_and_order_are_measured():
    scorer, _ = build_scorer(["pain in left knee"])
    measures = get_best_measures(scorer, "Left swollen knee, the pain")[0]
    columns = [matcher.WORDS, matcher.GAPS, matcher.STOPS, matcher.BREAKS, matcher.INVERSIONS]
    assert measures[columns].tolist() == [3, 1, 1, 1, 1]


def test_a_phrase_stays_inside_a_sentence():
    assert not get_best_measures(build_scorer(["knee pain"])[0], "Knee. Pain")


def test_a_mention_inside_a_longer_one_lags():
    found = get_best_measures(
        build_scorer(["heart failure", "diastolic heart failure"])[0], "diastolic heart failure"
    )
    assert found[0][matcher.LAG] > 0 == found[1][matcher.LAG]


@pytest.mark.parametrize(
    ("note", "extra"), [("hypertension", False), ("primary hypertension", True)]
)
def test_bracketed_words_are_optional(note, extra):
    found = get_best_measures(build_scorer(["(primary) hypertension"])[0], note)
    assert (found[0][matcher.EXTRA] > 0) == extra


def test_rewrites_and_aliases():
    rewrites = [("chronic kidney disease", ["CKD"]), ("kidney", ["renal"])]
    scorer, _ = build_scorer(["anemia in chronic kidney disease"], rewrites)
    assert get_best_measures(scorer, "CKD anemia") and get_best_measures(
        scorer, "anemia of chronic renal disease"
    )
    assert not get_best_measures(scorer, "chronic anemia")


def test_an_abbreviation_needs_capitals_and_its_context():
    scorer, _ = build_scorer(["ALL"], context=("leukemia",))
    assert get_best_measures(scorer, "Leukemia clinic. ALL in remission")
    assert not get_best_measures(scorer, "Leukemia clinic. all is well")
    assert not get_best_measures(scorer, "ALL in remission")


def test_entries_are_decoded_from_the_arrays():
    scorer, links = build_scorer(["(acute) gout", "hepatitis A"], context=("liver",))
    read = decode_lexicon_entries(scorer.lexicon, scorer.vocabulary.terms)
    assert [(phrase, code) for phrase, code, _ in read] == [link[:2] for link in links]

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from icdserve import Coder
from icdserve.building.builder import build_model
from icdserve.code_set import CodeSet, Entry
from icdserve.linking.phrase_index import COSINE, build_phrase_index
from icdserve.linking.span_encoder import hash_ngrams

FINNISH = {"J18.9": "Keuhkokuume", "I50.9": "Sydämen vajaatoiminta", "M10.9": "Kihti"}


@given(st.lists(st.text(max_size=30), max_size=5))
def test_a_text_hashes_the_same_alone_and_in_a_batch(texts):
    offsets, buckets = hash_ngrams(texts)
    for index, text in enumerate(texts):
        alone = hash_ngrams([text]).buckets
        assert buckets[offsets[index] : offsets[index + 1]].tolist() == alone.tolist()


def test_case_accents_and_punctuation_do_not_change_the_ngrams():
    assert (
        hash_ngrams(["MÉNIÈRE, (left)"]).buckets.tolist()
        == hash_ngrams(["meniere left"]).buckets.tolist()
    )


def test_clustered_search_finds_each_phrase_among_more_clusters_than_it_probes():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("abcdefghijklmnop"), 12)) for _ in range(6000)]
    index = build_phrase_index([(text, row, 0) for row, text in enumerate(texts)], None)
    assert len(index.centroids) == 50
    neighbors = index.find_neighbors(texts[:200])
    assert neighbors.codes[:, 0].tolist() == list(range(200))
    assert (neighbors.measures[:, 0, COSINE] > 0.97).all()


def test_a_language_without_weights_links_inflected_and_reordered_names(tmp_path):
    build_model(CodeSet([Entry(*each) for each in FINNISH.items()]), "fi", (), tmp_path / "model")
    coder = Coder.load(tmp_path / "model")
    for text, expected in {
        "Keuhkokuumeisuus": ["J18.9"],
        "vajaatoimintaan sydämen": ["I50.9"],
        "Potilas voi hyvin": [],
    }.items():
        assert [code.code for code in coder.code(text).codes] == expected

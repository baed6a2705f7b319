from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.models import write_model
from tests.support.servers import assert_same_result

from icdserve import Coder, Note, Options
from icdserve.backbone.engine import BUCKETS, OnnxEngine, stack_windows, unstack_outputs
from icdserve.errors import InputError, LimitError, ModelError
from icdserve.model.model import Model
from icdserve.scoring.scorer import MARGIN, WINDOW

NOISE = st.sampled_from(
    ["😀", "👩\u200d⚕\ufe0f", "e\u0301", "\r\n", "患者", " ", ". ", "İß", "\ud83d", "\0"]
)
FINDINGS = st.sampled_from(
    [" GOUT ", " ａｓｔｈｍａ ", " pneumo\u0301nia ", "肾结石", "２型糖尿病"]
)


@pytest.fixture(scope="module")
def coders(english_model, chinese_model):
    return Coder.load(english_model), Coder.load(chinese_model)


@pytest.fixture(scope="module")
def coder(coders):
    return coders[0]


def codes(result):
    return {code.code for code in result.codes}


@given(st.lists(st.tuples(st.lists(NOISE), FINDINGS, st.lists(NOISE)), min_size=1, max_size=3))
def test_evidence_is_the_text_at_its_offsets(coders, parts):
    texts = ["".join([*before, "\n", finding, "\n", *after]) for before, finding, after in parts]
    note = {f"part {n}": text for n, text in enumerate(texts)}
    with patch("icdserve.model.model.require_language"):  # The note mixes two languages.
        results = [each.code(note) for each in coders]
    evidence = [each for r in results for code in r.codes + r.candidates for each in code.evidence]
    assert {finding.strip() for _, finding, _ in parts} <= {each.text for each in evidence}
    for each in evidence:
        assert texts[each.section][each.start : each.end] == each.text


def test_a_note_is_the_same_alone_and_in_a_batch(coder):
    notes = ["Gout.", "Asthma and fever.", "word " * 70 + "Pneumonia.", "Gout. " * 1500, "Fever."]
    for batched, note in zip(coder.code_batch(notes), notes, strict=True):
        assert batched.codes
        assert_same_result(batched, coder.code(note))


def test_a_window_is_the_same_under_any_padding(coder):
    (window,) = coder.model.preprocess(Note.of("Left knee pain and gout."), Options()).windows
    engine = OnnxEngine(coder.model.graph)
    outputs = []
    for extra in np.subtract(BUCKETS, len(window.tokens)):
        tokens, features = (
            np.pad(window.tokens, (0, extra)),
            np.pad(window.features, ((0, 0), (0, extra))),
        )
        outputs += unstack_outputs(
            engine.run(stack_windows([window._replace(tokens=tokens, features=features)]))
        )
    for output in outputs[1:]:
        assert (output.codes == outputs[0].codes).all()
        np.testing.assert_allclose(output.logits, outputs[0].logits, atol=1e-5)
        np.testing.assert_allclose(output.weights, outputs[0].weights, atol=1e-5)
        assert (output.positions[output.weights > 0] < 5).all()


def test_the_last_line_of_a_long_note_is_read(coder):
    note = "The ward was quiet and the meal was eaten.\n" * 4700 + "Acute appendicitis"
    (code,) = coder.code(note).codes
    assert len(note) > 200_000
    assert (code.code, code.evidence[0].end) == ("K35.80", len(note))


@pytest.mark.parametrize("edge", [WINDOW - 2 * MARGIN, WINDOW - MARGIN, WINDOW])
@pytest.mark.parametrize("shift", range(-3, 2))
def test_a_phrase_across_a_window_edge_is_found_once(coder, edge, shift):
    (code,) = coder.code("ward. " * (edge + shift) + "Left knee pain. " + "ward. " * 200).codes
    assert [each.text for each in code.evidence if each.kind == "NGRAM"] == ["Left knee pain"]


def test_top_gives_the_best_n(coder):
    result = coder.code("Gout, asthma and pneumonia.", top=5)
    ranked = [code.probability for code in result.codes + result.candidates]
    assert len(ranked) == 5 and ranked == sorted(ranked, reverse=True)
    assert codes(result) == {"M10.9", "J45.909", "J18.9"}


def test_bad_notes(coder):
    with pytest.raises(LimitError, match="1,000,000"):
        coder.code("x" * 1_000_001)
    with pytest.raises(InputError, match="empty"):
        coder.code(" \r\n")
    empty, wordless, good = coder.code_batch([Note.of("", "a"), "?!", "Gout"])
    assert (empty.id, wordless.error, codes(good)) == ("a", "", {"M10.9"})
    assert "empty" in empty.error


def test_a_model_without_a_backbone_says_so(tmp_path):
    write_model(tmp_path / "plain", backbone=False)
    result = Coder.load(tmp_path / "plain").code("Gout")
    assert codes(result) == {"M10.9"}
    assert not result.model.backbone and not result.model.calibrated


def test_another_versions_backbone_is_refused(tmp_path, english_model):
    write_model(tmp_path / "other", seed=1)
    mixed = Coder(Model.load(english_model), OnnxEngine(Model.load(tmp_path / "other").graph))
    with pytest.raises(ModelError, match="same model repository"):
        mixed.code("Gout")

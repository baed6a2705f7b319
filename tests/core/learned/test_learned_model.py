"""The shipped weights, through the default model and the Chinese national model."""

import numpy as np
import pytest
from tests.accuracy.score import load_coder, load_english_coder

from icdserve import Coder
from icdserve.backbone.engine import BUCKETS, OnnxEngine, stack_windows
from icdserve.building.builder import build_model
from icdserve.code_set import ICD10CM, CodeSet, Entry, Synonym
from icdserve.learned.pretrained import get_weights_path
from icdserve.matching.lexicon import Source
from icdserve.note import Note, Options

VISIT = """CHIEF COMPLAINT
Cough.

HISTORY OF PRESENT ILLNESS
The patient is a 58-year-old man with a history of gout and seasonal allergies who has had a cough
for a week. He had a mild headache on Monday, after a long drive. He denies chest pain.

PHYSICAL EXAM
Crackles at the right base. There is a soft systolic murmur.

ASSESSMENT AND PLAN
1. Community-acquired pneumonia. Start doxycycline and recheck in one week.
2. Osteoarthritis of the left knee. Continue home exercises.
3. Type 2 diabetes. Continue metformin.
"""


@pytest.fixture(scope="module")
def visit():
    return load_english_coder().code(VISIT)


def test_a_visit_claims_what_it_assesses(visit):
    assert {code.code for code in visit.codes} == {"J18.9", "M17.12", "E11.9", "Z79.84"}
    assert [code.code for code in visit.codes if code.principal] == ["J18.9"]
    assert visit.model.calibrated


def test_what_a_visit_does_not_assess_is_a_candidate_with_the_reason(visit):
    reasons = {code.code: flag.reason for code in visit.candidates for flag in code.flags}
    assert "background history" in reasons["M10.9"]
    assert "incidental finding" in reasons["R01.1"]
    assert max(code.probability for code in visit.candidates) < min(
        code.probability for code in visit.codes
    )


def test_each_code_attends_its_own_words(visit):
    for code in [each for each in visit.codes if each.code != "Z79.84"]:  # It has no candidate.
        strongest = next(each for each in code.evidence if each.kind == "ATTENTION")
        spans = [each for each in code.evidence if each.kind == "NGRAM"]
        assert any(each.start <= strongest.start < each.end for each in spans), code.code


def test_a_combination_shows_the_attention_of_its_parts():
    result = load_english_coder().code("Hypertension. CKD stage 4.")
    (combination,) = [code for code in result.codes if code.code == "I12.9"]
    attended = {each.text for each in combination.evidence if each.kind == "ATTENTION"}
    assert "Hypertension" in attended and attended & {"CKD", "stage", "4"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Pancreatic pseudocysts", "K86.3"),
        ("Costal chondritis", "M94.0"),
        ("Exertional heat stroke", "T67.02XA"),
    ],
)
def test_an_unlisted_name_is_linked(name, expected):
    assert [code.code for code in load_english_coder().code(f"Assessment: {name}").codes] == [
        expected
    ]


def test_a_long_list_of_diagnoses_keeps_every_code():
    diagnoses = {
        "Gout": "M10.9", "Asthma": "J45.909", "Hypothyroidism": "E03.9", "Psoriasis": "L40.9",
        "Obstructive sleep apnea": "G47.33", "Iron deficiency anemia": "D50.9",
        "Vitamin D deficiency": "E55.9", "Generalized anxiety disorder": "F41.1",
        "Paroxysmal atrial fibrillation": "I48.0", "Mixed hyperlipidemia": "E78.2",
        "Irritable bowel syndrome with diarrhea": "K58.0", "Overactive bladder": "N32.81",
        "Restless legs syndrome": "G25.81", "Allergic rhinitis due to pollen": "J30.1",
        "Primary osteoarthritis of the right hip": "M16.11",
    }  # fmt: skip
    text = "\n".join(f"{number}. {name}" for number, name in enumerate(diagnoses, 1))
    assert {code.code for code in load_english_coder().code(text).codes} == set(diagnoses.values())


def test_tags_do_not_depend_on_padding():
    model = load_english_coder().model
    (window,) = model.preprocess(Note.of(VISIT), Options()).windows
    extra = BUCKETS[-1] - len(window.tokens)
    padded = window._replace(
        tokens=np.pad(window.tokens, (0, extra)),
        features=np.pad(window.features, ((0, 0), (0, extra))),
    )
    engine, length = OnnxEngine(model.graph), np.count_nonzero(window.tokens)
    short, long = (engine.run(stack_windows([each])) for each in (window, padded))
    np.testing.assert_allclose(short.tags[0, :length], long.tags[0, :length], atol=1e-4)
    np.testing.assert_allclose(short.weights, long.weights, atol=1e-4)


def test_a_users_phrase_is_accepted_whatever_the_tagger_says(tmp_path):
    codes = CodeSet([Entry("M10.9", "Gout"), Entry("J18.9", "Pneumonia")], ICD10CM)
    build_model(codes, "en", [(Synonym("M10.9", "blue pathway"), Source.LIST)], tmp_path / "model")
    result = Coder.load(tmp_path / "model").code("On the blue pathway.")
    assert result.model.backbone and [code.code for code in result.codes] == ["M10.9"]


def test_a_chinese_record_claims_its_diagnoses(shared_data):
    text = (
        "患者因反复胸闷3年，加重2天入院。偶有头晕，无咳嗽、咳痰。腹部超声示肝囊肿。"
        "予抗血小板、调脂及对症治疗后好转。\n出院诊断：1.不稳定型心绞痛 2.高血压2级 3.2型糖尿病"
    )
    result = load_coder("zh", shared_data).code(text, setting="inpatient")
    assert result.model.backbone and result.model.calibrated
    assert {code.code for code in result.codes} == {"I20.000", "I10.x04", "E11.900"}
    assert [code.code for code in result.codes if code.principal] == ["I20.000"]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_shipped_weights_are_within_25_mb(language):
    assert get_weights_path(language).stat().st_size <= 25e6

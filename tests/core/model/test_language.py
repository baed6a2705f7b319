import pytest

from icdserve import Coder
from icdserve.errors import InputError
from icdserve.model import language


@pytest.fixture(scope="module")
def coders(english_model, chinese_model):
    return {"en": Coder.load(english_model), "zh": Coder.load(chinese_model)}


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("en", "Niega diabetes. Se descarta sepsis"),
        ("en", "NIEGA DIABETES. SE DESCARTA SEPSIS"),
        ("en", "Niega diabetes"),
        ("en", "Kein Diabetes"),
        ("en", "Le patient ne présente pas de diabète."),
        ("en", "У пациента нет diabetes."),
        ("en", "HIV、HBV、TP均阴性"),
        ("en", "肾结石"),
        ("zh", "Kidney stones"),
        ("zh", "きのうから熱がありますが、肺炎ではないとおもわれます。"),
    ],
)
def test_a_note_in_another_language_gets_an_error_and_no_codes(coders, model, text):
    with pytest.raises(InputError, match=rf"not in the model's language \({model}\)"):
        coders[model].code(text)
    [result] = coders[model].code_batch([text])
    assert result.error
    assert not result.codes + result.candidates


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        ("en", "Gout", "M10.9"),
        ("en", "PT C/O CHEST PAIN X3D, TOOK NTG", "R07.9"),
        ("en", "htn, cont lisinopril 10 qd, rtc 3mo", "I10"),
        ("en", "Mr 张伟 was seen in clinic today for his gout.", "M10.9"),
        ("zh", "CT示肾结石", "N20.000"),
        ("zh", "T2DM、HBsAg(+)、脂肪肝", "K76.000"),
    ],
)
def test_short_notes_shorthand_and_capitals_are_coded(coders, model, text, expected):
    assert expected in [code.code for code in coders[model].code(text).codes]


def test_ideographs_without_kana_are_identified_as_chinese(coders):
    text = "患者胸痛三日，心電図正常，血圧安定，経過良好，本日退院予定，外来通院継続"
    with pytest.raises(InputError, match="seems to be in zh"):
        coders["en"].code(text)


def test_the_detector_reads_only_a_sample_of_a_note_of_unknown_words(coders, monkeypatch):
    detector, lengths = language.load_detector(), []
    detect = detector.detect

    def record_length(text, **options):
        lengths.append(len(text))
        return detect(text, **options)

    monkeypatch.setattr(detector, "detect", record_length)
    coders["en"].code("Patient denies fever. History of asthma.")
    assert not lengths
    with pytest.raises(InputError, match="seems to be in es"):
        coders["en"].code("La paciente acude a urgencias por dolor abdominal. " * 2000)
    assert len(lengths) == 1
    assert lengths[0] < 1000

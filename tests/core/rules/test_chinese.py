import pytest
from tests.accuracy.score import build_table_coder

from icdserve import Coder
from icdserve.building.builder import build_artifacts
from icdserve.code_set import ICD10, CodeSet, Entry
from icdserve.model.model import Model

EXAMPLE = "出院诊断：1.2型糖尿病 2.肾结石 3.甲状腺结节 4.脂肪肝。否认高血压病史。"


def get_codes(coder, note, **options):
    return {code.code for code in coder.code(note, **options).codes}


def test_the_first_example(chinese):
    result = chinese.code(EXAMPLE)
    assert {code.code for code in result.codes} == {"E11.900", "N20.000", "E04.101", "K76.000"}
    assert [(code.name, code.reason) for code in result.excluded] == [("高血压", "negated")]
    assert [code.code for code in result.codes if code.principal] == ["E11.900"]


def test_a_name_with_words_inside_it(chinese):
    (code,) = chinese.code("类风湿性多部位关节炎").codes
    assert code.code.startswith("M06")


@pytest.mark.parametrize(
    ("note", "codes"),
    {
        "冠心病，慢阻肺，房颤，甲亢，肺Ca": "I25.103 J44.900 I48.x01 E05.900x001 C34.900x001",
        "否认高血压、糖尿病史。": "",
        "出院诊断：(1)脑梗死(2)高血压3级(3)2型糖尿病": "I63.900 I10.x05 E11.900",
        "1.慢性肾脏病5期 2.高血压病3级（很高危）": "N18.001 I10.x00x032",
        "2型糖尿病，糖尿病足": "E11.500x050",
        "查出血糖升高": "R73.900x001",
        "脂肪肝、肾结石伴积水": "K76.000 N13.201",
        "母亲患乳腺癌。对青霉素过敏。肺结核已治愈。": "Z80.300 Z88.000 Z86.104",
        "予抗感染、抗心律失常治疗，未见异常。": "",
    }.items(),
)
def test_codes(chinese, note, codes):
    assert get_codes(chinese, note) == set(codes.split())


@pytest.mark.parametrize(
    "context",
    [
        "否认高血压、糖尿病、\n冠心病病史。",
        "鉴别诊断：1.肺癌：多见于老年人。2.肺结核：多有低热盗汗。\n诊断：",
        "不良反应包括恶心、头痛、皮疹。",
        "手足口病接触史。",
        "出现发热、咳血请立即就诊。",
    ],
)
def test_only_the_patients_own_diagnosis_is_coded(chinese, context):
    assert get_codes(chinese, context + "脂肪肝") == {"K76.000"}


def test_the_discharge_diagnoses_override_the_rest(chinese):
    note = {"入院情况": "胸痛。B超示脂肪肝。", "入院诊断": "肺炎", "出院诊断": "肾结石"}
    result = chinese.code(note, setting="inpatient")
    assert [code.name for code in result.codes] == ["肾结石"]
    assert {"脂肪肝", "肺炎"} <= {code.name for code in result.candidates}


def test_the_insurance_table_gives_no_grey_code(shared_data):
    directory = shared_data / "icd10-cn"
    coder = build_table_coder(directory / "ICD10医保版v2.0.dat", "zh")
    grey = set((directory / "ICD10医保版v2.0灰码.dat").read_text("utf-8-sig").split())
    assert len(grey) > 1000
    assert not grey & set(coder.model.codes)
    assert get_codes(coder, EXAMPLE) == {"E11.900", "N20.000", "E04.101", "K76.000"}


def test_an_asterisk_code_needs_its_dagger():
    entries = [
        Entry("E85.400", "淀粉样变"),
        Entry("I43.100*", "代谢性心肌病", manifestation=True, code_first=("E85",)),
    ]
    coder = Coder(Model(build_artifacts(CodeSet(entries, ICD10), "zh"), "small", "1"))
    assert get_codes(coder, "代谢性心肌病") == set()
    assert get_codes(coder, "淀粉样变，代谢性心肌病") == {"E85.400", "I43.100*"}

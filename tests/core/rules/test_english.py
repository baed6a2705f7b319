from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.accuracy.score import load_english_coder

EXAMPLE = (
    "Hypertension, chronic diastolic heart failure, CKD stage 3a and type 2 diabetes. "
    "Denies chest pain. Mother had breast cancer."
)


def get_codes(coder, note, **options):
    return {code.code for code in coder.code(note, **options).codes}


def get_rules(result):
    return {c.code: {flag.rule for flag in c.flags} for c in result.codes + result.candidates}


def test_the_first_example(english):
    result = english.code(EXAMPLE)
    assert {code.code for code in result.codes} == {"I13.0", "I50.32", "N18.31", "E11.22", "Z80.3"}
    assert {code.code: code.reason for code in result.excluded} == {
        "R07.9": "negated",
        "C50.919": "family history",
        "I10": "in a combination code",
        "E11.9": "less specific",
    }
    (principal,) = [code for code in result.codes if code.principal]
    assert principal.code == "I13.0"
    assert [each.text for each in principal.evidence if each.kind == "NGRAM"] == [
        *("Hypertension", "chronic diastolic heart failure", "CKD stage 3a")
    ]
    parts = [code.probability for code in result.codes + result.excluded]
    assert principal.probability in parts


WORDING = {
    "1) R knee pain\n2) l hip pain": "M25.561 M25.552",
    "On 2 L, knee pain": "M25.569",
    "Cellulitis L leg. Lac to R index finger.": "L03.116 S61.210A",
    "Primary dx: pneumonia\nSecondary dx: HTN": "J18.9 I10",
    "1 mm depression of the ST segment. Tetanus up to date. Hepatitis B immune.": "",
    "28w3d with GDM, diet controlled": "O24.410 Z3A.28",
    "Neutropenic fever": "D70.9 R50.81",
    "Wt loss 10 lb, night sweats": "R63.4 R61",
    "Obesity, counseled on wt loss": "E66.9",
    "Bipolar I, current episode manic, severe with psychotic features": "F31.2",
    "htn, T2DM, COPD, AKI on CKD3b, afib": "I12.9 E11.22 J44.9 N17.9 N18.32 I48.91",
    "hypertenson, diabetis, pnuemonia": "I10 E11.9 J18.9",
    "Tender to palpation, 2 cm in diameter.": "",
    "MS on ocrelizumab.": "G35.D Z79.620",
    "Ms. Smith. PE: lungs clear, 98% on RA. Ca 9.1.": "",
    "Prostate Ca with bone mets.": "C61 C79.51",
    "Metastatic breast cancer to liver and bone.": "C50.919 C78.7 C79.51",
    "CHF, systolic, chronic": "I50.22",
    "Asthma, moderate persistent, with acute exacerbation": "J45.41",
    "Chest pain and knee swelling.": "R07.9 M25.469",
    "Right knee pain and left hip pain.": "M25.561 M25.552",
    "Knee and hip pain on the left.": "M25.562 M25.552",
    "Cough, chronic kidney disease.": "R05.9 N18.9",
    "Blood and urine were sent.": "",
    "Diabetes, no neuropathy or retinopathy.": "E11.9",
    "Migraine without aura, not intractable.": "G43.009",
    "Laceration of left index finger, no foreign body.": "S61.211A",
    "ST depression on the ECG.": "",
    "Muscle wasting and atrophy, not elsewhere classified, left forearm": "M62.532",
}
CONTEXT = {
    "SHE IS A PLEASANT WOMAN WITH NO HISTORY OF\nDIABETES OR STROKE. SHE HAS GOUT.": "M10.9",
    "Her workup in the clinic was negative for\nHIV and syphilis.": "",
    "Fever: denies\nCough": "R05.9",
    "Vaccinations: up to date\nCough for 3 days": "R05.9",
    "Not c/o nausea. ø fever. Code stroke called.": "",
    "GERD. Go to ED for chest pain, syncope. Notify MD for fever or hypotension.": "K21.9",
    "No chest pain, SOB on exertion for 2 weeks": "R06.02",
    "No fever, chills or cough for 2 weeks": "",
    "Denies fever, nausea,\nvomiting, or diarrhea.": "",
    "DENIES CHEST PAIN,\nSYNCOPE OR\nEDEMA. SHE HAS HEARTBURN.": "R12",
    "1. No fever,\n2. Cough": "R05.9",
    "+nausea, -vomiting, -diarrhea": "R11.0",
    "Fever - no\nCough - yes\nHeadache - No": "R05.9",
    "Asthma - no changes": "J45.909",
    "Allergies: penicillin (hives)": "Z88.0",
    "Vaccines: MMR, varicella, tetanus.\nAssessment: eczema": "L30.9",
    "Considered pancreatitis, MI, or aortic dissection. Gastritis.": "K29.70",
    "Night sweats. W/u for lymphoma, TB.": "R61",
    "History of asthma, DVT and prostate cancer.": "J45.909 Z86.718 Z85.46",
    "History of breast cancer, currently on chemotherapy.": "C50.919",
    "Heart attack in 2015. Stroke 3 years ago.": "I25.2 Z86.73",
    "No exacerbations of COPD.": "J44.9",
    "No family history of colon cancer.": "",
    "Family history is negative for diabetes and positive for stroke.": "Z82.3",
    "FAMILY HISTORY:\nDiabetes\n\nASSESSMENT:\nAsthma": "Z83.3 J45.909",
    "Allergies: penicillin (rash), sulfa.\nAssessment: gout": "Z88.0 Z88.2 M10.9",
    "Start penicillin. Appendectomy tomorrow.": "",
    "PSH: appendectomy. On warfarin.": "Z90.49 Z79.01",
    "ROS: Positive for headache.\n\nExam: systolic murmur.\n\nAssessment: gout": "M10.9",
    "Admitting diagnosis: pneumonia\nDischarge diagnosis: bronchitis": "J40",
}
RULES = {
    "Left ankle sprain, f/u 2 wks": "S93.402A",
    "Here for follow up with left ankle sprain": "S93.402D",
    "Left ankle sprain, follow up in 2 weeks": "S93.402A",
    "Left ankle sprain, follow up": "S93.402D",
    "Left wrist laceration, suture removal in 10 days": "S61.512A",
    "Asthma. Mild intermittent asthma.": "J45.20",
    "Atrial fibrillation and atrial flutter.": "I48.91 I48.92",
    "HFrEF, ESRD, HTN.": "I13.2 I50.20 N18.6",
    "Hypertensive heart disease with heart failure": "I11.0 I50.9",
    "Portal hypertension, CKD": "K76.6 N18.9",
    "Type 1 diabetes with diabetic retinopathy.": "E10.319",
    "COPD exacerbation. Pneumonia.": "J44.1 J44.0 J18.9",
    "Alzheimer's dementia.": "G30.9 F02.80",
    "Cough, fever and low back pain. Pneumonia.": "J18.9 M54.50",
    "L knee pain. On 2 L oxygen.": "M25.562",
    "Twisted her right ankle. Assessment: ankle sprain.": "S93.401A",
    "Right knee OA. Left knee OA.": "M17.0",
    "Follow-up of left clavicle fracture.": "S42.002D",
    "Nonunion of right scaphoid fracture.": "S62.001K",
    "Open fracture of right tibial shaft.": "S82.201B",
    "32 weeks pregnant with preeclampsia.": "O14.93 Z3A.32",
    "Obesity, BMI 34.2.": "E66.9 Z68.34",
    "BMI 34.2.": "",
}


@pytest.mark.parametrize(("note", "codes"), (WORDING | CONTEXT | RULES).items())
def test_codes(english, note, codes):
    assert get_codes(english, note) == set(codes.split())


@pytest.mark.parametrize(
    ("note", "code", "reason"),
    [
        ("Denies fever, chills or cough.", "R05.9", "negated"),
        ("Pneumonia was ruled out.", "J18.9", "ruled out"),
        ("Return if chest pain.", "R07.9", "hypothetical"),
        ("Father has diabetes.", "E11.9", "family history"),
        ("His wife has diabetes.", "E11.9", "about another person"),
        ("History of breast cancer.", "C50.919", "past history"),
        ("Probable pneumonia.", "J18.9", "uncertain"),
        ("Cough. Pneumonia.", "R05.9", "explained by a diagnosis"),
    ],
)
def test_an_excluded_finding_has_its_reason(english, note, code, reason):
    result = english.code(note)
    assert {each.code: each.reason for each in result.excluded}[code] == reason
    assert code not in {each.code for each in result.codes + result.candidates}


@pytest.mark.parametrize("note", ["No gout", "Possible gout", "HTN and CKD 3a. Denies chest pain."])
def test_words_that_the_rules_have_read_give_no_guesses(english, note):
    guesses = [c.code for c in english.code(note).candidates if c.evidence[0].kind == "ATTENTION"]
    assert guesses == []


def test_a_spouse_gives_no_family_history(english):
    assert get_codes(english, "His wife has diabetes.") == set()


def test_the_setting_decides_an_uncertain_or_resolved_diagnosis(english):
    note = "Cough, probable pneumonia. AKI, resolved."
    assert get_codes(english, note) == {"R05.9", "Z87.448"}
    assert get_codes(english, note, setting="inpatient") == {"J18.9", "N17.9"}


def test_named_sections_count(english):
    note = {"Family history": "Colon cancer.", "Assessment": "Gout."}
    assert get_codes(english, note) == {"Z80.0", "M10.9"}


def test_a_missing_side_or_stage_is_pointed_out(english):
    rules = get_rules(english.code("Knee pain. CKD. Left hip pain."))
    assert "missing_side" in rules["M25.569"]
    assert "missing_stage" in rules["N18.9"]
    assert "missing_side" not in rules["M25.552"]


def test_an_excludes1_conflict_is_flagged_on_both_codes(english):
    result = english.code("Type 1 diabetes. Type 2 diabetes. Gout.")
    conflicts = {
        code.code: [flag.codes for flag in code.flags if flag.rule == "excludes1"]
        for code in result.codes
    }
    assert conflicts == {"E10.9": [["E11.9"]], "E11.9": [["E10.9"]], "M10.9": []}


def test_a_manifestation_does_not_stand_alone(english):
    result = english.code("Anemia of chronic disease.")
    assert result.codes == []
    assert "manifestation" in get_rules(result)["D63.8"]
    assert get_codes(english, "Anemia of chronic disease. Lupus.") == {"D63.8", "M32.9"}


@pytest.mark.parametrize(
    ("note", "principal"),
    [
        ("PMH: HTN, gout.\nHeadache. Pneumonia.", "J18.9"),
        ("Asthma for years. Assessment: 1. Gout 2. Asthma", "M10.9"),
        ("History of gout. Presents with chest pain.", "R07.9"),
    ],
)
def test_one_principal_diagnosis_is_proposed(english, note, principal):
    assert [code.code for code in english.code(note).codes if code.principal] == [principal]


def test_a_service_date_outside_the_release_is_flagged(english):
    manifest = english.model.manifest
    assert english.code("Gout.", service_date=manifest.valid_to).flags == []
    (flag,) = english.code("Gout.", service_date=date(2019, 5, 1)).flags
    assert flag.rule == "service_date"
    assert manifest.release in flag.reason


@pytest.mark.parametrize("top", [1, 3, 6])
def test_top_gives_the_best_codes_and_candidates(english, top):
    result = english.code(EXAMPLE, top=top)
    chances = [code.probability for code in result.codes + result.candidates]
    assert len(chances) == top
    assert chances == sorted(chances, reverse=True)
    assert result.codes == english.code(EXAMPLE).codes[:top]


def test_a_finding_is_the_same_at_any_distance_from_a_windows_edge(english):
    for padding in range(940, 1030, 3):
        note = (
            "word. " * padding + "Denies chest pain. Chronic diastolic heart failure. " + "x. " * 99
        )
        result = english.code(note)
        assert (
            max(result.codes + result.candidates, key=lambda code: code.probability).code
            == "I50.32"
        )
        assert ("R07.9", "negated") in [(code.code, code.reason) for code in result.excluded]


PIECES = [*WORDING, *CONTEXT, *RULES, "no", "and", "left", "R", "?", ":", "\n", "😀", "(", "2"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map(" ".join).filter(str.strip))
def test_any_result_is_consistent(note):
    result = load_english_coder().code(note)
    settled = [code.code for code in result.codes + result.candidates]
    assert len(settled) == len(set(settled))
    assert not set(settled) & {code.code for code in result.excluded}
    assert all(code.probability >= 0.25 and code.evidence for code in result.codes)
    assert all(code.probability < 0.5 for code in result.candidates)
    assert sum(code.principal for code in result.codes) <= 1
    for code in result.codes + result.excluded:
        assert all(note[each.start : each.end] == each.text for each in code.evidence)

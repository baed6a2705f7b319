"""Forms, orders and shorthand. The expected codes are model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.accuracy.score import load_english_coder

FORMS = {
    "[ ] Diabetes  [x] Asthma": "J45.909",
    "[X] Diabetes [] Asthma [_] Gout": "E11.9",
    "☐ gout ☒ hypertension": "I10",
    "( ) gout (x) asthma ( ) anemia": "J45.909",
    "□ gout ☑ asthma √ hypertension": "J45.909 I10",
    "Gout [ ]  Asthma [x]  Anemia [ ]": "J45.909",
    "Gout [x]\nAsthma [ ]\nAnemia [x]": "M10.9 D64.9",
    "Gout: ☐  Asthma: ☒": "J45.909",
    "PMH:\n- [ ] gout\n- [x] asthma\n- [ ] stroke\n\nCough": "J45.909",
    "[ ] Gout\nHeadache for 2 days.": "R51.9",
    "[ ] Asthma, emphysema or bronchitis [x] Gout": "M10.9",
    "[x] No fever [x] Gout [ ] None": "M10.9",
    "[ ] Family history of colon cancer [x] Gout": "M10.9",
    "Family history: [x] diabetes [ ] stroke": "Z83.3",
    "Denies: [x] fever [x] cough": "",
    "☒ chest pain ☒ knee swelling": "R07.9 M25.469",
    "Diabetes: [x] type 1 [ ] type 2": "E10.9",
    "[ ] gout ASSESSMENT: asthma": "J45.909",
    "Plan:\n[ ] echo for heart failure": "I50.9",
    "Hypertension ()": "I10",
    "Diabetes [ ] Yes [x] No  Asthma [x] Yes [ ] No": "J45.909",
    "Diabetes: Yes ☒ No ☐\nAsthma: Yes ☐ No ☒": "E11.9",
    "☐ Yes ☒ No Diabetes\n☒ Yes ☐ No Asthma": "J45.909",
    "☒ No ☐ Yes Diabetes\n☐ No ☒ Yes Asthma": "J45.909",
    "Do you have gout?\n[x] Yes [ ] No\nDo you have asthma?\n[ ] Yes [ ] No": "M10.9",
    "Diabetes: Y  Asthma: N": "E11.9",
    "Diabetes: N Asthma: Y Gout: N": "J45.909",
    "Diabetes: No Asthma: Yes": "J45.909",
    "Diabetes\tN\nAsthma\tY": "J45.909",
    "Diabetes   No   Asthma   Yes": "J45.909",
    "Gout? Yes. Asthma or emphysema? No.": "M10.9",
    "Asthma: no wheezing": "J45.909",
    "Gout: no  flares": "M10.9",
    "Asthma: No. Gout.": "M10.9",
    "Migraine: N/V": "G43.909",
}
LABELS = {
    "Neg: fever, cough": "",
    "Negative: fever, cough, rash. Pos: headache": "R51.9",
    "Neg: fever, cough Pos: headache, rash": "R51.9 R21",
    "Pos: headache Neg: fever, cough": "R51.9",
    "Positive: headache\nNegative:\nfever\ncough": "R51.9",
    "ROS neg: fever, cough": "",
    "Flu negative: cough, headache": "R05.9 R51.9",
}
ORDERS = {
    "RTC for fever or chest pain": "",
    "Gout. ED precautions for chest pain, syncope": "M10.9",
    "Gout. Call clinic for fever, vomiting": "M10.9",
    "RTC in 3 months for diabetes follow-up": "E11.9",
    "RTC for diabetes follow-up": "E11.9",
    "Return for follow up of asthma": "J45.909",
    "RTC 3 months for gout, sooner for fever or rash": "M10.9",
    "hold metoprolol for bradycardia or hypotension": "",
    "Hold oxycodone for somnolence": "",
    "Hold lisinopril 10 mg for hyperkalemia or AKI": "",
    "Metoprolol for hypertension, hold for bradycardia": "I10",
    "held lisinopril for AKI": "N17.9",
    "Hold lisinopril for AKI": "N17.9",
    "Held metoprolol for bradycardia": "R00.1",
    "Hold metformin for now, gout or anemia": "M10.9 D64.9 Z79.84",
    "Hold metoprolol due to bradycardia": "R00.1",
    "Tylenol prn fever, Zofran prn nausea, senna prn constipation": "",
    "Avoid NSAIDs given CKD 3b": "N18.32",
}
VACCINES = {
    "shingles vaccine due": "",
    "due for tetanus booster": "",
    "flu shot given": "Z23",
    "Due for shingles and pneumonia vaccines": "",
    "Due for shingles, tetanus": "",
    "Zoster: due. UTD on tetanus.": "",
    "Tdap (tetanus, diphtheria, pertussis) given": "Z23",
    "Needs measles, mumps, rubella vaccine before travel": "",
    "Meningitis vaccine declined": "Z28.21",
    "Rabies series completed": "",
    "Pneumonia, flu shot given": "J18.9 Z23",
    "Fever after varicella vaccination": "R50.9",
    "Pneumonia due to aspiration": "J69.0",
    "Shingles. Vaccine recommended.": "B02.9",
}
SHORTHAND = {
    "ROS: -fever -headache +cough": "R05.9",
    "-fever -headache +cough +nausea": "R05.9 R11.0",
    "ROS: +cough -fever": "R05.9",
    "-ve for fever, cough": "",
    "-cellulitis with +warmth": "L03.90",
    "-Gout -XR +erosions": "M10.9",
    "Plan:\n-gout -on allopurinol\n-asthma": "M10.9 J45.909",
    "Discussed risk of bleeding, infection, stroke, MI and death.": "",
    "Counseled on s/sx of hypoglycemia. T2DM.": "E11.9",
    "Reviewed SE of sertraline incl nausea, insomnia, headache. MDD.": "F32.9",
    "Labs ordered: TSH, hep C antibody, HIV": "",
    "STI screen: gonorrhea, chlamydia, syphilis, HIV": "Z11.3",
    "HIV nonreactive. Syphilis non-reactive.": "",
    "MGF colon cancer. Pt has GERD.": "Z80.0 K21.9",
    "Handout on diabetes given. Prediabetes.": "R73.03",
    "Wants to be checked for diabetes": "",
    "Monitor closely for signs of alcohol withdrawal": "",
    "Anticipatory guidance: fever, choking, burns": "",
    "ASCVD risk 12%. Fall risk low.": "",
}
CHINESE = {
    "□高血压 ☑脂肪肝 □糖尿病": "K76.000",
    "□高血压□√脂肪肝□糖尿病": "K76.000",
    "高血压（ ）脂肪肝（√）糖尿病（ ）": "K76.000",
    "高血压：□有 ☑无\n脂肪肝：☑有 □无": "K76.000",
    "高血压：否 脂肪肝：是 糖尿病：否": "K76.000",
    "高血压：无 脂肪肝：有": "K76.000",
    "阴性：发热、咳嗽 阳性：脂肪肝": "K76.000",
    "脂肪肝。心动过缓或低血压时停用美托洛尔": "K76.000",
    "因脂肪肝暂时停用他汀": "K76.000",
    "脂肪肝。发热、胸痛时复诊": "K76.000",
    "脂肪肝。已注射破伤风抗毒素": "K76.000",
}


def get_codes(coder, note):
    return {code.code for code in coder.code(note).codes}


@pytest.mark.parametrize(
    ("note", "codes"), (FORMS | LABELS | ORDERS | VACCINES | SHORTHAND).items()
)
def test_english(english, note, codes):
    assert get_codes(english, note) == set(codes.split())


@pytest.mark.parametrize(("note", "codes"), CHINESE.items())
def test_chinese(chinese, note, codes):
    assert get_codes(chinese, note) == set(codes.split())


def test_an_unticked_item_is_excluded_as_negated(english):
    assert [(c.code, c.reason) for c in english.code("☐ gout").excluded] == [("M10.9", "negated")]


PIECES = ["[ ]", "[x]", "(", ")", "☐", "√", "Yes", "No", "N", ":", "?", "\n", "\t", " ", "flu"]


@given(st.lists(st.sampled_from([*PIECES, " hold for ", " and ", " due", " shot"])).map("".join))
def test_no_form_leaves_its_section(text):
    note = {"one": "gout", "two": text, "three": "anemia"}
    assert {"M10.9", "D64.9"} <= get_codes(load_english_coder(), note)

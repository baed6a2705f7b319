"""The official guidelines, on short notes. The expected codes are model-labelled."""

import pytest

from icdserve.building.with_combinations import derive_with_combinations
from icdserve.code_set import ICD10CM, CodeSet, Entry, Synonym

OUTPATIENT = {
    # A presumed link yields to a denial.
    "Hypertension. CKD 4. The CKD is not due to hypertension.": "I10 N18.4",
    "Hypertension, CKD 4. Heart failure. This is unrelated to her hypertension.": (
        "I12.9 N18.4 I50.9"
    ),
    "Type 2 diabetes. Gastroparesis, not caused by diabetes.": "E11.9 K31.84",
    "Hypertension and heart failure. Gout, unrelated to hypertension.": "I11.0 I50.9 M10.9",
    # Details come only from what is affirmed of the patient.
    "His neighbor had right knee pain. He has knee pain.": "M25.569",
    "Gestational hypertension. Call if headache in the third trimester.": "O13.9",
    "Gestational hypertension. Now in the third trimester.": "O13.3",
    # Pregnancy.
    "22 weeks pregnant. Asthma.": "O99.512 J45.909 Z3A.22",
    "30 weeks pregnant with UTI.": "O23.43 Z3A.30",
    "Incidental pregnancy. Asthma.": "Z33.1 J45.909",
    "She hopes to become pregnant. Hypertension.": "I10",
    "Born at 32 weeks gestation. Asthma.": "J45.909",
    # Drugs.
    "Took an overdose of Xanax and trazodone in a suicide attempt.": "T42.4X2A T43.212A T14.91XA",
    "Child accidentally swallowed metoprolol.": "T44.7X1A",
    "Oxycodone overdose, treated with lorazepam.": "T40.2X1A",
    "Hyperkalemia due to spironolactone.": "E87.5 T50.0X5A",
    "Nausea, a side effect of sertraline.": "R11.0 T43.225A",
    "Headache, took ibuprofen.": "R51.9",
    "Headache, good relief from ibuprofen.": "R51.9",
    "Denies overdose of sertraline.": "",
}
INPATIENT = {
    "Probable COVID-19. Probable pneumonia.": "J18.9",
    "Vaginal delivery, NSVD. Anemia.": "O99.02 D64.9 Z37.0",
    "NSVD at 39 weeks.": "O80 Z37.0 Z3A.39",
    "Gestational hypertension. NSVD.": "O13.4 Z37.0",
}
PRINCIPALS = {
    "Acute systolic heart failure. Hypertension.": "I11.0",
    "Cellulitis. Sepsis.": "A41.9",
    "Sepsis (POA: No). Cellulitis (POA: Yes).": "L03.90",
    "Sepsis, not present on admission. Cellulitis.": "L03.90",
    "Asthma. 22 weeks pregnant.": "O99.512",
    "Acute respiratory failure. Heroin overdose.": "T40.1X1A",
    "Warfarin induced hematuria.": "R31.9",
    "Colon cancer. Admitted for chemotherapy.": "Z51.11",
}


@pytest.mark.parametrize(("note", "codes"), (OUTPATIENT | INPATIENT).items())
def test_codes(english, note, codes):
    result = english.code(note, setting="inpatient" if note in INPATIENT else "outpatient")
    assert {code.code for code in result.codes} == set(codes.split())


@pytest.mark.parametrize(("note", "expected"), PRINCIPALS.items())
def test_principal_follows_the_sequencing_rules(english, note, expected):
    result = english.code(note, setting="inpatient")
    assert [code.code for code in result.codes if code.principal] == [expected]


def test_names_and_index_entries_give_combinations():
    entries = [
        Entry("B05.2", "Measles with pneumonia"),
        Entry("B05.3", "Measles with other complication"),
        Entry("B05.9", "Measles without complication"),
        Entry("H66.9", "Otitis media, unspecified"),
        Entry("J18.9", "Pneumonia, unspecified organism", excludes1=("B05.2",)),
    ]
    index = [Synonym("B05.3", "Measles (black) with otitis media")]
    combinations = derive_with_combinations(CodeSet(entries, ICD10CM), [], index)
    assert [
        (code, [(ranges[0], is_replaced) for ranges, is_replaced, _ in parts])
        for code, parts in combinations
    ] == [
        ("B05.2", [("B05.9", True), ("J18.9", True)]),
        ("B05.3", [("B05.9", True), ("H66.9", False)]),
    ]

"""Build small models for tests: a real lexicon, and a backbone of seeded random weights."""

from icdserve.backbone.config import Architecture
from icdserve.backbone.weights import create_random_backbone
from icdserve.building.builder import build_artifacts
from icdserve.code_set import ICD10, ICD10CM, CodeSet, Entry
from icdserve.model import repository
from icdserve.model.artifacts import write_version
from icdserve.text.tokenizer import tokenize
from icdserve.text.vocabulary import WordStemmer

SMALL = Architecture(embedding=16, filters=8, hidden=8)
NAMES = {
    "en": {
        "E11.9": "Type 2 diabetes mellitus without complications",
        "I10": "Essential (primary) hypertension",
        "I48.91": "Unspecified atrial fibrillation",
        "I50.9": "Heart failure, unspecified",
        "J18.9": "Pneumonia, unspecified organism",
        "J45.909": "Unspecified asthma, uncomplicated",
        "K35.80": "Unspecified acute appendicitis",
        "M10.9": "Gout, unspecified",
        "M25.561": "Pain in right knee",
        "M25.562": "Pain in left knee",
        "N20.0": "Calculus of kidney",
        "R07.9": "Chest pain, unspecified",
        "R50.9": "Fever, unspecified",
    },
    "zh": {
        "E04.101": "甲状腺结节",
        "E11.900": "2型糖尿病",
        "I10.x00": "高血压",
        "J18.900": "肺炎",
        "K76.000": "脂肪肝",
        "M06.900": "类风湿性关节炎",
        "N20.000": "肾结石",
    },
}


def write_model(directory, language="en", seed=0, backbone=True):
    """Add a version to the model `directory`, and return its number."""
    names = NAMES[language]
    codes = CodeSet(
        [Entry(code, name) for code, name in names.items()],
        system=ICD10CM if language == "en" else ICD10,
    )
    embedded = sorted(set(map(WordStemmer(language), tokenize(list(names.values())).get_words())))
    artifacts = build_artifacts(codes, language, embedded=embedded)
    weights = create_random_backbone(embedded, SMALL, seed) if backbone else None
    return repository.publish_version(
        directory, lambda version: write_version(version, artifacts, weights)
    )

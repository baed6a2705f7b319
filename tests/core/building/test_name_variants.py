import pytest

from icdserve.building.name_variants import generate_name_variants
from icdserve.code_set import ICD10CM, CodeSet, Entry
from icdserve.matching.phrases import OPTIONAL, PhraseNormalizer


def collect_required_words(entries, language):
    """Map each phrase's required words to its distance from the name."""
    normalizer, found = PhraseNormalizer(language), {}
    for synonym, _, distance in generate_name_variants(CodeSet(entries, ICD10CM), language):
        for phrase in normalizer.parse_phrases(synonym):
            words = tuple(stem for stem, role in phrase.words if role != OPTIONAL)
            found[words] = min(distance, found.get(words, distance))
    return found


@pytest.mark.parametrize(
    ("language", "name", "written"),
    [
        ("en", "Pneumonia, unspecified organism", "pneumonia"),
        ("en", "Sprain of unspecified ligament of right ankle", "sprain right ankle"),
        ("en", "Pain in unspecified knee", "pain knee"),
        ("en", "Migraine without aura, not intractable, without status", "migraine without aura"),
        ("en", "Unilateral primary osteoarthritis, left knee", "osteoarthritis left knee"),
        ("en", "Other tear of medial meniscus, current injury", "tear medial meniscus"),
        ("en", "Idiopathic gout, right ankle and foot", "gout right foot"),
        ("en", "Otalgia, right ear", "otalgia right"),
        ("es", "Neumonía, microorganismo no especificado", "neumonía"),
        ("es", "Asma no especificada, sin complicaciones", "asma"),
        ("es", "Otros tipos de obesidad", "obesidad"),
        ("zh", "类风湿性关节炎", "类风湿关节炎"),
        ("zh", "高血压病3级（极高危）", "高血压病3级极高危"),
        ("zh", "症状性癫痫[继发性癫痫]", "继发癫痫"),
    ],
)
def test_a_name_gives_what_a_note_would_say(language, name, written):
    assert tuple(PhraseNormalizer(language).stem_text(written)) in collect_required_words(
        [Entry("A00", name)], language
    )


def test_omitting_other_adds_more_distance_than_omitting_unspecified():
    def distance(name):
        return collect_required_words([Entry("A00", name)], "en")[("gout",)]

    assert 0 == distance("Gout") < distance("Gout, unspecified") < distance("Other gout")


def test_a_term_of_one_ordinary_word_is_left_out():
    entry = Entry("S12.1", "Fracture of vertebra", terms=("Axis", "Spondylolysis"))
    found = collect_required_words([entry], "en")
    assert ("axi",) not in found
    assert ("spondylolysi",) in found


def test_a_table_without_headings_gives_only_the_initial_encounter():
    entries = [
        Entry("S00.01XA", "Abrasion of scalp, initial encounter", extension="A"),
        Entry("S00.01XD", "Abrasion of scalp, subsequent encounter", extension="D"),
    ]
    assert list(collect_required_words(entries, "en")) == [("abras", "scalp")]

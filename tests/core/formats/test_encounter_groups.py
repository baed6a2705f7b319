import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from icdserve.backfill.batches import Shard
from icdserve.formats.document import Document, build_reference
from icdserve.formats.encounter_groups import group_by_encounter
from icdserve.note import Section


def build_document(id, encounter="", patient="", text="Gout.", **fields):
    return Document(
        str(id),
        (Section(text),),
        subject=build_reference("Patient", patient),
        encounter=build_reference("Encounter", encounter),
        **fields,
    )


def group_ids(documents):
    return [(each.id, [part.id for part in each.parts]) for each in group_by_encounter(documents)]


def test_notes_are_grouped_by_encounter_and_patient():
    keys = [
        ("1", "A"),
        ("2", "A"),
        ("1", "B"),
        ("", "A"),
        ("Encounter/2", ""),
        ("1", "A"),
        ("", "A"),
    ]
    assert group_ids(build_document(index, *key) for index, key in enumerate(keys)) == [
        ("1", ["0", "5"]),
        ("2", ["1", "4"]),
        ("1", ["2"]),
        ("3", ["3"]),
        ("6", ["6"]),
    ]


def test_a_resent_note_counts_once_and_a_shared_id_is_numbered():
    documents = [build_document("a", "1", text=text) for text in ("Gout.", "Gout.", "Fever.")]
    assert group_ids(documents) == [("1", ["a", "a#2"])]


def test_a_failed_note_is_reported_and_its_encounter_warned():
    failed, group = group_by_encounter(
        [build_document("a", "1"), build_document("b", "1", error="Bad.")]
    )
    assert (failed.id, failed.error, group.warnings) == ("b", "Bad.", ["Note b: Bad."])


def test_an_encounter_over_the_limit_fails():
    [group] = group_by_encounter(build_document(index, "1") for index in range(1_100))
    assert "limit of 1,000 notes" in group.error


@given(st.lists(st.sampled_from(["", "1", "2", "3", "4", "五"])), st.integers(1, 4))
def test_shards_have_whole_encounters(encounters, total):
    documents = [build_document(f"n{index}", each) for index, each in enumerate(encounters)]
    shards = (Shard(number, total).select(documents, by_encounter=True) for number in range(total))
    assert sorted(g for shard in shards for g in group_ids(shard)) == sorted(group_ids(documents))


def test_only_one_encounter_is_in_memory():
    documents = (build_document(n, str(n % 200), text=f"{n} {'x' * 20_000}") for n in range(1_000))
    tracemalloc.start()
    try:
        assert sum(len(group.parts) for group in group_by_encounter(documents)) == 1_000
        assert tracemalloc.get_traced_memory()[1] < 2 * 2**20
    finally:
        tracemalloc.stop()

from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from tests.accuracy.score import load_english_coder
from tests.support.models import NAMES

from icdserve.backbone.engine import OnnxEngine, stack_windows
from icdserve.backbone.tagger import compute_category_ids
from icdserve.code_set import ICD10CM, CodeSet, Entry
from icdserve.learned.pretrained import Pretrained, load_pretrained
from icdserve.note import Note, Options
from icdserve_training.pretrained import pipeline, sources
from icdserve_training.pretrained.augmentation import generate_list, replace_names, vary_layout
from icdserve_training.pretrained.labelled_notes import parse_notes, read_labelled_notes
from icdserve_training.pretrained.scores import score_claims
from icdserve_training.pretrained.tagger_network import TaggerNetwork

LABELLED_NOTES = Path(__file__).parents[3] / "labelled_notes"
SAMPLE = """### a visit outpatient
Has {gout|M10.9}. Denies {fever or chills|n}. Mother had {asthma|J45.909|f}.
>>> M10.9
"""


def list_spans(note):
    return [(note.text[start:end], code, status) for start, end, code, status in note.mentions]


def test_markup_becomes_offsets():
    (note,) = parse_notes(SAMPLE)
    assert note.text == "Has gout. Denies fever or chills. Mother had asthma."
    assert list_spans(note) == [
        ("gout", "M10.9", ""),
        ("fever or chills", "", "n"),
        ("asthma", "J45.909", "f"),
    ]
    assert note.claim == ("M10.9",)


@pytest.mark.parametrize("seed", range(20))
def test_augmentation_keeps_spans_on_their_words(seed):
    (note,), random = parse_notes(SAMPLE), Random(seed)
    varied = vary_layout(replace_names(note, [("heart failure", "I50.9")], 1, random), random)
    texts = [" ".join(text.lower().split()) for text, _, _ in list_spans(varied)]
    assert texts == ["heart failure", "fever or chills", "heart failure"]
    assert varied.claim == ("I50.9",)
    generated = generate_list([("gout", "M10.9"), ("asthma", "J45.909")], "en", random)
    assert [text for text, _, _ in list_spans(generated)] == ["Gout", "asthma"]


@pytest.mark.parametrize(("language", "min_whole_count"), [("en", 500), ("zh", 400)])
def test_labelled_notes_are_complete(language, min_whole_count, shared_data):
    notes = read_labelled_notes(LABELLED_NOTES, language, shared_data)
    assert len({note.id for note in notes}) == len(notes)
    assert sum(note.is_whole for note in notes) >= min_whole_count
    assert 0.17 < np.mean([note.is_held_out for note in notes]) < 0.23
    assert all(
        0 <= each.start < each.end <= len(note.text) for note in notes for each in note.mentions
    )


def test_the_graph_computes_what_torch_does():
    model = load_english_coder().model
    note = Note.of("Assessment: gout, and pneumonia of the left lung. Denies chest pain.")
    batch = stack_windows(model.preprocess(note, Options()).windows)
    outputs = OnnxEngine(model.graph).run(batch)
    categories = np.append(compute_category_ids(model.codes), 0)[batch.candidates]
    network = TaggerNetwork.from_tagger(load_pretrained("en", ICD10CM).tagger)
    with torch.no_grad():
        tags, _, logits = network(
            *map(torch.from_numpy, (batch.tokens, batch.features, categories))
        )
    np.testing.assert_allclose(outputs.tags, tags, atol=1e-3)
    np.testing.assert_allclose(outputs.logits[:, : logits.shape[1]], logits, atol=1e-3)


def test_the_pipeline_learns_which_section_is_claimed(tmp_path, monkeypatch):
    names = {code: name.split(",")[0] for code, name in NAMES["en"].items() if code[0] in "EJKN"}
    random, content = Random(0), ""
    for number in range(150):
        background, assessed = random.sample(sorted(names), 2)
        content += (
            f"### n{number} visit outpatient\n"
            f"HPI: Lives with {{{names[background]}|{background}}}. "
            f"{'She walks her dog every day and sleeps well. ' * 5}\n"
            f"Assessment: {{{names[assessed]}|{assessed}}}.\n>>> {assessed}\n"
        )
    codes = CodeSet([Entry(*each) for each in names.items()], ICD10CM)
    monkeypatch.setattr(sources, "read_code_set", lambda *_: codes)
    monkeypatch.setattr(sources, "read_case_reports", lambda *_: [])
    monkeypatch.setattr(sources, "read_index_names", lambda *_: [])
    monkeypatch.setattr(sources, "read_ontology_names", lambda *_: [])
    monkeypatch.setattr(pipeline, "_TAGGER_EPOCHS", 2)
    monkeypatch.setattr(pipeline, "_GENERATED_LISTS", 20)
    weights, results = pipeline.Pipeline(
        "en", list(parse_notes(content)), tmp_path, tmp_path
    ).train_weights()
    assert not any(note.is_held_out for note, _ in results)
    assert score_claims((note.claim, result) for note, result in results).f1 > 0.95
    weights.save(tmp_path / "weights")
    assert Pretrained.load(tmp_path / "weights").phrases == weights.phrases

"""Test the shortlist on a code set several times larger than the graph's slots."""

from dataclasses import replace

import numpy as np
import pytest
from tests.support.models import SMALL

from icdserve.backbone.engine import CANDIDATES, SHORTLIST
from icdserve.backbone.weights import compute_row_layout, create_random_backbone
from icdserve.building.builder import build_artifacts
from icdserve.code_set import CodeSet, Entry
from icdserve.model import repository
from icdserve.model.artifacts import write_version
from icdserve.model.model import Model
from icdserve_loadtest.benchmarks.recall import RecallCounts, measure_shortlist_recall

CODES = [f"X{index:03}" for index in range(5 * (CANDIDATES + SHORTLIST))]


def write_biased_model(directory, accepted_codes, shortlisted_codes):
    """Return a model whose attention and shortlist heads each strongly favour the given codes."""
    entries = [Entry(code, "Gout" if code == CODES[0] else f"Disorder {code}") for code in CODES]
    artifacts = build_artifacts(CodeSet(entries), "en", embedded=["gout"])
    layout = compute_row_layout(SMALL)
    learned = np.zeros((len(CODES), layout["bias"].stop), np.float32)
    is_accepted, is_shortlisted = np.isin(CODES, accepted_codes), np.isin(CODES, shortlisted_codes)
    learned[is_accepted, layout["bias"]] = 50
    learned[is_accepted, layout["prior"]] = -50
    learned[is_shortlisted, layout["prior"]] = 50
    backbone = replace(create_random_backbone(["gout"], SMALL), learned_codes=CODES)
    backbone.weights["learned"] = learned
    repository.publish_version(directory, lambda path: write_version(path, artifacts, backbone))
    return Model.load(directory)


@pytest.mark.parametrize("shortlisted_count", [10, 4, 0])
def test_unmatched_codes_are_kept_only_if_shortlisted(tmp_path, shortlisted_count):
    unmatched_codes = CODES[-1::-37][:10]
    model = write_biased_model(
        tmp_path / "model", [CODES[0], *unmatched_codes], unmatched_codes[:shortlisted_count]
    )
    # The code for gout is never shortlisted, and is kept because it is a candidate.
    expected = RecallCounts(accepted=11, kept=1 + shortlisted_count, shortlisted=shortlisted_count)
    assert measure_shortlist_recall(model, ["Gout."]) == expected

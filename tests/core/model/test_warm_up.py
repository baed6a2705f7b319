"""Long notes are processed in slices, and the warm-up note compiles every kernel."""

import subprocess
import sys

import pytest

from icdserve import Coder
from icdserve.context import detector

KERNELS = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from icdserve import Coder

def loaded():
    return {(each.__name__, signature) for each in gc.get_objects()
            if isinstance(each, Dispatcher) for signature in each.signatures}

coder = Coder.load(sys.argv[1])
coder.code(coder.model.build_warmup_note())
before = loaded()
coder.code_batch([
    {"Assessment": "?gout, -fever. Left knee pain. " * 900, "出院诊断": "1.肾结石？ 2.脂肪肝"},
    " ".join(f"w{n}" for n in range(9000)),
    "...",
    "[ ] gout [x] asthma. Fever: N. Hold for bradycardia. Shingles vaccine due.",
])
print(len(before) > 5, sorted(name for name, _ in loaded() - before))
"""


@pytest.mark.parametrize("model", ["english_model", "chinese_model"])
def test_the_warmup_note_compiles_every_kernel(request, model):
    command = [sys.executable, "-c", KERNELS, request.getfixturevalue(model)]
    assert subprocess.check_output(command, text=True).strip() == "True []"


@pytest.mark.parametrize("step", range(1, 12))
def test_signs_are_read_the_same_across_steps(english_model, monkeypatch, step):
    note = "(-) fever\nAsthma - no\n?gout. Cough, -pneumonia. Knee pain - normal\n-gout +fever"
    coder = Coder.load(english_model)
    whole = coder.code(note)
    monkeypatch.setattr(detector, "_SIGN_STEP", step)
    assert whole.excluded and coder.code(note) == whole

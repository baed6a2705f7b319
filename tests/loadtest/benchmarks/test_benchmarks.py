import re

import numpy as np
import pytest
import torch

from icdserve import Note, Options
from icdserve.backbone.engine import OnnxEngine, stack_windows
from icdserve.backbone.weights import Backbone
from icdserve.model.model import Model
from icdserve.text.tokenizer import tokenize
from icdserve_loadtest.benchmarks.dense_baseline import DenseGraph
from icdserve_loadtest.benchmarks.fixtures import join_notes
from icdserve_loadtest.benchmarks.gpu import DenseDcanm, report_gpu
from icdserve_loadtest.benchmarks.runner import BenchmarkRunner
from icdserve_loadtest.benchmarks.training import report_training_epoch

TEXTS = ["Gout and asthma. Ate well.", "Left knee pain, with fever.", "Pneumonia was treated."]


@pytest.mark.parametrize("texts", [TEXTS, ["患者肾结石，脂肪肝。"]])
def test_notes_are_joined_to_the_exact_length(texts):
    assert [tokenize([note]).size for note in join_notes(texts, 100, 3)] == [100] * 3


def test_dense_graph_matches_the_served_logits(english_model):
    model = Model.load(english_model)
    backbone = Backbone.load(model.graph.with_name("weights.safetensors"))
    rows = backbone.compute_code_rows(model.artifacts.scorer.vocabulary, model.codes, model.names)
    (window,) = model.preprocess(Note.of(TEXTS[0]), Options()).windows
    served = OnnxEngine(model.graph).run(stack_windows([window]))
    real = (served.codes >= 0) & (served.codes < len(rows))
    dense = DenseGraph(backbone, rows).compute_logits(window.tokens[window.tokens > 0])
    assert sorted(served.codes[real]) == list(range(len(rows)))
    np.testing.assert_allclose(served.logits[real], dense[served.codes[real]], atol=1e-5)


def test_the_fused_baseline_is_the_same_network():
    dense, tokens = DenseDcanm(30), torch.arange(40).view(2, 20)
    torch.testing.assert_close(dense(tokens, fused=True), dense(tokens), atol=1e-4, rtol=1e-4)


def test_report_has_timings_and_recall(english_model, tmp_path):
    bench = BenchmarkRunner(TEXTS, tmp_path, english_model, note_count=4)
    report = "\n".join([*bench.report_in_process(), *bench.report_recall()])
    assert re.search(r"\| Python \| 13 \| 1,000( \| \d+\.\d+){7} \|", report)
    assert re.search(
        r"13 codes: attending all accepts 10\. Candidates and shortlist keep \d", report
    )


def test_the_gpu_report_runs_on_a_cpu(english_model, tmp_path):
    report = "\n".join(report_gpu(english_model, TEXTS))
    assert "5 of 5 accepted codes are the same; no NaN" in report
    assert "on 3 notes and 13 codes" in report_training_epoch(english_model, TEXTS, tmp_path)

"""Count the operations and yields for a note of many distinct codes."""

import random
import sys

import pytest

from icdserve import Note, Options
from icdserve.building.builder import build_artifacts
from icdserve.code_set import ICD10, CodeSet, Entry
from icdserve.model.model import Model
from icdserve.rules.guidelines import specificity
from icdserve.rules.state import CodeAssignment, CodingState
from icdserve.scoring.merge import Mention
from icdserve.utils.yielding import Yielder

CHARACTERS = "甲乙丙丁戊己庚辛壬癸金木水火土红黄蓝绿紫春夏秋冬东南西北松竹梅兰菊荷"
CODE_COUNT = 600


class CallCounter(Yielder):
    """Counts function calls within its context, in all and between two yields."""

    total_count = max_count_between_yields = _count_at_yield = 0

    def maybe_yield(self):
        count = self.total_count - self._count_at_yield
        self.max_count_between_yields = max(self.max_count_between_yields, count)
        self._count_at_yield = self.total_count

    def _count_call(self, frame, event, argument):
        self.total_count += event in ("call", "c_call")

    def __enter__(self):
        sys.setprofile(self._count_call)
        return self

    def __exit__(self, *error):
        sys.setprofile(None)
        self.maybe_yield()


@pytest.fixture(scope="module")
def model():
    """Return a Chinese model whose codes are all in one block."""
    generator = random.Random(0)
    names = (generator.sample(CHARACTERS, generator.randint(3, 5)) for _ in range(CODE_COUNT))
    entries = [
        Entry(f"K7{index // 100}.{index % 100:03}", "".join(name) + "炎")
        for index, name in enumerate(names)
    ]
    return Model(build_artifacts(CodeSet(entries, system=ICD10), "zh"), "block", "1")


def code_names(model, count):
    """Return the result for the first `count` names, and the calls that its rules made."""
    note = model.preprocess(Note.of("。\n".join(model.names[:count])), Options("inpatient"))
    tokenized, findings = model.merge_outputs(note, [])
    with CallCounter() as counter:
        result = model.decider.decide_codes(tokenized, findings, note.options, counter)
    return result, counter


def test_the_rules_take_linear_time_and_yield(model):
    code_names(model, CODE_COUNT)  # Fills the caches.
    _, small = code_names(model, CODE_COUNT // 4)
    result, large = code_names(model, CODE_COUNT)
    assert len(result.codes) > CODE_COUNT / 2
    assert large.total_count < 5 * small.total_count
    assert large.max_count_between_yields < large.total_count / 20


def test_the_name_index_agrees_with_comparing_every_pair(model, monkeypatch):
    indexed, _ = code_names(model, CODE_COUNT // 2)
    monkeypatch.setattr(specificity._NameIndex, "_list_keys", lambda *_: [])
    assert any(code.reason == "less specific" for code in indexed.excluded)
    assert code_names(model, CODE_COUNT // 2)[0] == indexed


def test_deriving_one_code_from_many_takes_linear_time(model):
    def count_calls(part_count):
        state = CodingState(model.decider.table)
        with CallCounter() as counter:
            for token, code in enumerate(model.codes[1:part_count]):
                mention = Mention(1.0, 1.0, token, token, token, 1, 0)
                part = CodeAssignment(state.table[code], 1.0, [mention], [])
                state.derive(model.codes[0], [part], "combination", code)
        return counter.total_count

    assert count_calls(CODE_COUNT) < 5 * count_calls(CODE_COUNT // 4)

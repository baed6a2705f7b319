import asyncio
import threading

import pytest

from icdserve import Note, Options
from icdserve.backbone.engine import OnnxEngine, stack_windows, unstack_outputs
from icdserve.model.model import Model
from icdserve_gateway.scheduling import event_loop
from icdserve_gateway.scheduling.event_loop import run_cooperatively


@pytest.fixture(autouse=True)
def yield_at_every_opportunity(monkeypatch):
    monkeypatch.setattr(event_loop, "_TIME_SLICE_SECONDS", 0)


@pytest.mark.parametrize("use_threads", [False, True])
def test_a_long_note_yields_at_every_window_and_gives_the_same_result(english_model, use_threads):
    model, note = Model.load(english_model), Note.of("No fever. Gout? Asthma. " * 5000)
    engine, yields = OnnxEngine(model.graph), []

    def code(*yielder):
        preprocessed = model.preprocess(note, Options(), *yielder)
        outputs = [
            unstack_outputs(engine.run(stack_windows([window])))[0]
            for window in preprocessed.windows
        ]
        return model.postprocess(preprocessed, outputs, *yielder), len(outputs)

    async def on_yield():
        yields.append(await asyncio.sleep(0))

    result, windows = asyncio.run(run_cooperatively(code, on_yield, use_threads))
    assert result == code()[0] and result.codes
    assert len(yields) > 2 * windows > 40


def test_the_loop_runs_while_a_kernel_runs_on_a_thread():
    released = threading.Event()

    async def run():
        asyncio.get_running_loop().call_soon(released.set)
        return await run_cooperatively(
            lambda yielder: yielder.run_blocking(lambda: released.wait(30)),
            lambda: asyncio.sleep(0),
            True,
        )

    assert asyncio.run(run())


def test_an_exception_in_on_yield_unwinds_the_function():
    reached = []

    def work(yielder):
        try:
            yielder.maybe_yield()
            reached.append("the next step")
        finally:
            reached.append("the end")

    async def on_yield():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        asyncio.run(run_cooperatively(work, on_yield, False))
    assert reached == ["the end"]

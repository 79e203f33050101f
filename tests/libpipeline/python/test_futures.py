"""Futures in event loops and in callbacks, and calls that outlast their requests."""

import asyncio
import concurrent.futures
import gc
import threading
import weakref

import numpy as np
import pytest
import stagewise
from sketches import of_function, row

PATIENCE = 60


def gated(**pipeline):
    """A pipeline whose calls wait for the event."""
    gate = threading.Event()
    return gate, of_function(lambda x: (gate.wait(PATIENCE), x)[1], pipeline)


def test_the_event_loop_goes_on_while_the_pipeline_is_full():
    gate, pipeline = gated(in_flight=1)

    async def main():
        results = asyncio.gather(*(pipeline.submit({"x": row(k)}) for k in range(20)))
        asyncio.get_running_loop().call_soon(gate.set)
        return [outputs["y"][0, 0] for outputs in await results]

    assert asyncio.run(main()) == list(range(20))


def test_cancelling_a_task_cancels_a_request_that_waits_for_room():
    gate, pipeline = gated(in_flight=1)

    async def main():
        first, second = (pipeline.submit({"x": row(k)}) for k in range(2))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(second, 0.01)
        assert second.cancelled()
        gate.set()
        await first

    asyncio.run(main())


def test_awaiting_a_callable_that_raises_stop_iteration_ends():
    pipeline = of_function(lambda x: next(iter([])))

    async def main():
        await asyncio.wait_for(pipeline.submit({"x": row(1)}), PATIENCE)

    with pytest.raises(RuntimeError) as raised:
        asyncio.run(main())
    assert isinstance(raised.value.__cause__, StopIteration)


def test_a_done_callback_may_wait_for_other_requests():
    gate, pipeline = gated(in_flight=1)
    seen = concurrent.futures.Future()

    def follow(ended):
        again = pipeline.submit({"x": ended.result()["y"] + 1})
        concurrent.futures.wait([again], PATIENCE)
        seen.set_result(again.result(0)["y"][0, 0])

    pipeline.submit({"x": row(1)}).add_done_callback(follow)
    gate.set()
    assert seen.result(PATIENCE) == 2


def test_callbacks_run_in_order_and_before_close_returns_though_one_raises(caplog):
    gate, pipeline = gated(in_flight=8)
    seen = []

    def note(ended):
        seen.append(1 / int(ended.result()["y"][0, 0]))

    for k in (1, 0, 2, 4):
        pipeline.submit({"x": row(k)}).add_done_callback(note)
    gate.set()
    pipeline.close()
    assert seen == [1, 0.5, 0.25]
    assert "ZeroDivisionError" in caplog.text


def test_results_do_not_pile_up_behind_a_slow_callback():
    gate, pipeline = gated(in_flight_bytes=1000)
    has_begun, may_end = threading.Event(), threading.Event()
    large = {"x": np.zeros(1000, np.float32)}
    pipeline.submit(large).add_done_callback(lambda _: (has_begun.set(), may_end.wait(PATIENCE)))
    gate.set()
    has_begun.wait(PATIENCE)
    threading.Timer(0.1, may_end.set).start()
    pipeline.submit(large)
    assert may_end.is_set()


def test_close_neither_waits_for_a_timed_out_call_nor_keeps_its_arrays():
    may_raise, freed = threading.Event(), threading.Event()

    def late(x):
        array = np.zeros(1000)
        weakref.finalize(array, freed.set)
        may_raise.wait()
        raise ValueError(array)

    pipeline = of_function(late)
    with pytest.raises(stagewise.Error, match="deadline"):
        pipeline.run({"x": row(1)}, timeout=0.3)
    pipeline.close()
    may_raise.set()
    assert any(freed.wait(0.1) or gc.collect() < 0 for _ in range(100))

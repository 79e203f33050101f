import asyncio
import concurrent.futures
import itertools
import threading
import time
import traceback

import numpy as np
import pytest
import stagewise
from numpy.testing import assert_array_equal
from sketches import affine, endless, of_function, row


class RefusalError(Exception):
    pass


def refuse_odd(x):
    if x.item() % 2:
        raise RefusalError(x.item())
    return x


@pytest.mark.parametrize("stages", [1, 3])
def test_run_gives_the_outputs_in_order(stages, tmp_path):
    (tmp_path / "m.onnx").write_bytes(affine())
    with stagewise.load(tmp_path / "m.onnx", stages=stages) as pipeline:
        assert (len(pipeline.stages) > 1) == (stages > 1)
        assert pipeline.inputs == [stagewise.Port("x", np.float32, (None, 3))]
        outputs = pipeline.run({"x": row(2)})
        assert list(outputs) == ["y", "z"]
        assert_array_equal(outputs["z"], row(-5), strict=True)
        assert list(pipeline.run({"x": row(2)}, outputs=["z"])) == ["z"]
    with pytest.raises(stagewise.Error) as closed:
        pipeline.run({"x": row(2)})
    assert closed.value.kind == "closed"


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"stage": 2}, TypeError, 'no option "stage"; there are "stages"'),
        ({"workers": "a:1"}, TypeError, "workers must be a list of strings"),
        ({"stages": 1.5}, TypeError, "stages must be an integer"),
        ({"precision": "f8"}, ValueError, 'must be one of "f32"'),
        ({"silence": float("nan")}, ValueError, "silence is nan"),
        ({"threads": -1}, stagewise.Error, "threads is -1"),
        ({"backends": ["absent"]}, stagewise.Error, "cannot start"),
    ],
)
def test_a_wrong_option_is_named(options, kind, words):
    with pytest.raises(kind, match=words):
        stagewise.load(affine(), **options)


def test_futures_from_many_threads_and_beyond_the_bound():
    pipeline = stagewise.load(affine(), stages=2, in_flight=2)

    def submit_all(start):
        return [pipeline.submit({"x": row(start + n)}) for n in range(100)]

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        others = threads.map(submit_all, [100, 200, 300])
        futures = [*submit_all(0), *itertools.chain(*others)]
    assert not concurrent.futures.wait(futures).not_done
    assert [future.result()["y"][0, 0] for future in futures] == list(range(1, 800, 2))


def test_a_future_keeps_its_pipeline():
    future = of_function(lambda x: time.sleep(0.05) or x + 1).submit({"x": 1})
    assert future.result()["y"] == 2


def test_futures_are_awaited_and_cancelled():
    async def main():
        pipeline = of_function(refuse_odd)
        results = await asyncio.gather(
            *[pipeline.submit({"x": n}) for n in range(3)], return_exceptions=True
        )
        assert [results[0]["y"], type(results[1]), results[2]["y"]] == [0, RefusalError, 2]
        with stagewise.load(endless()) as looping:
            future = looping.submit({"x": 1})
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(future, 0.02)
            assert future.cancelled()

    asyncio.run(main())


def test_timeouts_refusals_and_cancelling():
    with stagewise.load(endless(), in_flight=1) as pipeline:
        future = pipeline.submit({"x": 1})
        with pytest.raises(stagewise.Error) as full:
            pipeline.submit({"x": 1}, when_full="refuse")
        assert future.cancel()
        with pytest.raises(stagewise.Error) as late:
            pipeline.run({"x": 1}, timeout=0.02)
    assert (full.value.kind, late.value.kind) == ("full", "timed_out")
    done = of_function(refuse_odd).submit({"x": 2})
    assert done.result()["y"] == 2
    assert not done.cancel()


def test_a_higher_priority_passes_a_full_pipeline():
    held, released, seen = threading.Event(), threading.Event(), []

    def note(x):
        seen.append(x.item())
        held.set()
        assert released.wait(60)
        return x

    with of_function(note, {"in_flight": 2}) as pipeline:
        pipeline.submit({"x": 0})
        assert held.wait(60)
        pipeline.submit({"x": 1})
        pipeline.submit({"x": 2}, priority=1, when_full="refuse")
        while pipeline.metrics().stages[0].queue_depth < 2:
            time.sleep(0.001)
        released.set()
        with pytest.raises(TypeError, match="priority must be an integer"):
            pipeline.run({"x": 3}, priority=2**31)
    assert seen == [0, 2, 1]


def test_an_exception_reaches_its_own_caller_with_its_traceback():
    pipeline = of_function(refuse_odd, concurrency=4)
    futures = [pipeline.submit({"x": n}) for n in range(600)]
    assert [future.result()["y"] for future in futures[::2]] == list(range(0, 600, 2))
    assert [future.exception().args[0] for future in futures[1::2]] == list(range(1, 600, 2))
    with pytest.raises(RefusalError) as raised:
        pipeline.run({"x": 1})
    text = "".join(traceback.format_exception(raised.value))
    assert "raise RefusalError(x.item())" in text
    assert "in stage 0" in text


def test_map_is_lazy_ordered_and_bounded():
    read = []

    def requests():
        for number in itertools.count():
            read.append(number)
            yield {"x": number}

    def uneven(x):
        time.sleep(0.003 * (x.item() % 3))
        return x

    with of_function(uneven, {"in_flight": 4}, concurrency=4) as pipeline:
        results = pipeline.map(requests())
        assert not read
        for number in range(50):
            assert next(results)["y"] == number
            assert len(read) <= number + 4
        results.close()


def test_map_gives_earlier_results_before_any_failure():
    def broken_source():
        yield from [{"x": 0}, {"x": 2}]
        raise OSError("no more")

    pipeline = of_function(refuse_odd)
    for requests, kind in [
        (broken_source(), OSError),
        ([{"x": 0}, {"x": 2}, {"x": 3}, {"x": 4}], RefusalError),
        ([{"x": 0}, {"x": 2}, "x"], TypeError),
    ]:
        results = pipeline.map(requests)
        assert [next(results)["y"], next(results)["y"]] == [0, 2]
        with pytest.raises(kind):
            next(results)
    mixed = pipeline.map([{"x": 1}, {"wrong": 1}, {"x": 2}], return_exceptions=True)
    assert list(map(type, mixed)) == [RefusalError, stagewise.Error, dict]
    assert list(pipeline.map([])) == []


def test_python_runs_while_native_code_does():
    with stagewise.load(endless()) as pipeline, concurrent.futures.ThreadPoolExecutor() as threads:
        waiting = threads.submit(pipeline.run, {"x": 1})
        time.sleep(0.05)
        assert waiting.running()
        pipeline.close(cancel=True)
        assert waiting.exception().kind in ("cancelled", "closed")


def test_a_waiting_python_stage_holds_no_compute_thread():
    entered, leave = threading.Event(), threading.Event()

    def wait(x):
        entered.set()
        leave.wait()
        return x

    # Pipelines with one compute thread share it, and a function of the runtime's own runs there.
    best = stagewise.load(stagewise.Module.builtin("top_k", k=1), threads=1)
    with of_function(wait, {"threads": 1}) as blocked:
        future = blocked.submit({"x": 1})
        entered.wait()
        try:
            assert best.run({"scores": [[1, 3, 2]]}, timeout=60)["indices"] == 1
        finally:
            leave.set()
        assert future.result()["y"] == 1

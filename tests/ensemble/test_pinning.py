"""Where engine threads run: on large machines with a stand-in for the kernel, and for real on this one."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import takewhile
from types import SimpleNamespace

import pytest

import tritonpack
from tests.machines import cpus_of, write_tree
from tritonpack_ensemble import cores, pinning, pipeline
from tritonpack_ensemble.cores import Seat
from tritonpack_ensemble.engine import Engine
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.pinning import PINNING_VARIABLE, away_from_home, on_node, plan_for
from tritonpack_ensemble.topology import format_list, parse_list


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """The 96 CPUs of an EPYC with 8 nodes. `mask` is the thread's affinity, and `cpu` is where it is."""
    state = SimpleNamespace(mask=cpus_of("naples"), cpu=0, seats=[], now=0.0, used=0.0)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(state.mask))
    monkeypatch.setattr(os, "sched_setaffinity", lambda _, mask: setattr(state, "mask", set(mask)))
    monkeypatch.setattr(cores, "_shared_file", lambda _: tmp_path / "cores")
    plan = partial(plan_for, root=write_tree(tmp_path, "naples"))
    for module in (cores, pinning):
        monkeypatch.setattr(module, "current_cpu", lambda: state.cpu)
        monkeypatch.setattr(module, "plan_for", plan)
        monkeypatch.setattr(
            module, "time", SimpleNamespace(monotonic=lambda: state.now, thread_time=lambda: state.used)
        )

    def sit(cpus, count=1):
        """Where one more thread is confined to, once it has its seat."""
        before = state.mask
        state.seats.append(Seat(cpus, len(state.seats)))
        state.seats[-1].take(count)
        confined, state.mask = state.mask, before
        return format_list(confined)

    state.sit = sit
    yield state
    for seat in state.seats:
        seat.close()


def test_every_core_is_taken_before_any_sibling_and_each_thread_keeps_to_its_node(kernel):
    kernel.cpu = 51
    taken = [int(kernel.sit(96)) for _ in range(96)]
    assert (taken[0], set(taken[:48]), set(taken)) == (3, set(range(48)), set(range(96)))
    assert [seat.node for seat in kernel.seats] == [cpu % 48 // 6 for cpu in taken]


def test_a_thread_on_a_sibling_moves_to_a_core_that_has_become_free(kernel):
    kernel.mask = {0, 1, 48, 49}
    assert [kernel.sit(4) for _ in range(3)] == ["0", "1", "48"]
    kernel.seats[1].release()
    kernel.cpu, found = 48, []
    for kernel.now in (0.001, 1):
        kernel.used = kernel.now
        kernel.seats[2].release()
        kernel.seats[2].take(1)
        found.append(kernel.mask)
    assert found == [{48}, {1}]


def test_under_a_quota_a_server_keeps_to_the_node_that_it_started_on_and_to_no_cpu(kernel):
    kernel.cpu = 20
    assert {kernel.sit(4) for _ in range(4)} == {"18-23,66-71"}
    kernel.cpu = 40
    with on_node(4):
        assert format_list(kernel.mask) == "18-23,66-71"
    assert away_from_home(4, pytest.fail) == {}
    assert kernel.mask == cpus_of("naples")


def test_threads_that_outgrow_a_node_have_a_copy_of_the_weights_on_each(kernel):
    kernel.cpu = 20
    copies = {3: "18-23,66-71"} | away_from_home(8, lambda: format_list(kernel.mask))
    assert copies == {3: "18-23,66-71", 0: "0-5,48-53"}
    assert [kernel.sit(8) for _ in range(8)] == [copies[seat.node] for seat in kernel.seats]
    assert [seat.node for seat in kernel.seats] == [3] * 6 + [0] * 2


def test_a_batch_runs_on_its_nodes_copy(zoo, kernel, monkeypatch):
    ran = set()

    def open_engine(*given, **options):
        engine, loaded_on = Engine(*given, **options), format_list(kernel.mask)
        run = engine.run
        engine.run = lambda sequences: ran.add((threading.current_thread().name, loaded_on)) or run(sequences)
        return engine

    monkeypatch.setattr(pipeline, "Engine", open_engine)
    monkeypatch.setattr(pipeline, "_WIDEST", 1)
    kernel.mask = {0, 6}
    with tritonpack.load("classify", zoo.repository, threads=2) as model:
        assert kernel.mask == {0, 6}
        ran.clear()
        for _ in takewhile(lambda _: len(ran) < 2, range(1000)):
            model.classify(["a film " * 50] * 4)
    assert ran == {("engine-0", "0"), ("engine-1", "6")}


def test_a_session_of_several_threads_is_never_held_to_one_cpu(kernel):
    assert kernel.sit(96, count=2) == "0-5,48-53"
    kernel.seats.append(seat := Seat(96, 7))
    seat.take(1)
    assert len(kernel.mask) == 1
    assert seat.widen(4)
    assert format_list(kernel.mask) == "0-5,48-53"


def test_a_thread_that_shares_its_cpu_with_another_server_is_let_go_for_a_while(kernel):
    kernel.seats.append(seat := Seat(96, 0))

    def batch(seconds, share):
        seat.take(1)
        width, kernel.now, kernel.used = len(kernel.mask), kernel.now + seconds, kernel.used + share * seconds
        seat.release()
        return width

    assert [batch(0.1, 0.95), batch(0.1, 0.5), batch(0.1, 1), batch(3, 1), batch(0.1, 1)] == [1, 1, 96, 96, 1]


def test_a_cpu_that_is_taken_away_is_not_used(kernel):
    kernel.seats.append(seat := Seat(96, 0))
    kernel.mask = set(range(4, 96))
    seat.take(1)
    assert kernel.mask == set(range(4, 96))


def test_pinning_can_be_turned_off(kernel, monkeypatch):
    monkeypatch.setenv(PINNING_VARIABLE, "off")
    assert (kernel.sit(96), away_from_home(96, pytest.fail)) == ("0-95", {})
    monkeypatch.setenv(PINNING_VARIABLE, "0")
    with pytest.raises(LoadError, match="auto or off"):
        Seat(96, 0)


def test_real_threads_get_a_cpu_each_and_none_is_left_pinned():
    allowed = os.sched_getaffinity(0)
    together = threading.Barrier(len(allowed), timeout=60)

    def work(seat):
        seat.take(1)
        together.wait()
        held = os.sched_getaffinity(0)
        assert held == {pinning.current_cpu()}
        seat.release()
        seat.close()
        return held, os.sched_getaffinity(0)

    with ThreadPoolExecutor(len(allowed)) as pool:
        held, after = zip(*pool.map(work, [Seat(len(allowed), place) for place in range(len(allowed))]), strict=True)
    assert set().union(*held) == allowed == os.sched_getaffinity(0)
    assert all(mask == allowed for mask in after)


def test_lists_of_cpus():
    assert parse_list("0-2,5,7-8") == [0, 1, 2, 5, 7, 8]
    assert (format_list([8, 0, 1, 2, 5, 7]), parse_list("")) == ("0-2,5,7-8", [])

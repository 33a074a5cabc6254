"""Promotions, rollbacks and pruning beside a real server."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import pytest
import urllib3
from tritonclient import grpc

from tests.checkpoints import TEXTS, edit_json
from tests.conftest import command, snapshot
from tests.lifecycle.conftest import watched
from tritonpack.errors import GateFailed, ServerFailed
from tritonpack.lifecycle.promotion import promote, rollback
from tritonpack.lifecycle.pruning import prune
from tritonpack.repository.layout import find, history, live_number
from tritonpack.repository.publish import store_history, store_tuning
from tritonpack.repository.staging import writing
from tritonpack.serve import channel
from tritonpack.serve.channel import Reply, Request, running
from tritonpack_client import Client
from tritonpack_ensemble.tuning import Tuning


# Unlike our client, these two retry nothing.
def over_http(server, name):
    pool = urllib3.PoolManager(retries=False, timeout=60)

    def ask(text):
        body = {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1, 1], "data": [text]}]}
        reply = pool.request("POST", f"{server.http_url}/v2/models/{name}/infer", json=body)
        assert reply.status == 200, reply.data
        outputs = {each["name"]: each["data"] for each in reply.json()["outputs"]}
        return outputs["label"][0], outputs["scores"]

    return ask


def over_grpc(server, name):
    client = grpc.InferenceServerClient(server.grpc_url.removeprefix("grpc://"))

    def ask(text):
        tensor = grpc.InferInput("text", [1, 1], "BYTES").set_data_from_numpy(np.array([[text.encode()]], object))
        result = client.infer(name, [tensor], client_timeout=60)
        return result.as_numpy("label")[0, 0].decode(), result.as_numpy("scores")[0].tolist()

    return ask


def whose(three, row, answer):
    """The version that gives exactly this label and these scores."""
    (number,) = (
        number
        for number, answers in three.answers.items()
        if answer == (answers[row].label, pytest.approx(answers[row].scores, abs=1e-4))
    )
    return number


def answering(three, server, name="tiny"):
    return whose(three, 1, over_http(server, name)(TEXTS[1]))


def is_ready(server):
    urls = (f"{server.http_url}/v2/health/ready", f"http://{server.host}:{server.ports.health}/ready")
    return all(urllib3.request("GET", url).status == 200 for url in urls)


def test_twenty_switches_under_load_fail_and_mix_no_answer(three, repository):
    over, settled = threading.Event(), [(0, 1)]

    def load(ask, pinned=None):
        seen = set()
        for row in cycle(range(len(TEXTS))):
            before = settled[-1]
            number = whose(three, row, ask(TEXTS[row]))
            # A request that met no switch must be the live version's.
            assert number == (pinned or (before[1] if before == settled[-1] and before[1] else number))
            seen.add(number)
            if over.wait(0.04):
                return seen

    with watched(repository, pulse=5) as server, ThreadPoolExecutor(5) as pool:
        callers = [pool.submit(load, way(server, "tiny")) for way in (over_http, over_grpc) * 2]
        pinned = pool.submit(load, over_grpc(server, "tiny_v3"), 3)
        try:
            # Versions 1 and 2 are also loaded and unloaded on the way. None is a rollback.
            for step, (stated, expected) in enumerate(
                [*[("3", 3), (None, 1)] * 8, ("2", 2), ("3", 3), (None, 2), (None, 1)], 1
            ):
                settled.append((step, None))
                switched = promote(repository, "tiny", stated) if stated else rollback(repository, "tiny")
                settled.append((step, expected))
                assert (switched.live.number, switched.servers, switched.behind) == (expected, 1, [])
                assert answering(three, server) == expected
                assert is_ready(server)
                time.sleep(0.1)
        finally:
            over.set()
        assert step == 20
        assert [caller.result() for caller in callers] == [{1, 2, 3}] * 4
        assert pinned.result() == {3}
        assert {"Unloaded tiny_v1", "Unloaded tiny_v2"} <= set(server.said)
        assert len(server.triton.workers()) == len(list(repository.glob("tiny_v[13]_*")))


@pytest.fixture(scope="module")
def shared(three, tmp_path_factory):
    """A server of the live version alone, which each test leaves at version 1."""
    repository = shutil.copytree(three.repository, tmp_path_factory.mktemp("shared") / "repository")
    with watched(repository, names=["tiny"]) as server:
        server.repository = repository
        yield server


def spoil_weights(version):
    version.file("fp32.weights").write_bytes(b"")


def spoil_probes(version):
    (variant,) = version.manifest().model_dump(mode="json")["variants"]
    variant["probe_states"] = [[value + 1 for value in row] for row in variant["probe_states"]]
    edit_json(version.file("manifest.json"), variants=[variant])


def spoil_decoding(version):
    with (version.folder("decode") / "model.py").open("a") as shim:
        shim.write("TritonPythonModel.execute = lambda *_: 1 / 0\n")


def kill_worker(version):
    (version.folder("encode") / "model.py").write_text("import os\nos.kill(os.getpid(), 9)\n")


@pytest.mark.parametrize(
    ("number", "spoil", "cause"),
    [
        (2, spoil_weights, "/repository/tiny_v2_encode/1/fp32.weights is missing or damaged"),
        (2, spoil_probes, "No precision of tiny_v2 runs and answers its probes"),
        (2, spoil_decoding, "tiny_v2 loaded, and does not answer its probes"),
        (3, kill_worker, "A worker died"),
    ],
)
def test_a_version_that_fails_on_the_server_does_not_become_live(number, spoil, cause, three, shared):
    spoil(find(shared.repository, f"tiny_v{number}"))
    before = snapshot(shared.repository)
    with pytest.raises(GateFailed, match=f"tiny_v1 stays so. .*{cause}") as caught:
        promote(shared.repository, "tiny", str(number))
    assert ".tritonpack-" not in str(caught.value)
    assert snapshot(shared.repository) == before
    assert answering(three, shared) == 1
    assert is_ready(shared)
    for folder in three.repository.glob(f"tiny_v{number}_*"):
        shutil.copytree(folder, shared.repository / folder.name, dirs_exist_ok=True)


def test_after_a_killed_promotion_the_server_serves_what_the_repository_says(three, shared):
    repository = shared.repository
    with running(repository) as (server,):
        assert server.ask(Request(name="tiny", prepare=2)) == Reply(live=1, loaded=(1, 2))
        assert answering(three, shared) == 1
        # Triton must not take this for a reason to reload a step.
        workers = set(shared.triton.workers())
        store_tuning(find(repository, "tiny_v2"), Tuning(batch_tokens=64))
        find(repository, "tiny_v2").file("manifest.json").touch()
        with writing(repository) as staging:
            store_history(repository, "tiny", history(repository, "tiny").promoted(2), staging)
    with running(repository) as (server,):
        assert server.ask(Request(name="tiny", release=(9,))).live == 2
    assert answering(three, shared) == 2
    assert set(shared.triton.workers()) < workers
    done = command("rollback", "tiny", "--repository", repository)
    assert done.stdout.endswith("in place of tiny_v2.\nThe running server answers with it.\n"), done.stderr
    assert answering(three, shared) == 1


def test_another_user_is_not_heard(shared, monkeypatch):
    monkeypatch.setattr(channel, "_peer", lambda connection: (1, 12345 if connection.getsockname() else 0))
    monkeypatch.setattr(channel.os, "geteuid", lambda: 0)
    with running(shared.repository) as (server,), pytest.raises(ServerFailed):
        server.ask(Request(name="tiny", prepare=2))
    assert set(shared.models) == {"tiny_v1", "tiny"}


def test_live_writes_nothing_and_no_promotion_or_pruning_moves_it(three, repository):
    before = snapshot(repository)
    with watched(repository, names=["tiny"], live=["tiny_v2"]) as server:
        assert snapshot(repository) == before
        assert Client("tiny", server.grpc_url).describe().labels == ("no", "yes")
        switched = promote(repository, "tiny", "3")
        assert (switched.servers, [each.number for each in switched.behind]) == (0, [2])
        pruned = prune(repository, "tiny")
        assert (pruned.removed, [each.number for each in pruned.in_use]) == ([], [2])
        assert answering(three, server) == 2
    assert [each.number for each in prune(repository, "tiny").removed] == [2]


def test_a_broken_waiting_version_is_left_out_and_a_pruned_one_is_drained(three, repository):
    find(repository, "tiny_v3").file("manifest.json").write_text("{")
    with watched(repository) as server:
        assert any("tiny_v3 is left out" in line and "damaged" in line for line in server.said)
        assert answering(three, server) == 1
        prune(repository, "tiny", ["3"])
        assert answering(three, server, "tiny_v2") == 2  # Now the newest, it is there to be pinned.

        body = {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [500, 1], "data": [TEXTS[-1]] * 500}]}
        with ThreadPoolExecutor() as pool:
            url = f"{server.http_url}/v2/models/tiny_v2/infer"
            replies = [pool.submit(urllib3.request, "POST", url, json=body, timeout=120) for _ in range(3)]
            while not any(reply.done() for reply in replies) and tokenized(server) < 3 * 500:
                time.sleep(0.01)
            assert [each.number for each in prune(repository, "tiny", ["2"]).removed] == [2]
            assert [reply.result().status for reply in replies] == [200] * 3
        assert set(server.models) == {"tiny", "tiny_v1"}
    assert live_number(repository, "tiny") == 1
    assert not list(repository.glob("tiny_v[23]*"))


def tokenized(server):
    stats = urllib3.request("GET", f"{server.http_url}/v2/models/tiny_v2_tokenize/stats").json()
    return stats["model_stats"][0]["inference_count"]

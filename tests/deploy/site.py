"""A namespace of the test cluster, and `tritonpack deploy` as a user runs it there."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import requests

from tests.cluster.api import until
from tests.conftest import command
from tritonpack.deploy.history import DEPLOY
from tritonpack.deploy.order import Destination, Order
from tritonpack.deploy.release import Release
from tritonpack.deploy.values import plan, state

VALUES = {
    "server": {"minReadySeconds": 0, "stopDelaySeconds": 1},
    "pools": {"cpu": {"replicas": 1, "resources": {"requests": {"cpu": "100m"}}}},
    # A busy machine must not fail a sound model.
    "sla": {"p99Ms": 5000},
    "test": {"rate": 60, "durationSeconds": 2},
}
TEST_IMAGE = "registry.test/loadtest:1"


def reference(build):
    return f"registry.test:5000/server:{build}"


def planned(order, helm, live=(), say=print):
    return plan(order, order.repository, state(order, helm, dict(live)), helm, dict(live), say)


class Site:
    def __init__(self, cluster, builds, folder):
        self.cluster, self.namespace, self.folder, self._builds = cluster, cluster.namespace(), folder, builds
        self._options = {"env": cluster.environment, "cwd": folder}
        self.destination = Destination(kubeconfig=cluster.kubeconfig, namespace=self.namespace)
        self.values = folder / "values, quick.json"
        self.values.write_text(json.dumps(VALUES))
        cluster.image(TEST_IMAGE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cluster.kubectl("delete", "namespace", self.namespace, "--wait=false")

    def version(self, build):
        """The flags that deploy one of the builds."""
        image = self.cluster.image(reference(build), self._builds / build)
        return "--repository", self._builds / build, "--image", image, "--test-image", TEST_IMAGE

    def order(self, build, **wishes):
        """The same as `version`, for a deploy in this process."""
        _, repository, _, image, _, _ = self.version(build)
        return Order(**{"repository": repository, "image": image, "test_image": TEST_IMAGE} | wishes)

    def sealed(self):
        """The flags for pods that read the bundles from a volume, and their keys from a Secret."""
        self.cluster.claim(self.namespace, "bundles", self._builds / "bundles")
        self.kubectl("create", "secret", "generic", "keys", f"--from-file={self._builds / 'keys'}")
        models = "source=volume volume.persistentVolumeClaim.claimName=bundles keysSecret=keys"
        models += " decryptKeys={site} trustedKeys={lab.pub}"
        images = "--image", self.cluster.image(reference("empty")), "--test-image", TEST_IMAGE
        return *images, *(f"--set=models.{each}" for each in models.split())

    def bundle(self, model):
        return self._builds / "bundles" / f"{model}.bundle"

    def applied(self, build, *settings, **destination):
        """A release that counts as good, though nothing was waited for. By default it has no pods."""
        release = Release(replace(self.destination, **destination), print)
        order = self.order(build, settings=["pools.cpu.replicas=0", *settings])
        release.helm.upgrade(planned(order, release.helm).rendering.stated, DEPLOY)
        return release

    def deploy(self, *words, status=0):
        """All that it printed."""
        done = command("deploy", "-n", self.namespace, *words, **self._options)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout + done.stderr

    @contextmanager
    def deploying(self, *words, until_it_says, ended_by=signal.SIGKILL):
        """A deploy that is suspended at that line. After the block, it and its Helm get the signal."""
        words = [sys.executable, "-m", "tritonpack", "deploy", "-n", self.namespace, *map(str, words)]
        options = self._options | {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(words, start_new_session=True, **options) as process:
            try:
                assert any(until_it_says in line for line in process.stdout)
                process.send_signal(signal.SIGSTOP)
                yield process
            finally:
                os.killpg(process.pid, ended_by)
                process.send_signal(signal.SIGCONT)
                process.said = process.stdout.read()

    def get(self, kind, *words):
        return self.cluster.get(self.namespace, kind, *words)

    def kubectl(self, *words):
        return self.cluster.kubectl("-n", self.namespace, *words)

    def helm(self, *words):
        return json.loads(self.cluster.helm("-n", self.namespace, *words, "-o", "json").stdout)

    def expire_lease(self):
        """Spares the test the wait for a killed deploy's Lease."""
        self.kubectl("patch", "lease", "tritonpack-deploy", "-p", '{"spec": {"leaseDurationSeconds": 1}}')

    def serving(self):
        """The builds that the servers' pods run, but for those that are stopping."""
        pods = self.get("pods", "-l", "app.kubernetes.io/component=server")
        live = (pod for pod in pods if "deletionTimestamp" not in pod["metadata"])
        return {pod["spec"]["containers"][0]["image"].rpartition(":")[2] for pod in live}

    def settles_on(self, build):
        return until(lambda: self.serving() == {build}, f"{build} alone to serve")

    @property
    def address(self):
        (service,) = self.get("services", "--field-selector=metadata.name=tritonpack")
        return f"{service['spec']['clusterIP']}:8000"


def ask(address, headers=None):
    """The number of the version that answers, or else the status."""
    body = {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1, 1], "data": ["Where is my card?"]}]}
    reply = requests.post(f"http://{address}/v2/models/tiny/infer", json=body, headers=headers, timeout=60)
    return f"v{reply.json()['model_version']}" if reply.ok else reply.status_code


@contextmanager
def traffic(address, headers=None, rate=40):
    """Callers, each on a new connection. It counts what `ask` gave them."""
    over, asked, outcomes = threading.Event(), [], Counter()

    def offer():
        with ThreadPoolExecutor(200) as pool:
            while not over.wait(1 / rate) and len(asked) < 600 * rate:
                asked.append(pool.submit(ask, address, headers))

    (thread := threading.Thread(target=offer)).start()
    try:
        yield outcomes
    finally:
        over.set()
        thread.join()
    outcomes.update(repr(each.exception()) if each.exception() else each.result() for each in asked)

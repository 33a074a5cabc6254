"""Deploys without --canary, on the test cluster."""

import signal

import pytest

from tests.cluster.api import until
from tests.deploy.site import ask, reference, traffic
from tritonpack.deploy import progress
from tritonpack.deploy.deployer import deploy
from tritonpack.deploy.order import Rejected


def test_a_release_is_installed_upgraded_guarded_and_rolled_back(site, builds):
    said = site.deploy(*site.version("first"), "-f", site.values, "--samples", builds.samples)
    assert said.startswith(f"Context test ({site.cluster.api.url}), namespace {site.namespace}, release tritonpack\n")
    assert "1 of 1 pods are ready" in said and "PASSED" in said and "Revision 1 is live" in said
    assert ask(site.address) == "v1"
    assert "no earlier good revision" in site.deploy("--rollback", status=2)

    said = site.deploy(*site.version("second"), "--dry-run")
    assert f"-        image: {reference('first')}\n+        image: {reference('second')}\n" in said
    assert "Live: tiny_v1." in said and "tiny_v2 waits" in said
    assert "replicas" not in "".join(line for line in said.splitlines() if line[:1] in "+-")
    assert len(site.helm("history", "tritonpack")) == 1

    # The live release's values and samples are kept, and what kubectl changed is no obstacle.
    site.kubectl("patch", "deployment", "tritonpack-cpu", "-p", '{"spec": {"minReadySeconds": 2}}')
    with traffic(site.address, rate=10) as outcomes:
        said = site.deploy(*site.version("second"), "--live", "tiny_v2")
    assert set(outcomes) == {"v1", "v2"}
    assert "60 requests/s of tiny.jsonl for 2 s, P99 5000 ms" in said
    assert not any(text in said for text in builds.texts if len(text) > 20)

    # By default, a version that fails the gate has had no traffic.
    with traffic(site.address, rate=10) as outcomes:
        said = site.deploy(*site.version("second"), "--live", "tiny_v1", "--set", "sla.p99Ms=1", status=1)
    assert "FAIL P99" in said and "The gate failed" in said and "rolled back to revision 3" in said
    assert set(outcomes) == {"v2"}
    assert site.serving() == {"second"} and ask(site.address) == "v2"

    said = site.deploy(*site.version("second"), "--set", "sla.p99Ms=1", status=1)
    assert "Live: tiny_v2." in said and "Upgrading" in said and "The gate failed" in said and "rolled back" in said

    assert "It would return to revision 1" in site.deploy("--rollback", "--dry-run")
    assert "Revision 1 is live again" in site.deploy("--rollback")
    assert site.serving() == {"first"} and ask(site.address) == "v1"


def test_an_interrupted_deploy_is_undone_or_can_be_run_again(site):
    first, second = (*site.version("first"), "-f", site.values), (*site.version("second"), "--skip-check=staging")
    with site.deploying(*first, until_it_says="pods are ready"):
        pass
    site.expire_lease()
    said = site.deploy(*first)
    assert "An earlier deploy stopped at revision 1" in said and "Revision 1 is live" in said

    with site.deploying(*second, until_it_says="Running the gate", ended_by=signal.SIGINT) as process:
        assert site.serving() == {"second"}
    assert process.returncode == 130 and "rolled back to revision 1" in process.said
    site.settles_on("first")

    # A revision that never passed is not the one that a later failure returns to.
    with site.deploying(*second, until_it_says="pods are ready"):
        pass
    site.expire_lease()
    said = site.deploy(*site.version("worse"), "--image", site.cluster.image("registry.test/server:empty"), status=1)
    assert "An earlier deploy stopped at revision 4" in said
    assert "keeps failing" in said and "/models holds no built model" in said
    assert site.serving() == {"first"} and ask(site.address) == "v1"


def test_a_first_install_whose_image_is_missing_is_explained_and_removed(site, monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    order = site.order("first", image="registry.test/server:missing")
    with pytest.raises(Rejected, match=r'(?s)image "registry.test/server:missing".*imagePullSecrets.*was removed'):
        deploy(site.destination, order, dry_run=False, say=print)
    assert site.helm("list") == [] and site.get("deployments") == []


@pytest.mark.parametrize(
    ("setting", "reason", "explanation"),
    [
        ("pools.cpu.resources.requests.cpu=1000", "FailedScheduling", "Insufficient cpu.*Add a node that fits"),
        ("podSecurityContext.runAsNonRoot=false", "FailedCreate", "violates PodSecurity.*quota or policy"),
    ],
)
def test_a_stuck_pod_is_explained_from_its_events(site, setting, reason, explanation):
    release = site.applied("first", "pools.cpu.replicas=1", setting, timeout=3)
    until(lambda: site.get("events", f"--field-selector=reason={reason}"), "the cluster's complaint")
    with pytest.raises(Rejected, match=f"(?s){explanation}"):
        release.wait_for_pods(release.helm.revision(1))

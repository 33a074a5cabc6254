"""Canaries on the test cluster, while callers go on calling."""

import pytest

from tests.cluster.api import until
from tests.deploy.site import Site, ask, traffic
from tritonpack.deploy.history import CANARY
from tritonpack.deploy.preflight import OWN_RIGHTS, WRITE
from tritonpack.deploy.release import Release

_KEY = "a-key-that-no-output-shows"
_WATCH = ("--canary-requests", "100", "--canary-seconds", "6")


@pytest.fixture(scope="module")
def live(cluster, builds, tmp_path_factory):
    """A release behind a gateway, with a key. Every test leaves it as it was."""
    cluster.define("gateway.networking.k8s.io/v1", "HTTPRoute")
    with Site(cluster, builds.root, tmp_path_factory.mktemp("live")) as site:
        site.kubectl("create", "secret", "generic", "key", f"--from-literal=key={_KEY}")
        gateway = "auth.secret=key,gateway.enabled=true,gateway.host=models.test"
        gateway += ",gateway.parentRefs[0].name=gateway,gateway.parentRefs[0].sectionName=https"
        first = (*site.version("first"), "-f", site.values, "--set", gateway, "--samples", builds.samples)
        assert "No version is live to compare" in site.deploy(*first, "--canary", "10")
        site.route = cluster.gateway, {"Host": "models.test", "tritonpack-key": _KEY}
        until(lambda: ask(*site.route) == "v1", "the route")
        site.at_first = stable(site)
        yield site


def stable(site):
    pods = site.get("pods", "-l", "tritonpack/track=stable")
    return [pod["metadata"]["uid"] for pod in pods], site.get("httproutes")[0]["spec"]


def rejected(site, build, *words):
    """What the deploy said, once it is seen that the live pods were left alone and the canary is gone."""
    said = site.deploy(*site.version(build), *words, status=1)
    assert stable(site) == site.at_first
    assert [each["metadata"]["name"] for each in site.get("deployments")] == ["tritonpack-cpu"]
    assert "rolled back" in said and _KEY not in said
    return said


def test_a_less_accurate_canary_is_removed_before_it_gets_traffic(live):
    with traffic(*live.route, rate=10) as outcomes:
        said = rejected(live, "worse", "--canary", "50")
    assert "FAIL tiny: accuracy" in said and "live version's 1.0000, on 60 labelled rows" in said
    assert set(outcomes) == {"v1"} and "Sending the canary" not in said


def test_a_canary_that_a_killed_deploy_left_is_removed_and_so_is_one_that_misses_the_sla(live):
    release = Release(live.destination, print)
    left = release.helm.revision(release.history().last).stated | {"canary": {"enabled": True, "weight": 30}}
    with release.lease.held(print):
        release.upgrade(left, CANARY)
    said = rejected(live, "slow", "--canary", "50", "--skip-check", "score", "--set", "sla.p99Ms=400")
    assert "An earlier deploy stopped" in said and "Taking the traffic off the canary" in said
    assert "FAIL P99" in said and "Sending the canary" not in said


def test_a_canary_that_is_slower_on_live_traffic_is_removed_with_no_failed_request(live):
    with traffic(*live.route) as outcomes:
        said = rejected(live, "slower", "--canary", "40", "--skip-check", "score", *_WATCH)
    assert "40% of the gateway's traffic" in said and "FAIL tiny: P99" in said
    assert set(outcomes) == {"v1"}


def least_rights(site):
    """A kubeconfig with no right that the checks do not ask for."""
    chart = dict.fromkeys(
        ("deployments", "services", "serviceaccounts", "networkpolicies", "poddisruptionbudgets"), WRITE
    )
    rules = [
        {"apiGroups": ["*"], "resources": [name], "verbs": verbs}
        for name, verbs in (*OWN_RIGHTS.items(), *chart.items())
    ]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "deployer"}}
    site.cluster.apply(role | {"rules": rules})
    return site.cluster.kubeconfig_for(site.namespace, "deployer")


def test_a_good_canary_in_a_sealed_bundle_shares_the_service_and_is_promoted(site, builds):
    user = "--kubeconfig", least_rights(site)
    site.deploy(
        "--bundle", site.bundle("tiny_v1"), *user, "-f", site.values, *site.sealed(), "--samples", builds.samples
    )
    with traffic(site.address) as outcomes:
        said = site.deploy("--bundle", site.bundle("tiny_v2"), *user, "--canary", "10", *_WATCH)
    assert "ok   tiny: accuracy" in said and "50% of the traffic, as 1 of 2 pods (10% was asked for)" in said
    assert "ok   tiny: P99" in said and "ok   tiny: errors" in said and "Promoting the canary" in said
    assert set(outcomes) == {"v1", "v2"}
    assert ask(site.address) == "v2" and len(site.get("deployments")) == 1
    back = site.deploy("--rollback", "--dry-run")
    assert "It would return to revision 1." in back and "+        - --live=tiny_v1\n" in back

    logs = site.kubectl("logs", "-l", "app.kubernetes.io/name=tritonpack", "--all-containers", "--tail=-1").stdout
    record = site.cluster.helm("get", "all", "tritonpack", "-n", site.namespace).stdout
    assert "encrypted, signed by a trusted key" in logs
    assert "AGE-SECRET-KEY" not in said + back + logs + record + str(site.get("pods"))
    # What a pod writes outside its memory lands in these folders, beside the Secrets' entries.
    for pod in site.get("pods"):
        volumes = site.cluster.nodes.find(site.namespace, pod["metadata"]["name"]).folder / "volumes"
        assert {path.name for path in volumes.rglob("*") if path.is_file()} <= {"site", "lab.pub", "tiny.jsonl"}

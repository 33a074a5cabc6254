"""The API server takes what the chart renders, with warnings as errors, in a restricted namespace."""

import re

import pytest
import yaml

from tests.chart.release import CHART, KEYED, Release, merged, render
from tests.chart.test_values import BOTH, BUNDLED, FETCHED, GATEWAY, INGRESS, KEYS, cpu
from tests.cluster.api import until

EVERYTHING = merged(
    KEYED,
    BOTH,
    FETCHED,
    INGRESS,
    GATEWAY,
    cpu(target="onnxruntime", spread="DoNotSchedule", maxDisrupted="10%", autoscaling={"mode": "cpu"}),
    {
        "nameOverride": "n" * 48,
        "imagePullSecrets": ["registry"],
        "service": {"type": "LoadBalancer", "loadBalancerSourceRanges": ["192.0.2.0/24"]},
        "gateway": {"parentRefs": []},
        "server": {"podLabels": {"a": "b"}, "podAnnotations": {"c": "d"}, "env": [{"name": "E", "value": "f"}]},
        "test": {"loads": [{"model": "a", "samples": "a.csv"}, {"model": "b"}], "files": {"a.csv": "text\nHi\n"}},
    },
)
CANARY = {
    "canary": {
        "enabled": True,
        "weight": 5,
        "pool": "gpu",
        "overrides": merged(
            BUNDLED,
            KEYS,
            {"models": {"source": "volume", "volume": {"persistentVolumeClaim": {"claimName": "models"}}}},
        ),
    }
}


@pytest.fixture(scope="module")
def submit(cluster):
    # These take any content. The chart's fields for them were compared with the projects' own definitions.
    cluster.define("gateway.networking.k8s.io/v1", "Gateway", "HTTPRoute")
    cluster.define("keda.sh/v1alpha1", "ScaledObject")
    cluster.define("monitoring.coreos.com/v1", "ServiceMonitor", "PrometheusRule")
    namespace = cluster.namespace()

    def submit(*layers, **options):
        stream = yaml.safe_dump_all(render(*layers, namespace=namespace, **options).values())
        strictly = ("--server-side", "--dry-run=server", "--validate=strict", "--warnings-as-errors")
        return cluster.kubectl("apply", *strictly, "-f", "-", stdin=stream, check=False)

    return submit


@pytest.mark.parametrize("file", sorted(file.name for file in CHART.glob("values*.yaml")))
def test_every_values_file_is_admitted(submit, file):
    done = submit(file=file)
    assert (done.returncode, done.stderr) == (0, "")
    assert "deployment.apps/shop-" in done.stdout


@pytest.mark.parametrize("canary", [{}, CANARY])
def test_every_option_at_once_is_admitted(submit, canary):
    done = submit(EVERYTHING, canary, file="values-production.yaml")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_pod_that_may_run_as_root_is_not(submit):
    done = submit({"podSecurityContext": {"runAsNonRoot": False}})
    assert done.returncode
    assert "would violate PodSecurity" in done.stderr


def test_a_pool_keeps_its_pods_when_it_gets_an_autoscaler(cluster):
    def replicas():
        return cluster.get(release.namespace, "deployments")[0]["spec"]["replicas"]

    with Release(cluster) as release:
        release.apply(cpu(replicas=3), {"image": {"tag": "never-pulled"}}, wait=False)
        with pytest.raises(AssertionError, match="from 3 pods to 1") as refusal:
            release.apply(cpu(autoscaling={"mode": "cpu", "minReplicas": 5}), wait=False)
        cluster.kubectl(*re.search(r"First run: kubectl (.+)", str(refusal.value))[1].split())
        release.apply(wait=False)
        assert replicas() >= 3
        until(lambda: replicas() == 5, "the autoscaler")
        release.apply({"models": {"revision": "next"}}, wait=False)
        assert replicas() == 5

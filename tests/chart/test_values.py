"""What the values turn into, with no cluster."""

import re
from importlib.metadata import version
from itertools import pairwise

import pytest
import yaml

from tests.chart.release import CHART, KEYED, pod_spec, render, template

BOTH = {"pools": {"gpu": {"enabled": True}}}
INGRESS = {"ingress": {"enabled": True, "host": "models.test", "tlsSecret": "tls"}}
GATEWAY = {"gateway": {"enabled": True, "host": "models.test", "className": "any", "tlsSecret": "tls"}}
FETCHED = {"models": {"source": "url", "url": "s3://bucket/models", "credentialsSecret": "aws"}}
BUNDLED = {"models": {"bundles": ["a_v1.bundle", "a_v2.bundle"], "memoryMi": 500}}
KEYS = {"models": {"keysSecret": "keys", "decryptKeys": ["site"], "trustedKeys": ["lab.pub"]}}
PLAN_CACHE = {"pools": {"gpu": {"planCache": {"persistentVolumeClaim": {"claimName": "plans"}}}}}


def cpu(**settings):
    return {"pools": {"cpu": settings}}


def server(objects, name="shop-cpu"):
    return pod_spec(objects, name)["containers"][0]


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def test_every_value_has_a_comment():
    """Keys below one whose comment begins with -- are parts of that value."""
    explained, value_depth = 0, None
    for before, line in pairwise((CHART / "values.yaml").read_text().splitlines()):
        if key := re.match(r"( *)\w+:", line):
            depth = len(key[1])
            if value_depth is None or depth <= value_depth:
                assert before.lstrip().startswith("# "), line
                value_depth = depth if "# --" in before or not line.endswith(":") else None
                explained += 1
    assert explained > 100


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version("tritonpack")


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([INGRESS], "auth.secret"),
        ([GATEWAY], "auth.secret"),
        ([{"service": {"type": "LoadBalancer"}}], "auth.secret"),
        ([{"service": {"type": "NodePort"}}], "auth.secret"),
        ([{"auth": {"key": "in-the-clear"}}], "'key' not allowed"),
        ([KEYED, INGRESS, {"ingress": {"tlsSecret": ""}}], "ingress.tlsSecret"),
        ([KEYED, INGRESS, {"ingress": {"host": ""}}], "ingress.host"),
        ([KEYED, GATEWAY, {"gateway": {"tlsSecret": ""}}], "gateway.tlsSecret"),
        ([KEYED, GATEWAY, {"gateway": {"parentRefs": [{"name": "every-listener"}]}}], "sectionName"),
        ([cpu(enabled=False)], "No pool"),
        ([cpu(replica=3)], "'replica' not allowed"),
        ([cpu(target="tensorrt")], "/pools/cpu/target"),
        ([cpu(resources={"limits": {"cpu": "two"}})], "/limits/cpu"),
        ([cpu(autoscaling={"mode": "keda"})], "autoscaling.prometheusUrl"),
        ([cpu(autoscaling={"mode": "cpu", "minReplicas": 11})], "minReplicas"),
        ([{"models": {"source": "url"}}], "models.url"),
        ([{"models": {"source": "url", "url": "s3://id:password@bucket/models"}}], "/models/url"),
        ([{"models": {"source": "volume"}}], "models.volume"),
        ([{"models": {"url": "s3://bucket/models"}}], "models.source"),
        ([{"models": {"names": ["a --allow-keyless"]}}], "/models/names/0"),
        ([{"models": {"live": {"a": 0}}}], "/models/live/a"),
        ([{"models": {"live": {"a": 2}, "names": ["a_v1"]}}], "Add a to models.names"),
        ([BUNDLED, {"models": {"memoryMi": 0}}], "Set models.memoryMi"),
        ([BUNDLED, {"models": {"bundles": ["../a.bundle"]}}], "/models/bundles/0"),
        ([BUNDLED, {"models": {"keysSecret": "keys"}}], "No key would be used"),
        ([BUNDLED, KEYS, {"models": {"keysSecret": ""}}], "No key would be used"),
        ([KEYS], "a plain repository would be served"),
        ([BUNDLED, KEYS, BOTH, PLAN_CACHE], "in the clear"),
        ([BUNDLED, cpu(resources={"limits": {"memory": "100m"}})], "in Mi or Gi"),
        ([FETCHED, {"models": {"url": "s3://bucket/a_v1.bundle"}}], "in models.bundles"),
        ([{"nameOverride": "1st.model"}], "nameOverride"),
        ([{"canary": {"enabled": True, "overrides": {"auth": {"secret": ""}}}}], "'auth' not allowed"),
        ([{"test": {"loads": [{"model": "a", "samples": "lost.csv"}]}}], "lost.csv"),
    ],
)
def test_unsafe_or_mistaken_values_are_refused(layers, words):
    done = template(*layers)
    assert done.returncode
    assert words in done.stderr


def test_the_key_reaches_only_the_containers_that_need_it():
    objects = render(KEYED, BOTH, FETCHED, {"models": {"names": ["a"]}})
    pods = [pod_spec(objects, "shop-gpu"), pod_spec(objects, "shop-gpu-test", "Job")]
    containers = [each for pod in pods for each in pod["initContainers"] + pod["containers"]]
    keyed = {each["name"] for each in containers if "TRITONPACK_API_KEY" in by_name(each["env"])}
    assert keyed == {"server", "probe", "load-1"}
    assert {each["name"] for each in containers if "envFrom" in each} == {"fetch"}
    assert all(each["securityContext"]["readOnlyRootFilesystem"] for each in containers)
    # So an empty key in the Secret stops the server.
    assert "--allow-keyless" not in server(objects)["args"]


@pytest.mark.parametrize(
    ("resources", "cpus"),
    [
        ({}, "2"),
        ({"requests": {"cpu": "250m"}}, "1"),
        ({"requests": {"cpu": 1}, "limits": {"cpu": "3500m"}}, "3"),
        ({"requests": {"cpu": 2.5}}, "2"),
        ({"limits": {"cpu": "16"}}, "16"),
    ],
)
def test_threads_follow_the_limit_or_else_the_request(resources, cpus):
    assert by_name(server(render(cpu(resources=resources)))["env"])["TRITONPACK_CPUS"]["value"] == cpus


@pytest.mark.parametrize(
    ("models", "name", "size"),
    [
        ({}, "shop-cpu", 3 * 3 * 128),
        (BUNDLED["models"], "shop-cpu", 2 * 3 * 128),
        ({"count": 6}, "shop-cpu", 18 * 3 * 128),
        ({"count": 6, "names": ["a"]}, "shop-cpu", 3 * 128),
        ({}, "shop-gpu", 3 * (5 * 128 + 256)),
    ],
)
def test_shared_memory_follows_the_workers(models, name, size):
    volumes = by_name(pod_spec(render(BOTH, {"models": models}), name)["volumes"])
    assert volumes["shm"]["emptyDir"] == {"medium": "Memory", "sizeLimit": f"{size}Mi"}


def test_a_gpu_pod_builds_its_plans_on_its_gpu_after_the_fetch():
    cache = {"persistentVolumeClaim": {"claimName": "plans"}}
    objects = render(FETCHED, {"pools": {"gpu": {"planCache": cache}}}, file="values-gpu.yaml")
    pod = pod_spec(objects, "shop-gpu")
    fetch, plans = pod["initContainers"]
    assert (fetch["args"][0], plans["args"][0]) == ("fetch", "plans")
    for container in (plans, server(objects, "shop-gpu")):
        assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
        assert f"--plan-cache={by_name(container['volumeMounts'])['plans']['mountPath']}" in container["args"]
    assert by_name(pod["volumes"])["plans"] == {"name": "plans", **cache}
    assert "nvidia.com/gpu" not in str(pod_spec(objects, "shop-gpu-test", "Job")["containers"])


@pytest.mark.parametrize("pasted", ["AGE-SECRET-KEY-1QQQQ", "# created: today\nAGE-SECRET-KEY-1QQQQ\n"])
def test_a_key_that_is_given_as_a_value_is_refused_and_not_repeated(pasted):
    done = template(BUNDLED, KEYS, {"models": {"decryptKeys": [pasted]}})
    assert "never in a value" in done.stderr and "1QQQQ" not in done.stdout + done.stderr


def test_bundles_and_their_plans_are_opened_only_in_memory_that_is_counted():
    objects = render(BUNDLED, KEYS, FETCHED, {"models": {"live": {"a": 1}, "names": ["a"]}}, file="values-gpu.yaml")
    pod, test = pod_spec(objects, "shop-gpu"), pod_spec(objects, "shop-gpu-test", "Job")
    containers = by_name(each for spec in (pod, test) for each in spec["initContainers"] + spec["containers"])
    assert containers["fetch"]["args"][1:] == [*(f"s3://bucket/models/a_v{n}.bundle" for n in (1, 2)), "/models"]
    opening = {name for name, each in containers.items() if {"keys", "memory"} & by_name(each["volumeMounts"]).keys()}
    assert opening == {"plans", "server", "probe"}
    for name in opening:
        assert {"--trust=/keys/lab.pub", "--live=a_v1", "--memory-dir=/memory"} <= set(containers[name]["args"])
        assert containers[name]["resources"]["limits"]["memory"] == f"{16 * 1024 + 500}Mi"
    assert containers["server"]["resources"]["requests"]["memory"] == f"{8 * 1024 + 500}Mi"
    assert all("--plan-cache=/memory/plans" in containers[name]["args"] for name in ("plans", "server"))
    volumes = by_name(pod["volumes"])
    assert volumes["memory"]["emptyDir"] == {"medium": "Memory", "sizeLimit": "500Mi"} and "plans" not in volumes
    assert [item["key"] for item in volumes["keys"]["secret"]["items"]] == ["site", "lab.pub"]


@pytest.mark.parametrize(
    ("asked", "limit", "counted"),
    [
        ("1.5Gi", 2_000_000_000, ["2036Mi", "2408Mi"]),
        ("500M", None, ["977Mi", None]),
        (None, "1Gi", [None, "1524Mi"]),
        (None, None, ["500Mi", None]),
    ],
)
def test_the_bundles_memory_is_added_however_the_pods_is_stated(asked, limit, counted):
    stated = {"requests": {"memory": asked}, "limits": {"memory": limit}}
    resources = server(render(BUNDLED, cpu(resources=stated)))["resources"]
    assert [resources.get(bound, {}).get("memory") for bound in stated] == counted


@pytest.mark.parametrize(
    ("change", "rolls"),
    [
        ({"image": {"digest": "sha256:" + "0" * 64}}, True),
        ({"models": {"revision": 2}}, True),
        ({"models": {"names": ["a"]}}, True),
        ({"models": {"live": {"a": 2}}}, True),
        ({"sla": {"enforce": True}}, True),
        (KEYED, True),
        (cpu(replicas=5), False),
        ({"canary": {"enabled": True, "weight": 5, "overrides": {"image": {"tag": "new"}}}}, False),
        ({"test": {"files": {"a.txt": "text"}}, "deploy": {"note": 1}}, False),
    ],
)
def test_pods_roll_when_what_they_run_changes(change, rolls):
    before, after = (render(each)["Deployment", "shop-cpu"]["spec"]["template"] for each in ({}, change))
    assert (before != after) == rolls


def test_a_canarys_override_replaces_the_releases_value():
    stable = {
        "image": {"digest": "sha256:" + "0" * 64},
        **cpu(nodeSelector={"old": "nodes"}, autoscaling={"mode": "cpu"}),
    }
    overrides = {"image": {"digest": "", "tag": "new"}, "pool": {"nodeSelector": {"new": "nodes"}}}
    objects = render(stable, {"canary": {"enabled": True, "replicas": 3, "overrides": overrides}})
    assert server(objects, "shop-canary")["image"] == "tritonpack:new"
    assert pod_spec(objects, "shop-canary")["nodeSelector"] == {"new": "nodes"}
    assert objects["Deployment", "shop-canary"]["spec"]["replicas"] == 3
    assert "replicas" not in objects["Deployment", "shop-cpu"]["spec"]
    assert [name for kind, name in objects if kind in ("Job", "HorizontalPodAutoscaler")] == [
        "shop-cpu",
        "shop-canary-test",
    ]


@pytest.mark.parametrize(
    ("change", "weights"),
    [
        ({}, {"shop-cpu": 2500, "shop-gpu": 7500}),
        (cpu(autoscaling={"mode": "cpu", "maxReplicas": 6}), {"shop-cpu": 5000, "shop-gpu": 5000}),
        (cpu(replicas=0), {"shop-gpu": 10000}),
        ({"canary": {"enabled": True}}, {"shop-cpu": 2500, "shop-gpu": 7500}),
        ({"canary": {"enabled": True, "weight": 20}}, {"shop-cpu": 2000, "shop-gpu": 6000, "shop-canary": 2000}),
    ],
)
def test_a_gateway_weighs_pools_by_capacity(change, weights):
    objects = render(KEYED, GATEWAY, BOTH, cpu(capacity=500), change)
    for rule in objects["HTTPRoute", "shop"]["spec"]["rules"]:
        assert {each["name"]: each["weight"] for each in rule["backendRefs"]} == weights
    assert objects["Service", "shop"]["spec"]["selector"]["tritonpack/track"] == "stable"


def test_the_network_policy_opens_only_what_is_used():
    def policy(*layers):
        return render(*layers)["NetworkPolicy", "shop"]["spec"]

    closed, peer = policy(), {"namespaceSelector": {"matchLabels": {"team": "proxy"}}}
    assert closed["policyTypes"] == ["Ingress", "Egress"]
    assert "egress" not in closed
    assert closed["ingress"][0]["from"] == [{"podSelector": {}}]
    assert {"port": 443, "protocol": "TCP"} in policy(FETCHED)["egress"][0]["ports"]
    inference, metrics = policy(KEYED, INGRESS)["ingress"]
    assert "from" not in inference
    assert [each["port"] for each in inference["ports"]] == [8000, 8001]
    assert metrics == closed["ingress"][1]
    assert policy(KEYED, INGRESS, {"networkPolicy": {"clients": [peer]}})["ingress"][0]["from"][1:] == [peer]


def test_a_load_balancer_exposes_no_metrics():
    services = [
        each for (kind, _), each in render(KEYED, {"service": {"type": "LoadBalancer"}}).items() if kind == "Service"
    ]
    (exposed,) = (each["spec"] for each in services if each["spec"].get("type"))
    assert list(by_name(exposed["ports"])) == ["http", "grpc"]


def test_a_load_may_state_its_own_bounds():
    loads = [{"model": "a"}, {"model": "b", "errorRate": 0, "rate": 2_000_000, "protocol": "grpc"}]
    pod = pod_spec(render({"test": {"loads": loads}, "sla": {"p99Ms": 50}}), "shop-cpu-test", "Job")
    first, second = (
        dict(each.split("=") for each in c["args"][2:]) for c in (pod["initContainers"][1], *pod["containers"])
    )
    assert [float(first[flag]) for flag in ("--rate", "--p99-ms", "--error-rate")] == [30, 50, 0.001]
    assert [float(second[flag]) for flag in ("--rate", "--p99-ms", "--error-rate")] == [2_000_000, 50, 0]
    assert second["--url"] == "grpc://shop-cpu.team.svc:8001"


def test_a_url_stays_text():
    url = 's3://bucket/a b: "$(HOME)"'
    (fetch,) = pod_spec(render({"models": {"source": "url", "url": url}}), "shop-cpu")["initContainers"]
    assert fetch["args"] == ["fetch", url.replace("$", "$$"), "/models"]


@pytest.mark.parametrize(("route", "seconds"), [({}, 10), (INGRESS, 0), (GATEWAY, 0)])
def test_grpc_connections_age_only_where_no_proxy_balances_them(route, seconds):
    assert f"--grpc-connection-seconds={seconds}" in server(render(KEYED, route))["args"]

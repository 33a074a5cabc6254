"""What can be known to go wrong before anything is changed. Each check yields problems, and all are told at once."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain

from tritonpack.deploy.contents import overwritten
from tritonpack.deploy.helm import Rendering
from tritonpack.deploy.kube import Kube, Refused, api_version_of, root
from tritonpack.deploy.order import DeployError, Object, Order, Say, Skippable
from tritonpack.deploy.values import Plan, computed, loads_of
from tritonpack_loadtest.checks import FEWEST_REQUESTS

_READ, WRITE = ("get", "list"), ("get", "create", "patch", "delete")
OWN_RIGHTS = {
    "secrets": (*WRITE, "list", "update"),  # Helm's records.
    "leases": ("get", "create", "update"),
    "jobs": (*WRITE, "list", "watch"),
    "pods/log": ("get",),
    **dict.fromkeys(("pods", "events", "replicasets", "deployments"), _READ),
}
_PROVIDERS = {
    "gateway.networking.k8s.io": "Install the Gateway API and a gateway, or set gateway.enabled=false",
    "keda.sh": "Install KEDA, or set the pool's autoscaling.mode to cpu",
    "monitoring.coreos.com": "Install the Prometheus Operator, or turn monitoring's serviceMonitor and alerts off",
}
Right = tuple[str, str, str]
"""An API version, a resource and a verb."""


def check_access(kube: Kube) -> None:
    """What even reading the release, or rolling it back, needs."""
    kube.call("GET", "/version")
    try:
        if not kube.call("GET", f"/api/v1/namespaces/{kube.namespace}"):
            raise DeployError(
                f"There is no namespace {kube.namespace}. Give another --namespace, or run "
                f"`kubectl --context {kube.context} create namespace {kube.namespace}`."
            )
    except Refused as refusal:
        if refusal.status != 403:
            raise
    _refuse(_rights(kube, ((api_version_of(name), name, verb) for name, verbs in OWN_RIGHTS.items() for verb in verbs)))


def check_plan(order: Order, plan: Plan, live: Rendering | None, kube: Kube, say: Say) -> None:
    @cache
    def plurals(api_version: str) -> dict[str, str]:
        resources = kube.call("GET", root(api_version)).get("resources", ())
        return {each["kind"]: each["name"] for each in resources if "/" not in each["name"]}

    values, objects = plan.values, plan.rendering.objects
    kinds = {(each["apiVersion"], each["kind"]) for each in objects}
    known = {(version, kind): plurals(version)[kind] for version, kind in kinds if kind in plurals(version)}
    optional = {
        Skippable.VERIFIED: _verified(plan),
        Skippable.GPU: _gpu_nodes(kube, values["pools"]["gpu"], say),
        Skippable.LOCATION: overwritten(values, computed(live.stated)) if live else (),
    }
    _refuse(
        chain(
            (
                f"The cluster has no {kind} of {version}. {_PROVIDERS.get(version.partition('/')[0], 'Upgrade it')}."
                for version, kind in sorted(kinds - known.keys())
            ),
            _rights(kube, ((version, plural, verb) for (version, _), plural in known.items() for verb in WRITE)),
            _secrets(kube, values),
            _gate(values),
            _targets(plan),
            () if order.force else _replaceable(plan),
            *(problems for name, problems in optional.items() if name not in order.skipped),
        )
    )
    _refuse(chain.from_iterable(_admitted(kube, each, known[each["apiVersion"], each["kind"]]) for each in objects))


def _refuse(problems: Iterable[str]) -> None:
    if found := list(problems):
        raise DeployError("\n  ".join(["Nothing was changed, because:", *found]))


def _rights(kube: Kube, wanted: Iterable[Right]) -> Iterator[str]:
    def allowed(right: Right) -> bool:
        resource, _, part = right[1].partition("/")
        asked = {"group": right[0].rpartition("/")[0], "resource": resource, "subresource": part, "verb": right[2]}
        review = {"spec": {"resourceAttributes": asked | {"namespace": kube.namespace}}}
        return kube.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)["status"]["allowed"]

    rights = sorted(wanted)
    lacking: dict[str, list[str]] = {}
    with ThreadPoolExecutor(4) as pool:
        for (_, resource, verb), granted in zip(rights, pool.map(allowed, rights), strict=True):
            if not granted:
                lacking.setdefault(resource, []).append(verb)
    if lacking:
        listed = "; ".join(f"{resource} ({', '.join(verbs)})" for resource, verbs in lacking.items())
        yield f"In {kube.namespace}, you lack rights to {listed}. Ask the cluster's administrator for them."


def _verified(plan: Plan) -> Iterator[str]:
    for version in dict.fromkeys(plan.versions.values()):
        verdict = version.manifest().verification
        if not verdict or verdict.failures:
            yield (
                f"{version.model} was not verified against its reference library. Run `make deploy`, or install the "
                "torch extra and build it again. To go without, as for an ONNX file, give --skip-check verified."
            )


def _targets(plan: Plan) -> Iterator[str]:
    wanted = {pool["target"] for pool in plan.values["pools"].values() if pool["enabled"]} - {"cpu"}
    gpu = plan.values["pools"]["gpu"]
    for version in dict.fromkeys(plan.versions.values()):
        manifest = version.manifest()
        if manifest.behaviour.generation and gpu["enabled"] and gpu["target"] == "onnxruntime":
            yield f"{version.model} is a translator, which runs on a GPU only with pools.gpu.target=tensorrt. Set that."
            continue
        lacking = {"cpu": not manifest.variants, "gpu": gpu["target"] in manifest.targets and not manifest.gpu_variants}
        for pool in (pool for pool in lacking if lacking[pool] and plan.values["pools"][pool]["enabled"]):
            yield f"{version.model} holds no precision for the {pool} pool. Pack it again, without --only."
        for target in sorted(wanted - manifest.targets.keys()):
            yield (
                f"{version.model} was not built for {target}. Build it again with --target {target}, "
                "or serve only other versions, with models.names."
            )


def _gate(values: Object) -> Iterator[str]:
    for load in loads_of(values):
        if (requests := load["rate"] * load["durationSeconds"]) < FEWEST_REQUESTS:
            yield (
                f"The gate would send {load['model']} {requests:.0f} requests, and a P99 needs {FEWEST_REQUESTS}. "
                "Raise test.rate or test.durationSeconds."
            )


def _gpu_nodes(kube: Kube, pool: Object, say: Say) -> Iterator[str]:
    if not pool["enabled"]:
        return
    try:
        nodes = kube.call("GET", "/api/v1/nodes")["items"]
    except Refused as refusal:
        say(f"  GPU nodes were not looked for: {refusal.message}")
        return
    if not any(
        node["status"].get("allocatable", {}).get(pool["gpuResource"], "0") != "0"
        and pool["nodeSelector"].items() <= node["metadata"].get("labels", {}).items()
        and not node["spec"].get("unschedulable")
        for node in nodes
    ):
        yield (
            f"No node {'that pools.gpu.nodeSelector picks ' * bool(pool['nodeSelector'])}offers {pool['gpuResource']}. "
            "Add one, with NVIDIA's device plugin. If the cluster adds them on demand, give --skip-check gpu."
        )


def _replaceable(plan: Plan) -> Iterator[str]:
    for choice in plan.live.values():
        if choice.difference:
            yield f"{choice.difference} Once its callers are ready for that, give --force."


def _secrets(kube: Kube, values: Object) -> Iterator[str]:
    for name, *rest in (
        (values["auth"]["secret"], "auth.secret", values["auth"]["secretKey"], "auth.secretKey"),
        (values["models"]["credentialsSecret"], "models.credentialsSecret"),
    ):
        try:
            if name:
                kube.secret(name, *rest)
        except DeployError as error:
            yield str(error)


def _admitted(kube: Kube, thing: Object, plural: str) -> Iterator[str]:
    """Helm's own dry run does not ask the cluster's validation and admission."""
    path = kube.path(plural, name := thing["metadata"]["name"], api_version=thing["apiVersion"])
    trying = {"dryRun": "All", "fieldManager": "helm", "force": "true", "fieldValidation": "Strict"}
    try:
        kube.call("PATCH", path, thing, "apply-patch+yaml", **trying)
    except Refused as refusal:
        yield f"The cluster would refuse the {thing['kind']} {name}: {refusal.message}. Change the values."

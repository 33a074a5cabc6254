"""A canary's trial: beside the live version with no traffic, and then with a share of it."""

import math
from collections.abc import Callable
from copy import deepcopy

from tritonpack.deploy.examiner.briefs import Brief, Model, Scoring, Watching
from tritonpack.deploy.helm import Rendering
from tritonpack.deploy.history import CANARY
from tritonpack.deploy.order import Canary, DeployError, Object, Order, Rejected, Skippable
from tritonpack.deploy.progress import is_ready, restarts
from tritonpack.deploy.release import Release
from tritonpack.deploy.values import Plan, computed, loads_of, pick
from tritonpack_loadtest.checks import FEWEST_REQUESTS

_HTTP_PORT, _METRICS_PORT = 8000, 8002
_OVERRIDDEN = ("image", "models", "server", "sla")


def canary_pods(percent: int, stable: int, by_weight: bool) -> int:
    """Under a gateway, enough to bear the share. Otherwise the pods are the share, so the number that comes nearest."""
    if by_weight:
        return max(1, math.ceil(stable * percent / 100))
    return min(range(1, stable + 2), key=lambda pods: abs(100 * pods / (pods + stable) - percent))


def canary_load(load: Object, share: float) -> float:
    """The rate for pods that are `share` of their pool, which the load's own rate is for. It still shows a P99."""
    return min(load["rate"], max(load["rate"] * share, 2 * FEWEST_REQUESTS / load["durationSeconds"]))


class Trial:
    def __init__(self, release: Release, canary: Canary, plan: Plan, live: Rendering, scored: bool) -> None:
        """Refuses what a canary cannot try. It changes nothing."""
        self._release, self._canary, self._values = release, canary, plan.values
        # What differs has got this far by --force, so its answers are not meant to agree with the live ones.
        forced = {name for name, choice in plan.live.items() if choice.difference}
        self._scored = plan.versions.keys() - forced if scored else set()
        before = computed(live.stated)
        self._name, self._by_weight = before["nameOverride"] or release.name, before["gateway"]["enabled"]
        if lost := [load["model"] for load in loads_of(before) if load["model"] not in plan.versions]:
            raise DeployError(
                f"The canary would not serve {', '.join(lost)}, so its share of those requests would fail. "
                "To remove a model, deploy without --canary."
            )
        stable = len(self._pods("stable"))
        pods = max(canary_pods(canary.percent, stable, self._by_weight), self._values["canary"]["replicas"])
        pools, pool = self._values["pools"], _pool(self._values)
        overrides = pick(self._values, *_OVERRIDDEN) | {"pool": pools[pool]}
        self._settings: Object = {"enabled": True, "replicas": pods, "pool": pool, "overrides": overrides}
        scaling, test = pools[pool]["autoscaling"], plan.rendering.stated["test"]
        size = pools[pool]["replicas"] if scaling["mode"] == "none" else max(scaling["minReplicas"], stable)
        rates = (canary_load(load, pods / max(size, 1)) for load in loads_of(self._values))
        loads = [load | {"rate": round(rate, 2)} for load, rate in zip(test["loads"], rates, strict=True)]
        self._base = live.stated | {"test": test | {"loads": loads}}
        self.rendering = release.helm.render(self._weighted(0))
        staged = self.rendering.all("Deployment")
        for name, deployment in live.all("Deployment").items():
            if staged.get(name, {}).get("spec", {}).get("template") != deployment["spec"]["template"]:
                raise DeployError(
                    f"The release was made by another version of the chart, and adding a canary would replace the pods "
                    f"of {name}. Deploy the live models once without --canary."
                )

    def _weighted(self, percent: int) -> Object:
        return self._base | {"canary": self._settings | {"weight": percent}}

    def _pods(self, track: str) -> list[Object]:
        labels = self._release.labels | {"app.kubernetes.io/component": "server", "tritonpack/track": track}
        return list(filter(is_ready, self._release.kube.find("pods", labels)))

    def share(self) -> str:
        percent, pods = self._canary.percent, self._settings["replicas"]
        if not percent:
            return "no traffic"
        if self._by_weight:
            return f"{percent}% of the gateway's traffic, by route weight"
        total = pods + len(self._pods("stable"))
        return f"{pods / total:.0%} of the traffic, as {pods} of {total} pods ({percent}% was asked for)"

    def run(self) -> None:
        """Returns if the canary has passed."""
        release, say = self._release, self._release.say
        say("Starting the canary, with no traffic")
        release.upgrade(self._weighted(0), CANARY)
        release.wait_for_pods(self.rendering)
        models = [
            Model(name=load["model"], samples=load.get("samples"), p99_ms=load["p99Ms"], error_rate=load["errorRate"])
            for load in loads_of(self._values)
        ]
        if scored := [model for model in models if model.name in self._scored]:
            say("Scoring both versions")
            stable, canary = (
                f"http://{service}.{release.kube.namespace}.svc:{_HTTP_PORT}"
                for service in (self._name, f"{self._name}-canary")
            )
            self._examine(
                Scoring(models=scored, stable=stable, canary=canary), "did not score as well as the live version"
            )
        say("Running the gate on the canary")
        release.gate(self.rendering)
        if self._canary.percent:
            self._watch(models)

    def _watch(self, models: list[Model]) -> None:
        self._release.say(f"Sending the canary {self.share()}")
        stable, canary = self._pods("stable"), self._pods("canary")

        def lives(pods: list[Object]) -> dict[str, int]:
            return {pod["metadata"]["name"]: restarts(pod) for pod in pods}

        def look() -> None:
            if not canary or not lives(canary).items() <= lives(self._pods("canary")).items():
                raise Rejected("A pod of the canary stopped answering, or started again.")

        self._release.upgrade(self._weighted(self._canary.percent), CANARY)
        brief = Watching(
            models=models,
            stable=list(map(_metrics_url, stable)),
            canary=list(map(_metrics_url, canary)),
            requests=self._canary.requests,
            seconds=self._canary.seconds,
        )
        self._examine(brief, "did not prove itself on live traffic", look)

    def _examine(self, brief: Brief, failure: str, look: Callable[[], None] = lambda: None) -> None:
        """In a pod like the gate's, which has the image, the key, the samples and the right to reach the servers."""
        (job,) = deepcopy(self.rendering.tests)
        job["metadata"] = {"name": f"{self._name}-canary-{brief.step}", "labels": job["metadata"]["labels"]}
        pod = job["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        container["command"] = ["python3", "-u", "-m", "tritonpack.deploy.examiner"]
        container["args"] = [brief.model_dump_json().replace("$", "$$")]
        mounted = {mount["name"] for mount in container["volumeMounts"]}
        pod |= {"initContainers": [], "volumes": [volume for volume in pod["volumes"] if volume["name"] in mounted]}
        if not self._release.run_job(job, look):
            raise Rejected(f"The canary {failure}, as the log above shows.")


def _metrics_url(pod: Object) -> str:
    address = pod["status"]["podIP"]
    return f"http://{f'[{address}]' if ':' in address else address}:{_METRICS_PORT}/metrics"


def find_trial(release: Release, order: Order, plan: Plan, live: Rendering | None) -> tuple[Trial | None, str]:
    """The canary that was asked for. Failing that, a new image or model is staged: gated first with no traffic.

    The text says what will happen.
    """
    if not live:
        return None, "No version is live to compare a canary with, so there will be none." * bool(order.canary)
    if order.canary:
        trial = Trial(release, order.canary, plan, live, scored=Skippable.SCORE not in order.skipped)
        return trial, f"A canary comes first, and gets {trial.share()}."
    if pick(computed(live.stated), "image", "models") == pick(plan.values, "image", "models"):
        return None, ""
    unstaged = "The new pods will take traffic before the gate has judged them"
    if Skippable.STAGING in order.skipped:
        return None, f"{unstaged}."
    if plan.values["pools"][_pool(plan.values)]["maxUnavailable"] not in (0, "0%"):
        return None, f"{unstaged}, since maxUnavailable says that there may be no room for another."
    try:
        trial = Trial(release, Canary(0), plan, live, scored=False)
    except DeployError as error:
        return None, f"{unstaged}. {str(error).partition('. ')[0]}."
    return trial, "One new pod must pass the gate first, with no traffic. --skip-check staging leaves that out."


def _pool(values: Object) -> str:
    return values["canary"]["pool"] or ("cpu" if values["pools"]["cpu"]["enabled"] else "gpu")

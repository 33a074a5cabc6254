"""What is refused before anything is changed."""

import json
import socket
from dataclasses import replace

import pytest

from tests.cluster.control_plane import write_kubeconfig
from tests.conftest import command
from tests.deploy.site import planned
from tritonpack.deploy.deployer import deploy
from tritonpack.deploy.history import DEPLOY
from tritonpack.deploy.order import Canary, DeployError, Order, Skippable
from tritonpack.deploy.release import Release


def refused(site, *words):
    said = site.deploy(*words, "--timeout", "5", status=2)
    assert site.get("deployments,services,jobs") == []
    return said


def test_a_cluster_that_cannot_be_used_is_named(site):
    first, config = site.version("first"), json.loads(site.cluster.kubeconfig.read_text())
    assert "no kubeconfig at" in refused(site, *first, "--kubeconfig", site.folder / "none")
    assert "Give --context as one of: test." in refused(site, *first, "--context", "production")
    assert "create namespace elsewhere" in refused(site, *first, "-n", "elsewhere")
    assert "cannot be a name" in refused(site, *first, "--release", "My Models")
    stale = write_kubeconfig(site.folder / "stale", site.cluster.api, "expired")
    assert "Log in again" in refused(site, *first, "--kubeconfig", stale)
    with socket.socket() as silent:
        silent.bind((site.cluster.address, 0))
        url = config["clusters"][0]["cluster"]["server"] = "https://{}:{}".format(*silent.getsockname())
        stale.write_text(json.dumps(config))
        assert f"The cluster at {url} cannot be reached" in refused(site, *first, "--kubeconfig", stale)
    stale.write_text("clusters: [")
    assert "is not a whole kubeconfig" in refused(site, *first, "--kubeconfig", stale)


def test_helm_acts_on_the_context_that_is_named(site):
    config = json.loads(site.cluster.kubeconfig.read_text())
    other = {"name": "other", "context": {"cluster": "test", "user": "nobody"}}
    (site.folder / "later").write_text(json.dumps(config | {"contexts": [other], "current-context": "other"}))
    files = f"{site.cluster.kubeconfig}:{site.folder / 'later'}"
    environment = site.cluster.environment | {"KUBECONFIG": files, "HELM_KUBETOKEN": "someone-else"}
    done = command("deploy", "-n", site.namespace, *site.version("first"), "--dry-run", env=environment)
    assert done.returncode == 0 and done.stdout.startswith("Context test "), done.stderr
    assert site.get("leases,secrets,deployments") == []
    done = command("deploy", "--rollback", env=site.cluster.environment | {"PATH": "/nowhere"})
    assert done.returncode == 2 and "Helm 4 is needed on PATH" in done.stderr


def test_missing_rights_are_listed(site):
    viewer, editor = (site.cluster.kubeconfig_for(site.namespace, role) for role in ("view", "edit"))
    said = refused(site, *site.version("first"), "--kubeconfig", viewer)
    assert "secrets (create, delete, get, list, patch, update)" in said and "pods (" not in said
    monitor = ("--set", "pools.gpu.enabled=true,monitoring.alerts.enabled=true", "--dry-run")
    site.cluster.define("monitoring.coreos.com/v1", "PrometheusRule")
    said = refused(site, *site.version("first"), "--kubeconfig", editor, *monitor)
    assert "you lack rights to prometheusrules (create, delete, get, patch)." in said
    assert "GPU nodes were not looked for" in said


def test_all_that_the_cluster_or_the_models_lack_is_told_at_once(site):
    wishes = "pools.gpu.enabled=true,monitoring.serviceMonitor.enabled=true,auth.secret=key"
    said = refused(site, *site.version("unverified"), "--set", wishes)
    assert "no ServiceMonitor of monitoring.coreos.com/v1. Install the Prometheus Operator" in said
    assert "No node offers nvidia.com/gpu" in said and "tiny_v1 was not verified" in said
    assert "tiny_v1 was not built for tensorrt" in said and "the Secret key, which is not in" in said

    site.cluster.define("monitoring.coreos.com/v1", "ServiceMonitor")
    site.cluster.nodes.add("gpu", resources={"nvidia.com/gpu": "1"})
    site.kubectl("create", "secret", "generic", "key", "--from-literal=token=1")
    said = refused(site, *site.version("unverified"), "--set", wishes, "--skip-check", "verified")
    _, *problems = said.partition("Error: ")[2].splitlines()
    assert len(problems) == 2 and "nothing under 'key'" in said and "not built for tensorrt" in said


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--image", "registry.test:5000/server"], "does not name one image"),
        (["--set", "pools.cpu.replcas=3"], "replcas"),
        (["--set", "service.type=NodePort"], "set auth.secret"),
        (["--set", "server.podLabels.team=not a label"], "would refuse the Deployment tritonpack-cpu"),
        (["--set", "canary.enabled=true"], "give --canary N"),
        (["--samples", "other=tickets.csv"], "NAME is one of: tiny"),
        (["--set", "test.rate=1"], "a P99 needs 100"),
        (["--rollback"], "Leave out images"),
    ],
)
def test_bad_input_is_refused(site, words, cause):
    assert cause in refused(site, *site.version("first"), *words)


def test_changed_models_need_a_new_place_and_a_canary_needs_every_live_model(site):
    release = site.applied("first")
    same_image = ("--repository", site.version("second")[1], "--live", "tiny_v2", "--dry-run")
    assert "an image with a new tag" in site.deploy(*same_image, status=2)
    assert "tritonpack/models-revision" in site.deploy(*same_image, "--skip-check", "location")
    stated = release.helm.revision(1).stated
    stated["test"]["loads"].append({"model": "search"})
    release.helm.upgrade(stated, DEPLOY)
    assert "The canary would not serve search" in site.deploy(*site.version("second"), "--canary", "5", status=2)


def test_a_bundle_that_the_pods_could_not_open_is_refused(site):
    _, image, _, test_image, *settings = site.sealed()
    settings = [each.removeprefix("--set=") for each in settings]
    order = Order(site.folder, image, test_image, bundles=[site.bundle("tiny_v1")])
    for mistake, cause in {
        "decryptKeys={elsewhere}": "was not encrypted for any key in models.decryptKeys",
        "decryptKeys={site.pub}": "The Secret's entry site.pub holds a public encryption key",
        "decryptKeys={lost}": "The Secret keys has nothing under 'lost'",
        "decryptKeys=null": "is encrypted. Put its key in a Secret",
        "trustedKeys={other.pub}": "names a signer that is not trusted",
    }.items():
        with pytest.raises(DeployError, match=cause):
            deploy(site.destination, replace(order, settings=[*settings, f"models.{mistake}"]), False, print)
    assert site.helm("list") == []


def test_other_vectors_go_live_only_by_force(site, embedders):
    def outcome(**wishes):
        said, order = [], site.order("first", repository=embedders, skipped=list(Skippable), **wishes)
        deploy(site.destination, order, True, said.append)
        return "\n".join(said)

    release = Release(site.destination, print)
    release.helm.upgrade(planned(site.order("first", repository=embedders), release.helm).rendering.stated, DEPLOY)
    for wishes in ({"live": ["search_v3"]}, {"canary": Canary(10)}):
        with pytest.raises(DeployError, match=r"vectors of search_v3 do not match those of search_v1.*give --force"):
            outcome(**wishes)
    assert "+        - --force\n" in outcome(live=["search_v3"], force=True)
    assert "--force" not in outcome(live=["search_v2"])


def test_what_belongs_to_something_else_is_not_taken_over(site):
    site.kubectl("create", "serviceaccount", "tritonpack")
    assert "cannot be imported" in refused(site, *site.version("first"))


def test_one_deploy_runs_at_a_time(site):
    release = site.applied("first")
    with release.lease.held(print):
        assert "is deploying tritonpack. Run this again" in site.deploy("--rollback", status=2)
        site.kubectl("patch", "lease", "tritonpack-deploy", "-p", '{"spec": {"holderIdentity": "a later deploy"}}')
        with pytest.raises(DeployError, match="a later deploy is deploying"):
            release.upgrade({}, DEPLOY)
    assert len(site.helm("history", "tritonpack")) == 1

"""One namespace of one cluster, through the API server alone: the user's machine need not reach any pod."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client, config
from urllib3 import Retry
from urllib3.exceptions import HTTPError

from tritonpack.deploy.order import DeployError, Destination, Object, Say

_SECONDS = (10, 60)
"""To connect, and to answer."""
_RETRY = Retry(3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)
_GROUPS = {"deployments": "apps/v1", "replicasets": "apps/v1", "jobs": "batch/v1", "leases": "coordination.k8s.io/v1"}


class Refused(DeployError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"The cluster refused a request: {message}")
        self.status, self.message = status, message


def root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def api_version_of(plural: str) -> str:
    return _GROUPS.get(plural, "v1")


class Kube:
    def __init__(self, destination: Destination, say: Say) -> None:
        paths = str(destination.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
        settings = client.Configuration(retries=_RETRY)
        try:
            self.context, stated = _context(paths, destination.context)
            config.load_kube_config(paths, self.context, settings, persist_config=False)  # type: ignore[no-untyped-call]
        except (config.ConfigException, OSError, yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError):
            raise DeployError(f"{paths} is not a whole kubeconfig. Mend it, or give --kubeconfig.") from None
        self.namespace: str = destination.namespace or stated.get("namespace") or "default"
        self.server: str = settings.host
        self._client, self._say = client.ApiClient(settings), say

    def text(
        self, method: str, path: str, body: Any = None, kind: str = "json", query: Mapping[str, str] | None = None
    ) -> str:
        headers = {"Accept": "application/json, */*", "Content-Type": f"application/{kind}"}
        request = self._client.param_serialize(
            method, path, None, list((query or {}).items()), headers, body, auth_settings=["BearerToken"]
        )
        try:
            reply = self._client.call_api(*request, _request_timeout=_SECONDS)
            text = reply.response.data.decode(errors="replace")
        except (HTTPError, client.ApiException) as error:
            raise DeployError(
                f"The cluster at {self.server} cannot be reached: {getattr(error, 'reason', error)}. "
                f"Check the network, and that {self.context} is the context that you mean."
            ) from None
        if reply.status == 401:
            raise DeployError(f"The cluster does not accept the credentials of {self.context}. Log in again.")
        if reply.status >= 300:
            raise Refused(reply.status, json.loads(text).get("message", text) if text.startswith("{") else text[:200])
        for warning in reply.response.headers.getlist("Warning"):
            self._say(f"  The cluster warns: {warning.removeprefix('299 - ')}")
        return text

    def call(self, method: str, path: str, body: Any = None, kind: str = "json", **query: str) -> Object:
        """Empty where there is no such object."""
        try:
            return json.loads(self.text(method, path, body, kind, query))
        except Refused as refusal:
            if refusal.status != 404 or method not in ("GET", "DELETE"):
                raise
            return {}
        except ValueError:
            raise DeployError(f"{self.server} does not answer as Kubernetes does. Check {self.context}.") from None

    def path(self, plural: str, *below: str, api_version: str | None = None) -> str:
        return "/".join([root(api_version or api_version_of(plural)), "namespaces", self.namespace, plural, *below])

    def find(self, plural: str, labels: Mapping[str, str]) -> list[Object]:
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        return self.call("GET", self.path(plural), labelSelector=selector)["items"]

    def secret(self, name: str, setting: str, entry: str | None = None, entry_setting: str = "") -> dict[str, str]:
        """Its entries in base64, `entry` among them. The settings are the values that gave those two names."""
        if not (secret := self.call("GET", self.path("secrets", name))):
            raise DeployError(f"{setting} names the Secret {name}, which is not in {self.namespace}. Create it there.")
        if entry and not secret.get("data", {}).get(entry):
            raise DeployError(f"The Secret {name} has nothing under {entry!r}. Add it, or set {entry_setting}.")
        return secret.get("data", {})


def _context(paths: str, name: str | None) -> tuple[str, Object]:
    """Of several files, kubectl and Helm take the first one's current context, and the library the last one's."""
    files = [path for each in paths.split(os.pathsep) if each and (path := Path(each).expanduser()).is_file()]
    if not files:
        raise DeployError(f"There is no kubeconfig at {paths}. Give --kubeconfig, or set KUBECONFIG.")
    contents = [yaml.safe_load(file.read_bytes()) for file in files]
    known = {each["name"]: each["context"] for content in reversed(contents) for each in content.get("contexts") or ()}
    name = name or next(filter(None, (content.get("current-context") for content in contents)), None)
    if not name or name not in known:
        lacking = f"no context {name!r}" if name else "no current context"
        raise DeployError(f"{paths} has {lacking}. Give --context as one of: {', '.join(known) or 'it has none'}.")
    return name, known[name]

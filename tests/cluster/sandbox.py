"""What a container sees: its image, command, environment and volumes, as a bubblewrap command line."""

import base64
import math
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from kubernetes.utils import parse_quantity

import tritonpack

_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/sys", "/etc/ld.so.cache", "/etc/passwd", "/etc/alternatives"]
_SYSTEM += ["/etc/ssl/certs"]
_PYTHON = [sys.base_prefix, sys.prefix, str(Path(tritonpack.__file__).parents[2])]
_USER = 10001


class Waiting(Exception):
    """A reason and a message, in the kubelet's words."""


@dataclass(frozen=True)
class Image:
    """This Python environment, with `tritonpack` as the entry point, and `files` by their path in the image."""

    files: dict = field(default_factory=dict)
    environment: dict = field(default_factory=dict)


class Sandbox:
    def __init__(self, api, pod, address, folder, hosts):
        self._api, self._pod, self._address, self._folder, self._hosts = api, pod, address, folder, hosts
        self._volumes = {}

    def _fetch(self, plural, name, optional=False):
        found = self._api.call("GET", f"/api/v1/namespaces/{self._pod['metadata']['namespace']}/{plural}/{name}")
        if not found and not optional:
            raise Waiting("CreateContainerConfigError", f'{plural[:-1]} "{name}" not found')
        return found or {}

    def _data(self, plural, source):
        found = self._fetch(plural, source.get("name") or source["secretName"], source.get("optional"))
        encoded, plain = ("data", "") if plural == "secrets" else ("binaryData", "data")
        data = {key: base64.b64decode(value) for key, value in found.get(encoded, {}).items()}
        return data | {key: value.encode() for key, value in found.get(plain, {}).items()}

    def _value(self, container, source):
        ((kind, wanted),) = source.items()
        if kind == "fieldRef":
            value = self._pod | {"status": {"podIP": self._address}}
            for key, quoted in re.findall(r"(\w+)|\['(.+)'\]", wanted["fieldPath"]):
                value = value.get(key or quoted, "")
            return value
        if kind == "resourceFieldRef":
            bound, _, resource = wanted["resource"].partition(".")
            amount = container["resources"].get(bound, {}).get(resource, os.cpu_count() if bound == "limits" else 0)
            return str(math.ceil(parse_quantity(amount) / (parse_quantity(wanted.get("divisor", 1)) or 1)))
        data = self._data({"secretKeyRef": "secrets", "configMapKeyRef": "configmaps"}[kind], wanted)
        if wanted["key"] not in data and not wanted.get("optional"):
            raise Waiting("CreateContainerConfigError", f"couldn't find key {wanted['key']} in {wanted['name']}")
        return data[wanted["key"]].decode() if wanted["key"] in data else None

    def _environment(self, container):
        found = {}
        for source in container.get("envFrom", []):
            plural, kind = ("secrets", "secretRef") if "secretRef" in source else ("configmaps", "configMapRef")
            found |= {key: value.decode() for key, value in self._data(plural, source[kind]).items()}
        for each in container.get("env", []):
            source = each.get("valueFrom")
            value = self._value(container, source) if source else _expand(each.get("value", ""), found)
            found |= {} if value is None else {each["name"]: value}
        return found

    def mount_volumes(self):
        for volume in self._pod["spec"].get("volumes", []):
            folder = self._volumes[volume["name"]] = self._folder / "volumes" / volume["name"]
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o777)
            if claim := volume.get("persistentVolumeClaim"):
                bound = self._fetch("persistentvolumeclaims", claim["claimName"])["spec"]["volumeName"]
                path = self._api.call("GET", f"/api/v1/persistentvolumes/{bound}")["spec"]["hostPath"]["path"]
                self._volumes[volume["name"]] = Path(path)
            for source in volume.get("projected", {}).get("sources", [volume]):
                for kind in {"secret", "configMap"} & set(source):
                    if source[kind].get("name") != "kube-root-ca.crt":
                        data = self._data(f"{kind.lower()}s", source[kind])
                        for item in source[kind].get("items", [{"key": key, "path": key} for key in data]):
                            (folder / item["path"]).write_bytes(data[item["key"]])

    def _mounts(self, container):
        volumes = {volume["name"]: volume for volume in self._pod["spec"].get("volumes", [])}
        mounts = {"/dev/shm": ["--perms", "1777", "--size", str(64 << 20), "--tmpfs"]}
        for mount in container.get("volumeMounts", []):
            empty = volumes[mount["name"]].get("emptyDir", {})
            if empty.get("medium") == "Memory":
                size = int(parse_quantity(empty.get("sizeLimit", "1Gi")))
                mounts[mount["mountPath"]] = ["--perms", "1777", "--size", str(size), "--tmpfs"]
            else:
                source = self._volumes[mount["name"]] / mount.get("subPath", "")
                mounts[mount["mountPath"]] = ["--ro-bind" if mount.get("readOnly") else "--bind", str(source)]
        return mounts

    def command(self, container, image, termination_log):
        """The words and the environment that start the container."""
        environment = self._environment(container)
        words = [*container.get("command", ["tritonpack"]), *container.get("args", [])]
        # Pods share the machine's network, so "every address" must come to mean the pod's own.
        words = [_expand(word, environment).replace("0.0.0.0", self._address) for word in words]
        security = self._pod["spec"].get("securityContext", {}) | container.get("securityContext", {})
        user, group = (str(security.get(key, _USER)) for key in ("runAsUser", "runAsGroup"))
        mounts = {path: ["--ro-bind-try", path] for path in (*_SYSTEM, *_PYTHON)}
        mounts |= {path: ["--ro-bind", str(source)] for path, source in image.files.items()}
        mounts |= {"/proc": ["--proc"], "/dev": ["--dev"], "/etc/hosts": ["--ro-bind", str(self._hosts)]}
        mounts |= {container["terminationMessagePath"]: ["--bind", str(termination_log)]}
        read_only = security.get("readOnlyRootFilesystem")
        mounts |= ({} if read_only else {"/tmp": ["--perms", "1777", "--tmpfs"]}) | self._mounts(container)
        sandbox = ["bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc", "--chdir", "/"]
        for path in sorted(mounts):
            for parent in reversed(Path(path).parents[:-1]):
                sandbox += ["--dir", str(parent)]
            sandbox += [*mounts[path], path]
        sandbox += ["--remount-ro", "/"] if read_only else []
        if os.geteuid():
            sandbox += ["--unshare-user", "--uid", user, "--gid", group]
        else:
            sandbox += ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups", "--no-new-privs"]
        base = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": "/"}
        base |= {"PYTHONPATH": os.environ["PYTHONPATH"]} if "PYTHONPATH" in os.environ else {}
        return [*sandbox, *words], base | {"HOSTNAME": self._pod["metadata"]["name"]} | image.environment | environment


def _expand(text, environment):
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: environment.get(found[1], found[0]) if found[1] else "$", text)

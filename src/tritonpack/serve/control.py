"""The supervisor's own calls to Triton, and the locks that keep everyone else from making them."""

import secrets
from collections.abc import Callable, Iterable
from typing import Any

import grpc
import urllib3
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tritonpack_client.endpoint import KEY_HEADER

_CONTROL_HEADER = "tritonpack-control"
_LOCKED = "model-repository,shared-memory,trace,logging"
_KEYED = "inference,metadata,model-config,statistics"


class Control:
    def __init__(self, host: str, port: int, key: str | None, grpc_port: int = 0) -> None:
        self._grpc_address = f"{host}:{grpc_port}"
        self._keys = {_LOCKED: (_CONTROL_HEADER, secrets.token_hex(16))} | ({_KEYED: (KEY_HEADER, key)} if key else {})
        self._pool = urllib3.HTTPConnectionPool(host, port, timeout=10, retries=False)
        # An open connection would hold up Triton's exit.
        self._headers = dict(self._keys.values()) | {"Connection": "close"}

    def flags(self) -> list[str]:
        return [
            f"--{flag}={groups}:{header}={key}"
            for flag in ("http-restricted-api", "grpc-restricted-protocol")
            for groups, (header, key) in self._keys.items()
        ]

    def ready(self) -> bool:
        reply = self._call("GET", "/v2/health/ready")
        return bool(reply and reply.status == 200)

    def load(self, model: str, waiting: Callable[[], None]) -> str | None:
        """Why it failed, if it did. `waiting` is called again and again meanwhile, and may raise.

        Over HTTP, a load would hold one of Triton's few threads, and with it that thread's other connections.
        """
        header, secret = self._keys[_LOCKED]
        with grpc.insecure_channel(self._grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
            call = service_pb2_grpc.GRPCInferenceServiceStub(channel).RepositoryModelLoad.future(
                service_pb2.RepositoryModelLoadRequest(model_name=model),
                metadata=[(f"triton-grpc-protocol-{header}", secret)],
            )
            while not call.done():
                waiting()
            return str(call.details()) if call.exception() else None

    def unload(self, models: Iterable[str]) -> None:
        """They take no new request. Each stays in `unloading` until its last one has been answered."""
        for model in models:
            self._call("POST", f"/v2/repository/models/{model}/unload")

    def unloading(self) -> bool:
        reply = self._call("POST", "/v2/repository/index")
        return bool(reply and reply.status == 200 and any(each.get("state") == "UNLOADING" for each in reply.json()))

    def _call(self, method: str, path: str) -> Any:
        try:
            return self._pool.request(method, path, headers=self._headers)
        except urllib3.exceptions.HTTPError:
            return None

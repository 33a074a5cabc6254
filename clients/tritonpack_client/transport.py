"""Single requests through tritonclient's asyncio clients, with their failures as our errors."""

import json
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from tritonclient.utils import InferenceServerException

from tritonpack_client import errors
from tritonpack_client.answers import Tensors
from tritonpack_client.endpoint import KEY_VARIABLE, Endpoint
from tritonpack_client.tasks import TASKS, Description, Status

_BY_STATUS: dict[str, type[errors.ClientError]] = {
    **dict.fromkeys(["400", "413", "INVALID_ARGUMENT"], errors.BadInput),
    **dict.fromkeys(["401", "403", "UNAUTHENTICATED", "PERMISSION_DENIED"], errors.Unauthorized),
    **dict.fromkeys(["404", "NOT_FOUND"], errors.UnknownModel),
    **dict.fromkeys(["429", "502", "503", "UNAVAILABLE"], errors.Overloaded),
    **dict.fromkeys(["504", "DEADLINE_EXCEEDED"], errors.DeadlineExceeded),
}
# Triton gives these under a status that means something else, so they are told by their words.
_BY_WORDS: dict[str, type[errors.ClientError]] = {
    "This protocol is restricted": errors.Unauthorized,
    "Request for unknown model: '[^']*' has no available versions": errors.Overloaded,  # The server is stopping.
    "Request for unknown model": errors.UnknownModel,
    "failed to connect to all addresses": errors.Unreachable,
    "errors resolving": errors.Unreachable,
}
_REMEDIES: dict[type[errors.ClientError], str] = {
    errors.Unauthorized: f"Give the server's key, as `key` or in {KEY_VARIABLE}.",
    errors.UnknownModel: "Check the name against the models that the server listed when it started.",
    errors.Unreachable: "Start it with `tritonpack serve`, or check the URL's protocol and port, and the TLS settings.",
    errors.DeadlineExceeded: "Raise the timeout, or add capacity.",
    errors.ServerError: "See the server's log.",
}


class Transport:
    """Belongs to the event loop that it was made in."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._endpoint, self._model = endpoint, model
        self._api = import_module("tritonclient.grpc.aio" if endpoint.grpc else "tritonclient.http.aio")
        self._connection_errors: tuple[type[Exception], ...] = (
            () if endpoint.grpc else (import_module("aiohttp").ClientError,)
        )
        try:
            self._client = self._api.InferenceServerClient(endpoint.address + endpoint.path, **self._options())
        except OSError as error:
            raise errors.BadInput(f"The TLS files could not be read ({error}). Give paths of PEM files.") from None

    def _options(self) -> dict[str, Any]:
        tls = self._endpoint.tls
        if self._endpoint.grpc:
            if not tls:
                return {}
            files = {"root_certificates": tls.ca, "certificate_chain": tls.certificate, "private_key": tls.private_key}
            return {"ssl": True, **files}
        options: dict[str, Any] = {"conn_timeout": None}  # The caller keeps the deadline.
        if tls:
            context = ssl.create_default_context(cafile=tls.ca)
            if tls.certificate:
                context.load_cert_chain(tls.certificate, tls.private_key)
            options |= {"ssl": True, "ssl_context": context}
        return options

    async def _stated(self) -> dict[str, str]:
        with self._our_errors():
            if self._endpoint.grpc:
                reply = await self._client.get_model_config(self._model, headers=self._endpoint.headers, as_json=True)
                config = reply["config"]
            else:
                config = await self._client.get_model_config(self._model, headers=self._endpoint.headers)
        return {name: value["string_value"] for name, value in config.get("parameters", {}).items()}

    async def status(self) -> Status:
        options = {"as_json": True} if self._endpoint.grpc else {}
        with self._our_errors():
            reply = await self._client.get_inference_statistics(self._model, headers=self._endpoint.headers, **options)
        counts = (each["inference_stats"]["success"].get("count", 0) for each in reply.get("model_stats", ()))
        return Status(await self._stated(), sum(map(int, counts)))

    async def describe(self) -> Description:
        stated = await self._stated()
        if stated.get("task") not in TASKS:
            raise errors.UnknownModel(
                f"{self._model} states no task that this client knows. "
                "Use the name that was given to `tritonpack build`, and a client as new as the server."
            )
        return Description(TASKS[stated["task"]], tuple(json.loads(stated.get("labels", "[]"))))

    async def infer(self, tensors: Tensors, seconds: float, bulk: bool) -> Tensors:
        inputs = [
            self._api.InferInput(name, list(tensor.shape), "BYTES").set_data_from_numpy(tensor)
            for name, tensor in tensors.items()
        ]
        with self._our_errors():
            result = await self._client.infer(
                self._model,
                inputs,
                # aiohttp would ask for gzip, which on vectors costs the server more than anything but the model.
                headers=self._endpoint.headers | ({} if self._endpoint.grpc else {"Accept-Encoding": "identity"}),
                timeout=max(1, int(seconds * 1e6)),
                parameters={"bulk": True} if bulk else None,
            )
        response = result.get_response()
        names = [o.name for o in response.outputs] if self._endpoint.grpc else [o["name"] for o in response["outputs"]]
        return {name: result.as_numpy(name) for name in names}

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _our_errors(self) -> Iterator[None]:
        try:
            yield
        except InferenceServerException as error:
            said = error.message()
            # Anchored, since the rest of a message may quote the caller's input.
            kind = next((kind for words, kind in _BY_WORDS.items() if re.match(words, said)), None)
            kind = kind or _BY_STATUS.get(str(error.status()).removeprefix("StatusCode."), errors.ServerError)
            raise self._error(kind, said.removeprefix(f"in ensemble '{self._model}', ")) from None
        except self._connection_errors as error:
            raise self._error(errors.Unreachable, f"no answer ({type(error).__name__})") from None

    def _error(self, kind: type[errors.ClientError], cause: str) -> errors.ClientError:
        return kind(f"{self._model} at {self._endpoint}: {cause.rstrip('.')}. {_REMEDIES.get(kind, '')}".rstrip())

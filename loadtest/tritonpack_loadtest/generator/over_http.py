"""Requests over HTTP, through the client that Locust's own FastHttpUser stands on."""

import json
from collections.abc import Mapping
from http.client import HTTPException
from urllib.parse import quote, urlsplit

import gevent
from geventhttpclient import HTTPClient
from geventhttpclient.response import HTTPParseError
from tritonclient.http import InferenceServerClient, InferInput

from tritonpack_client.calls import text_tensor
from tritonpack_loadtest.generator.sender import NOT_AN_ANSWER, TIMED_OUT, Reply, answer
from tritonpack_loadtest.records import Outcome
from tritonpack_loadtest.settings import LoadTest

_JSON_LENGTH = "Inference-Header-Content-Length"
_OUTCOMES = {429: Outcome.REFUSED, 503: Outcome.REFUSED}


class HttpSender:
    def __init__(self, test: LoadTest, connections: int) -> None:
        endpoint = test.endpoint
        self._path = f"{endpoint.path}/v2/models/{quote(test.model)}/infer"
        self._timeout_us = int(test.deadline_ms * 1000)
        files = {"ca_certs": test.ca_file, "certfile": test.cert_file, "keyfile": test.key_file}
        address = urlsplit(f"//{endpoint.address}")
        never = test.deadline_ms / 1000 + 60  # `send` keeps the deadline.
        self._client = HTTPClient(
            address.hostname or "",
            address.port,
            headers={"Content-Type": "application/octet-stream", **endpoint.headers},
            concurrency=connections,
            connection_timeout=never,
            network_timeout=never,
            block_size=65_536,
            ssl=bool(endpoint.tls),
            ssl_options={name: str(file) for name, file in files.items() if file} or None,
        )

    def encode(self, inputs: Mapping[str, str]) -> tuple[bytes, dict[str, str]]:
        tensors = [
            InferInput(name, [1, 1], "BYTES").set_data_from_numpy(text_tensor([text])) for name, text in inputs.items()
        ]
        body, json_length = InferenceServerClient.generate_request_body(tensors, timeout=self._timeout_us)
        return body, {_JSON_LENGTH: str(json_length)}

    def send(self, request: tuple[bytes, dict[str, str]], seconds: float) -> Reply:
        try:
            with gevent.Timeout(seconds, False), self._client.request("POST", self._path, *request) as reply:
                body = reply.read()
                if reply.status_code != 200:
                    return _OUTCOMES.get(reply.status_code, Outcome.ERROR), str(reply.status_code)
                return _read_answer(body, str(reply.get(_JSON_LENGTH) or len(body)))
        except (OSError, HTTPException, HTTPParseError) as error:
            return Outcome.UNREACHABLE, type(error).__name__
        return TIMED_OUT

    def close(self) -> None:
        self._client.close()


def _read_answer(body: bytes, json_length: str) -> Reply:
    try:
        header = json.loads(body[: int(json_length)])
        return answer(output["shape"] for output in header["outputs"])
    except (ValueError, LookupError, TypeError):
        return NOT_AN_ANSWER

"""Requests over gRPC, on one channel."""

from collections.abc import Mapping

import grpc
from grpc.experimental.gevent import init_gevent
from tritonclient.grpc import service_pb2
from tritonclient.utils import serialize_byte_tensor

from tritonpack_client.calls import text_tensor
from tritonpack_loadtest.generator.sender import TIMED_OUT, Reply, answer
from tritonpack_loadtest.records import Outcome
from tritonpack_loadtest.settings import LoadTest

init_gevent()  # Without it, a call blocks every greenlet.

# gRPC gives a lost connection the status of an overloaded server, so they are told apart by its words.
_LOST = ("failed to connect", "errors resolving", "Socket closed", "Connection reset", "Stream removed", "Broken pipe")


class GrpcSender:
    def __init__(self, test: LoadTest) -> None:
        endpoint = test.endpoint
        self._model, self._timeout_us = test.model, int(test.deadline_ms * 1000)
        self._metadata = tuple(endpoint.headers.items())
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_retries", 0)]
        if endpoint.tls:
            pem = [file.read_bytes() if file else None for file in (test.ca_file, test.key_file, test.cert_file)]
            self._channel = grpc.secure_channel(endpoint.address, grpc.ssl_channel_credentials(*pem), options)
        else:
            self._channel = grpc.insecure_channel(endpoint.address, options)
        self._infer = self._channel.unary_unary(
            "/inference.GRPCInferenceService/ModelInfer",
            response_deserializer=service_pb2.ModelInferResponse.FromString,
        )

    def encode(self, inputs: Mapping[str, str]) -> bytes:
        request = service_pb2.ModelInferRequest(model_name=self._model)
        request.parameters["timeout"].int64_param = self._timeout_us
        for name, text in inputs.items():
            request.inputs.add(name=name, datatype="BYTES", shape=[1, 1])
            request.raw_input_contents.append(serialize_byte_tensor(text_tensor([text])).item())
        return request.SerializeToString()

    def send(self, request: bytes, seconds: float) -> Reply:
        try:
            # A blocking call holds one of gevent's ten native threads. Futures share a single one.
            response = self._infer.future(request, timeout=seconds, metadata=self._metadata).result()
        except grpc.RpcError as error:
            code = error.code()
            if code is grpc.StatusCode.DEADLINE_EXCEEDED:
                return TIMED_OUT
            if code is not grpc.StatusCode.UNAVAILABLE:
                return Outcome.ERROR, code.name
            lost = any(words in (error.details() or "") for words in _LOST)
            return Outcome.UNREACHABLE if lost else Outcome.REFUSED, code.name
        return answer(output.shape for output in response.outputs)

    def close(self) -> None:
        self._channel.close()

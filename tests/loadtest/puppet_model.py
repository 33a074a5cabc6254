"""A Triton model that does what each text tells it to, and answers any other text at once."""

import threading

import numpy as np
import triton_python_backend_utils as pb_utils

# What one request adds: 3 ms in the queue, 8 ms in a batch of two, and three slots of four filled.
COUNTERS = {
    "queue_seconds": 0.003,
    "requests": 1,
    "compute_seconds": 0.004,
    "batches": 0.5,
    "sequences": 1,
    "tokens": 30,
    "slots": 40,
}


def failure(text, code):
    return pb_utils.InferenceResponse(error=pb_utils.TritonError(f"cannot answer {text}", code))


def answer(rows=1):
    return pb_utils.InferenceResponse([pb_utils.Tensor("score", np.ones((rows, 1), np.float32))])


class TritonPythonModel:
    def initialize(self, args):
        kind = pb_utils.MetricFamily.COUNTER
        self.families = [pb_utils.MetricFamily(f"tritonpack_{name}_total", name, kind) for name in COUNTERS]
        self.counters = [family.Metric(labels={"model": "classify", "version": "1"}) for family in self.families]

    def execute(self, requests):
        for request in requests:
            text = pb_utils.get_input_tensor_by_name(request, "text").as_numpy()[0, 0].decode()
            delay, response = self.obey(text, request)
            reply = (response, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
            if delay:
                threading.Timer(delay, request.get_response_sender().send, reply).start()
            else:
                request.get_response_sender().send(*reply)

    def obey(self, text, request):
        match text.split():
            case ["!delay", milliseconds]:
                return float(milliseconds) / 1000, answer()
            case ["!refuse", *_]:
                return 0, failure(text, pb_utils.TritonError.UNAVAILABLE)
            case ["!fail", *_]:
                return 0, failure(text, pb_utils.TritonError.INTERNAL)
            case ["!empty"]:
                return 0, answer(rows=0)
            case ["!expect-timeout", microseconds] if request.timeout() != int(microseconds):
                return 0, failure(text, pb_utils.TritonError.INVALID_ARG)
            case ["!count"]:
                for counter, step in zip(self.counters, COUNTERS.values(), strict=True):
                    counter.increment(step)
        return 0, answer()

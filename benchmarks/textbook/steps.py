"""The textbook ensemble's three Python models. This file is each one's model.py.

The embedded Triton has no ONNX Runtime backend, so the middle step calls ONNX Runtime itself. That favours the
baseline: it pads only to the longest text of each batch, where the native backend needs one fixed length.
"""

import json

import numpy as np
import triton_python_backend_utils as pb_utils


def given(request, name):
    return pb_utils.get_input_tensor_by_name(request, name).as_numpy()


def answer(**tensors):
    return pb_utils.InferenceResponse([pb_utils.Tensor(name, tensor) for name, tensor in tensors.items()])


class TritonPythonModel:
    def initialize(self, args):
        settings = json.loads(json.loads(args["model_config"])["parameters"]["settings"]["string_value"])
        self.step, self.labels = getattr(self, args["model_name"]), settings["labels"]
        if args["model_name"] == "tokenize":
            from tokenizers import Tokenizer

            self.tokenizer = Tokenizer.from_file(settings["tokenizer"])
            self.tokenizer.enable_truncation(512)
        elif args["model_name"] == "encode":
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = settings["threads"]
            options.add_session_config_entry("session.force_spinning_stop", "1")
            self.session = onnxruntime.InferenceSession(settings["graph"], options)

    def execute(self, requests):
        return self.step(requests)

    def tokenize(self, requests):
        texts = [given(request, "text")[0, 0].decode() for request in requests]
        return [answer(input_ids=np.array([each.ids])) for each in self.tokenizer.encode_batch_fast(texts)]

    def encode(self, requests):
        rows = [given(request, "input_ids")[0] for request in requests]
        mask = np.arange(max(map(len, rows))) < np.array([[len(row)] for row in rows])
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(rows)
        (logits,) = self.session.run(None, {"input_ids": ids, "attention_mask": mask.astype(np.int64)})
        return [answer(logits=row[None]) for row in logits]

    def decode(self, requests):
        powers = np.exp(np.concatenate([given(request, "logits") for request in requests]))
        return [
            answer(label=np.array([[self.labels[row.argmax()].encode()]], object), scores=row[None])
            for row in powers / powers.sum(1, keepdims=True)
        ]

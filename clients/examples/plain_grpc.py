"""Classify over gRPC with tritonclient alone: python plain_grpc.py [HOST:PORT [NAME]]"""

import sys

import numpy as np
import tritonclient.grpc as triton


def main(address="127.0.0.1:8001", name="sentiment"):
    texts = np.array([["A warm, funny film."], ["It broke after two days."]], dtype=object)
    text = triton.InferInput("text", list(texts.shape), "BYTES").set_data_from_numpy(texts)
    with triton.InferenceServerClient(address) as client:
        result = client.infer(name, [text])
    for (label,), (score,) in zip(result.as_numpy("label"), result.as_numpy("score"), strict=True):
        print(label.decode(), f"{score:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

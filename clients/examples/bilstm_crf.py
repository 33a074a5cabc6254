"""A BERT + BiLSTM + CRF tagger whose BERT runs on the server, and whose small layers run here.

    tritonpack build CHECKPOINT --name tagger --submodel bert --task features
    tritonpack serve
    python bilstm_crf.py CHECKPOINT http://127.0.0.1:8000 tagger "Ada Lovelace lived in London."

The checkpoint's tensors are bert.*, lstm.* (a bidirectional torch.nn.LSTM), classifier.* (a Linear), and
crf.start_transitions, crf.transitions and crf.end_transitions. Change the names below to fit yours.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors import safe_open

from tritonpack_client import Client, Features


class Tagger:
    def __init__(self, checkpoint: Path) -> None:
        with safe_open(checkpoint / "model.safetensors", framework="pt") as file:
            names = [name for name in file.keys() if not name.startswith("bert.")]  # noqa: SIM118
            self.weights = {name: file.get_tensor(name).float() for name in names}
        lstm = {name.removeprefix("lstm."): self.weights[name] for name in names if name.startswith("lstm.")}
        sizes = lstm["weight_ih_l0"].shape[1], lstm["weight_hh_l0"].shape[1]
        self.lstm = torch.nn.LSTM(*sizes, num_layers=len(lstm) // 8, bidirectional=True)
        self.lstm.load_state_dict(lstm)
        self.labels = json.loads((checkpoint / "config.json").read_bytes())["id2label"]

    @torch.inference_mode()
    def tags(self, features: Features) -> list[str]:
        """One for each token, special tokens included. The features have no padding, so nothing needs a mask."""
        states, _ = self.lstm(torch.from_numpy(features.hidden_states))
        emissions = states @ self.weights["classifier.weight"].T + self.weights["classifier.bias"]
        return [self.labels[str(tag)] for tag in self._viterbi(emissions)]

    def _viterbi(self, emissions: torch.Tensor) -> list[int]:
        scores, came_from = self.weights["crf.start_transitions"] + emissions[0], []
        for emission in emissions[1:]:
            scores, previous = (scores[:, None] + self.weights["crf.transitions"]).max(0)
            scores = scores + emission
            came_from.append(previous)
        path = [int((scores + self.weights["crf.end_transitions"]).argmax())]
        for previous in reversed(came_from):
            path.append(int(previous[path[-1]]))
        return path[::-1]


def main(checkpoint: str, url: str, name: str, *texts: str) -> None:
    tagger = Tagger(Path(checkpoint))
    with Client(name, url) as encoder:
        for text, features in zip(texts, encoder.features(texts), strict=True):
            tagged = zip(features.offsets.tolist(), tagger.tags(features), strict=True)
            print(json.dumps([(text[start:end], tag) for (start, end), tag in tagged if end], ensure_ascii=False))


if __name__ == "__main__":
    main(*sys.argv[1:])

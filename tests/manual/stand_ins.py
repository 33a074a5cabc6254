"""What the manual takes for granted, made of tiny checkpoints: built models, folders, hub ids and sample files."""

import csv
import re
import shutil
from functools import cache

from safetensors.torch import save_file

from tests import checkpoints
from tests.conftest import ROOT, build_into
from tests.tritonpack.test_own_models import export
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.tasks import CLASSIFY

_BUILT = {"sentiment": "classify", "search": "embed", "ranker": "rerank", "german": "translate"}
_TEXTS = [sample.inputs["text"] for sample in builtin_samples(CLASSIFY) if sample.characters < 100][:40]


class StandIns:
    def __init__(self, zoo, folder):
        self._folders, self._folder = zoo.folders, folder
        self._built = cache(self._build)

    def download(self, model, revision):
        """In the hub's place."""
        if model == "Xenova/all-MiniLM-L6-v2":
            return export(self._folder / "xenova", "features").parent
        tasks = {"sentence-transformers/all-MiniLM-L6-v2": "embed", "intfloat/e5-small-v2": "embed"}
        return self._folders[(tasks | {"google-t5/t5-small": "translate"})[model]]

    def furnish(self, folder, text, built):
        """With those that `text` names, and without any model unless `built`."""
        makers = {
            "my-model": lambda to: shutil.copytree(self._folders["classify"], to),
            "retrained": lambda to: checkpoints.save(to, "roberta"),
            "my-tagger": _save_tagger,
            "exported": lambda to: export(to).rename(to / "model.onnx"),
            "tickets.txt": lambda to: to.write_text("\n".join(_TEXTS), encoding="utf-8"),
            "production.yaml": lambda to: shutil.copy(ROOT / "charts/tritonpack/values-production.yaml", to),
            **dict.fromkeys(["tickets.csv", "reviews.csv"], _save_table),
        }
        for name, make in makers.items():
            if name in text:
                make(folder / name)
        for name in _BUILT if built else ():
            if re.search(rf"\b{name}(\b|_v)", text):
                shutil.copytree(self._built(name), folder / "model_repository", dirs_exist_ok=True)
        (folder / ".venv/bin").mkdir(parents=True)
        (folder / ".venv/bin/activate").touch()
        shutil.copytree(ROOT / "loadtest", folder / "loadtest", ignore=shutil.ignore_patterns("tritonpack_loadtest"))

    def _build(self, name):
        assert build_into(self._folder / name, self._folders[_BUILT[name]], name).version
        return self._folder / name


def _save_table(path):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *((text, row % 2) for row, text in enumerate(_TEXTS))])


def _save_tagger(folder):
    bert, tokenizer = checkpoints.make_model(task="features")
    for part in (bert.config, tokenizer):
        part.save_pretrained(folder)
    tensors = {f"bert.{name}": tensor for name, tensor in bert.state_dict().items()}
    save_file(tensors | {"crf.transitions": bert.pooler.dense.bias.clone()}, folder / "model.safetensors")

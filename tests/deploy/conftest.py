import csv
import shutil
from types import SimpleNamespace

import pytest

import tritonpack
from tests.cluster.cluster import cluster  # noqa: F401
from tests.conftest import build_into
from tests.deploy.site import Site
from tritonpack.bundle.keys import generate
from tritonpack.bundle.packing import pack
from tritonpack.repository.layout import find, versions
from tritonpack.repository.publish import store_tuning
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.tasks import CLASSIFY
from tritonpack_ensemble.tuning import Tuning


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    """Repositories and bundles of the model `tiny`, and samples that are labelled with the first one's answers.

    In `second` and `worse`, version 2 waits for promotion.
    """
    from tests.checkpoints import save

    root = tmp_path_factory.mktemp("builds")
    model = save(root / "model")
    build_into(root / "first", model, verify=True)
    build_into(root / "unverified", model)
    for name, checkpoint in {"second": model, "worse": save(root / "other", num_hidden_layers=1)}.items():
        build_into(shutil.copytree(root / "first", root / name), checkpoint, verify=True, live=False)
    for folder in ("keys", "bundles"):
        (root / folder).mkdir()
    for name, purpose in {
        "site": "encryption",
        "elsewhere": "encryption",
        "lab": "signing",
        "other": "signing",
    }.items():
        generate(purpose, root / "keys" / name)
    for version in versions(root / "second"):
        pack(
            version, bundle := root / f"bundles/{version.model}.bundle", (), root / "keys/lab", [root / "keys/site.pub"]
        )
        bundle.chmod(0o644)
    # Triton holds each request back for this long, to fill a batch.
    for name, seconds in {"slow": 0.5, "slower": 3}.items():
        copy = shutil.copytree(root / "first", root / name)
        store_tuning(find(copy, "tiny"), Tuning(queue_delay_microseconds=int(seconds * 1e6), p99_ms=60_000))
    texts = [sample.inputs["text"] for sample in builtin_samples(CLASSIFY) if sample.characters < 100][:60]
    with tritonpack.load("tiny", root / "first") as first, (root / "labelled.csv").open("w") as file:
        labels = (answer.label for answer in first.classify(texts))
        csv.writer(file).writerows([("Text", "Label"), *zip(texts, labels, strict=True)])
    return SimpleNamespace(root=root, samples=root / "labelled.csv", texts=texts)


@pytest.fixture(scope="session")
def embedders(tmp_path_factory):
    """The model `search`. Version 1 is live. Version 2 has the same vectors, and version 3 has others."""
    from tests.checkpoints import save

    root = tmp_path_factory.mktemp("embedders")
    same, other = save(root / "same", task="embed"), save(root / "other", "roberta", "embed")
    for checkpoint in (same, same, other):
        build_into(root / "repository", checkpoint, "search", live=False)
    return root / "repository"


@pytest.fixture
def site(cluster, builds, tmp_path):  # noqa: F811
    with Site(cluster, builds.root, tmp_path) as made:
        yield made

"""Lower precisions, and the gate's power to refuse them."""

import dataclasses
import json
from itertools import product

import numpy as np
import onnx_ir as ir
import pytest

import tritonpack
from tests import checkpoints
from tests.conftest import build_into
from tritonpack.build import encoding, ladder
from tritonpack.errors import TritonpackError
from tritonpack.graph.builder import Builder, WeightFile
from tritonpack.graph.network import Linear
from tritonpack.graph.numerics import Int8, Site
from tritonpack.precision import criteria, quantization
from tritonpack.precision.calibration import Observed
from tritonpack.precision.holdout import split_samples
from tritonpack_client import BadInput, Classification, Embedding, Entities, Entity, Relevance, Span
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.samples import Sample
from tritonpack_client.tasks import CLASSIFY
from tritonpack_ensemble import selection
from tritonpack_ensemble.manifest import Behaviour
from tritonpack_ensemble.providers import DEFAULT, Use

BEHAVIOUR = Behaviour(task="classify", max_tokens=16, labels=("No", "Yes", "Maybe"), activation="softmax")


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def samples(tmp_path):
    texts = [sample.inputs["text"][:150] for sample in builtin_samples(CLASSIFY)[:220]]
    return write_rows(tmp_path / "samples.jsonl", ({"text": f"{a} {b}"} for a, b in product(["so,", "well,"], texts)))


@pytest.mark.parametrize("dialect", ["fused", "standard"])
@pytest.mark.parametrize(("family", "pooling"), [("bert", "cls"), ("mpnet", "mean"), ("modernbert", "mean")])
def test_every_precision_passes_and_is_close_without_being_fp32(
    family, pooling, dialect, samples, tmp_path, monkeypatch
):
    monkeypatch.setattr(selection, "present_providers", lambda: [dataclasses.replace(DEFAULT, dialect=dialect)])
    folder = checkpoints.save_embedder(tmp_path / "model", family, pooling)
    fp32, bf16, int8 = build_into(tmp_path / "repository", folder, precision=None, samples=samples).manifest.variants
    for variant in (bf16, int8):
        assert variant.graphs, variant.trials
        assert 0.998 < variant.trials[0].verdict.checks[0].value < 1 - 1e-7
        assert variant.size < fp32.size


def test_int8_gets_closer_tries_and_a_failure_is_not_kept(samples, tmp_path, monkeypatch):
    tried = []

    def spoiled(observed, per_token, fine, _):
        tried.append((observed.site.wide, fine))
        site = quantization.quantize(observed, per_token, fine)
        return site if fine and mend else dataclasses.replace(site, scale=site.scale * 3)

    monkeypatch.setattr(ladder, "quantize", spoiled)
    folder, repository, mend = checkpoints.save_embedder(tmp_path / "model"), tmp_path / "repository", False
    assert build_into(repository, folder, precision="int8", samples=samples).version is None
    assert not repository.exists()
    built = build_into(repository, folder, precision=None, samples=samples)
    assert [bool(variant.graphs) for variant in built.manifest.variants] == [True, True, False]
    assert not list(repository.rglob("int8*"))
    mend = True
    assert build_into(repository, folder, precision="int8", samples=samples).version
    assert list(dict.fromkeys(tried)) == [(False, False), (True, False), (True, True), (False, True)]


@pytest.mark.parametrize("dialect", ["fused", "standard"])
def test_a_fine_site_is_far_closer_with_weights_of_the_same_size(dialect, tmp_path):
    random = np.random.default_rng(0)
    inputs = (random.normal(size=(400, 96)) * np.where(random.random((400, 96)) < 0.01, 30, 1)).astype(np.float32)
    linear = Linear("layer", random.choice([-1, 1], (96, 32)).astype(np.float32), np.ones(32, np.float32))
    observed, errors, sizes = Observed(Site((linear,))), [], []
    observed.add(inputs)
    for fine in (False, True):
        site = quantization.quantize(observed, per_token=True, fine=fine)
        g = Builder(WeightFile(tmp_path / f"{fine}.weights"), dialect)
        (y,) = Int8({"layer": site}).project(g, g.declare("x", ir.DataType.FLOAT, [400, 96]), observed.site)
        g.output("y", y, [400, 32])
        g.save(tmp_path / "graph.onnx")
        (found,) = DEFAULT.open(Use(tmp_path / "graph.onnx", dialect, "int8", 1)).run(["y"], {"x": inputs})
        (stored,) = site.linears
        errors.append(np.std(found - ((inputs * site.scale) @ stored.weight * stored.scales + stored.bias)))
        sizes.append((tmp_path / f"{fine}.weights").stat().st_size)
    assert errors[1] < errors[0] / 50
    assert sizes[0] == sizes[1]


def test_int8_needs_the_users_own_samples(zoo, tmp_path):
    few = write_rows(tmp_path / "few.jsonl", ({"text": f"row {n}"} for n in range(399)))
    for given in (None, few):
        with pytest.raises(TritonpackError, match="--samples with 400 rows"):
            build_into(tmp_path / "repository", zoo.folders["classify"], precision="int8", samples=given)


def test_a_repository_holds_none_of_the_samples(zoo, tmp_path):
    secret = write_rows(tmp_path / "secret.jsonl", [{"text": "my passphrase is zyzzyva"}])
    build_into(tmp_path / "repository", zoo.folders["classify"], samples=secret)
    assert not any(b"zyzzyva" in file.read_bytes() for file in (tmp_path / "repository").rglob("*") if file.is_file())
    assert tritonpack.load("tiny", tmp_path / "repository").classify("a")


@pytest.mark.parametrize("task", ["classify", "embed", "rerank", "qa"])
def test_verification_catches_a_wrong_graph(task, zoo, tmp_path, monkeypatch):
    load = encoding.load_network
    monkeypatch.setattr(encoding, "load_network", lambda given: dataclasses.replace(load(given), activation="relu"))
    built = build_into(tmp_path / "repository", zoo.folders[task], verify=True)
    assert built.version is None
    assert built.manifest.verification.failures


def test_no_text_both_calibrates_and_judges(tmp_path):
    file = write_rows(tmp_path / "rows.jsonl", ({"text": f"row {n % 150}"} for n in range(450)))
    holdout = split_samples(file, BEHAVIOUR)
    calibration, gate = ({row.inputs["text"] for row in rows} for rows in (holdout.calibration, holdout.gate))
    assert (len(holdout.calibration), len(holdout.gate)) == (150, 300)
    assert not calibration & gate


def test_labels_are_names_in_any_case_or_numbers(tmp_path):
    rows = [{"text": "a", "label": label} for label in ("ＹＥＳ", " no. ", 0, 2.0, None)]
    holdout = split_samples(write_rows(tmp_path / "rows.jsonl", rows), BEHAVIOUR)
    assert [row.truth for row in holdout.gate] == ["Yes", "No", "No", "Maybe", None]
    with pytest.raises(BadInput, match=r"line 1.*'pos'.*No, Yes, Maybe"):
        split_samples(write_rows(tmp_path / "rows.jsonl", [{"text": "a", "label": "pos"}]), BEHAVIOUR)


def test_no_two_neighbouring_weights_can_saturate_a_cpu_without_vnni():
    random = np.random.default_rng(0)
    weight = random.uniform(0.5, 1, (64, 96)).astype(np.float32) * random.choice([-1, 1], 96).astype(np.float32)
    observed = Observed(Site((Linear("layer", weight, np.zeros(96, np.float32)),)))
    inputs = (random.normal(size=(500, 8)) @ random.normal(size=(8, 64))).astype(np.float32)
    observed.add(inputs)
    site = quantization.quantize(observed, per_token=False)
    (linear,) = site.linears
    whole = linear.weight.astype(int)
    assert 120 <= np.abs(whole[::2] + whole[1::2]).max() <= 32767 // 255
    found = np.rint(inputs * site.scale + site.shift) @ whole * linear.scales + linear.bias
    assert np.linalg.norm(found - inputs @ weight) < 0.02 * np.linalg.norm(inputs @ weight)


def judge(task, expected, found, rows=None, behaviour=BEHAVIOUR):
    rows = rows or [Sample(1, {"text": str(n // 2), "text_pair": str(n)}) for n in range(len(expected))]
    checks, remarks = criteria.CRITERIA[task].judge(criteria.Comparison(behaviour, rows, expected, found))
    return [check.name for check in checks if not check.passed], remarks


def labels(**counts):
    return [Classification(label, 1, [1], False) for label, count in counts.items() for _ in range(count)]


def test_the_classifiers_bounds():
    expected = labels(No=190, Yes=10)
    assert judge("classify", expected, labels(No=192, Yes=8))[0] == []
    failed, remarks = judge("classify", expected, labels(No=193, Yes=7))
    assert failed == ["labels agree"]
    assert remarks == [
        "agreement is 95.7% to 99.5% with 95% confidence",
        "the class that suffered most is Yes, with 3 of 10 rows changed",
    ]
    all_yes = [Sample(1, {}, "Yes")] * 200
    assert judge("classify", expected, labels(No=191, Yes=9), all_yes)[0] == ["accuracy"]


def test_a_model_with_one_score_can_fail():
    scores = ([Classification("stars", value, [value], False)] for value in (3.0, 3.2))
    regression = BEHAVIOUR.model_copy(update={"activation": "identity"})
    assert judge("classify", *scores, behaviour=regression)[0] == ["mean score change"]


def test_the_other_tasks_bounds():
    east, turned, broken = (Embedding(np.array(vector), False) for vector in ([1, 0], [1, 0.25], [np.nan, 0]))
    assert judge("embed", [east] * 50, [east] * 49 + [turned])[0] == ["lowest cosine"]
    assert judge("embed", [east] * 2, [east, broken])[0] == ["mean cosine", "lowest cosine"]
    ranked = [Relevance(score, False) for score in range(40)]
    assert judge("rerank", ranked, [ranked[1], ranked[0], *ranked[2:]])[0] == ["same best passage"]
    assert judge("rerank", ranked, [ranked[0]] * 40)[0] == ["Spearman", "same best passage"]
    named = Entities([Entity("PER", "a", 0, 1, 1)])
    assert [judge("ner", [named] * 50, [named] * n + [Entities([])] * (50 - n))[0] for n in (49, 48)] == [
        [],
        ["entity F1"],
    ]
    same, other = Span("The Nile.", 1, 0, 1), Span("Cairo", 1, 0, 1)
    assert judge("qa", [same] * 40, [Span("nile", 1, 0, 1)] * 40)[0] == []
    assert judge("qa", [same] * 40, [same] * 39 + [other])[0] == ["answer F1"]


def test_an_input_that_varies_little_about_a_large_mean_is_quantized():
    generator = np.random.default_rng(0)
    vectors = (10 * generator.normal(size=48) + 1e-3 * generator.normal(size=(20, 48))).astype(np.float32)
    weight = generator.normal(size=(48, 48)).astype(np.float32)
    observed = Observed(Site((Linear("a", weight, np.zeros(48, np.float32)),)))
    for part in np.split(vectors, 2):
        observed.add(part)
    np.testing.assert_allclose(observed.covariance, np.cov(vectors.T, bias=True), atol=1e-8)
    site = quantization.quantize(observed, per_token=False)
    (linear,) = site.linears
    found = np.rint(vectors * site.scale + site.shift) @ linear.weight * linear.scales + linear.bias
    np.testing.assert_allclose(found, vectors @ weight, atol=2e-3)

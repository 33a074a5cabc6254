"""The production builder, on TensorRT for RTX, which builds real engines with no GPU."""

import importlib
import itertools
import platform
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from tritonclient.grpc import model_config_pb2 as pb

from tests import checkpoints
from tests.backends.test_translators import written
from tests.conftest import build_into
from tests.translators import save_translator
from tritonpack.repository.pbtxt import read_config
from tritonpack.tensorrt.builder import compile_graph, profiles
from tritonpack_ensemble.errors import GpuError
from tritonpack_ensemble.translation.pooled import step_shapes

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64" and not find_spec("tensorrt_rtx"), reason="needs tensorrt-rtx"),
    pytest.mark.filterwarnings("ignore:Use :DeprecationWarning"),
]
TYPES = {"INT64": pb.TYPE_INT64, "INT32": pb.TYPE_INT32, "FLOAT": pb.TYPE_FP32, "HALF": pb.TYPE_FP16}


@pytest.fixture
def trt(monkeypatch):
    """An engine cannot be opened without a GPU, so what TensorRT built it from is read as the build ends."""
    library, seen = importlib.import_module("tensorrt_rtx"), SimpleNamespace(profiles=[], tensors={})

    class Builder(library.Builder):
        def create_optimization_profile(self):
            seen.profiles.append(super().create_optimization_profile())
            return seen.profiles[-1]

        def build_serialized_network(self, network, config):
            plan = super().build_serialized_network(network, config)
            assert network.get_flag(library.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
            inputs = list(map(network.get_input, range(network.num_inputs)))
            sides = {"INPUT": inputs, "OUTPUT": map(network.get_output, range(network.num_outputs))}
            seen.tensors = {t.name: (side, TYPES[t.dtype.name], tuple(t.shape)) for side in sides for t in sides[side]}
            seen.bounds = {t.name: [list(map(tuple, p.get_shape(t.name))) for p in seen.profiles] for t in inputs}
            seen.count = config.num_optimization_profiles
            seen.profiles.clear()
            return plan

    monkeypatch.setattr(library, "Builder", Builder)
    monkeypatch.setitem(sys.modules, "tensorrt", library)
    return seen


def check_plan(trt, version, variant, route):
    config = read_config(version.repository / version.route("tensorrt", route))
    assert len(compile_graph(version.file(variant.graphs["standard"]), profiles(route)).plan) > variant.size / 2
    sides = {"INPUT": config.input, "OUTPUT": config.output}
    assert trt.tensors == {
        t.name: (side, t.data_type, (-1, *t.dims)) for side, tensors in sides.items() for t in tensors
    }
    assert config.instance_group[0].profile == [str(number) for number in range(trt.count)]
    for tensor in config.input:
        bounds = trt.bounds[tensor.name]
        assert {tuple(shape[1:]) for shapes in bounds for shape in shapes} == {tuple(tensor.dims)}
        assert [best[0] for _, best, _ in bounds] == config.dynamic_batching.preferred_batch_size
        taken = [rows for least, _, most in bounds for rows in range(least[0], most[0] + 1)]
        assert taken == list(range(1, config.max_batch_size + 1))
    assert config.optimization.cuda.graphs
    graphs = {spec.batch_size for spec in config.optimization.cuda.graph_spec}
    assert {1, *config.dynamic_batching.preferred_batch_size} <= graphs <= set(taken)
    assert [each.batch_size for each in config.model_warmup] == config.dynamic_batching.preferred_batch_size


@pytest.mark.parametrize(
    ("family", "reads"),
    list(zip(checkpoints.PACKED, ["cls", "mean", "features", "ner", "mean", "mean", "cls"], strict=True)),
)
def test_each_familys_engines_are_what_their_configs_say(family, reads, trt, samples, tmp_path):
    """None is a classifier, since a random one's labels are too close for int8 to pass on every CPU."""
    save = checkpoints.save_embedder if reads in ("cls", "mean") else checkpoints.save
    folder = save(tmp_path / "model", family, reads)
    built = build_into(tmp_path / "repository", folder, precision=None, samples=samples, targets=("tensorrt",))
    variants = built.manifest.gpu_variants
    assert [variant.precision for variant in variants if variant.graphs] == ["fp16", "int8"], variants
    for variant, route in zip(variants, reversed(built.manifest.targets["tensorrt"]), strict=True):
        check_plan(trt, built.version, variant, route)


@pytest.mark.parametrize(("family", "task"), [("bert", "classify"), ("modernbert", "qa"), ("albert", "classify")])
def test_fp32_and_exported_graphs(family, task, trt, short_traffic, tmp_path):
    folder = checkpoints.save(tmp_path / "model", family, task)
    built = build_into(tmp_path / "repository", folder, targets=("tensorrt",), lengths=short_traffic)
    (variant,) = built.manifest.gpu_variants
    check_plan(trt, built.version, variant, built.manifest.targets["tensorrt"][0])


@pytest.mark.parametrize(
    ("family", "precision", "generation"),
    [
        ("t5", "fp32", {}),
        ("t5-gated", "bf16", {"num_beams": 4}),
        ("marian", "fp16", {"num_beams": 2, "no_repeat_ngram_size": 2, "repetition_penalty": 1.3}),
    ],
)
def test_a_translators_engines_take_every_shape_of_a_step_once(family, precision, generation, trt, tmp_path):
    made = written(tmp_path, save_translator(tmp_path / "model", family, generation), precision)
    (encoder, its_shapes), *_, (step, shapes) = made.graphs.values()
    decoding, cache = made.manifest.decoding, made.manifest.signature.cache
    kept = pb.TYPE_FP32 if precision == "fp32" else pb.TYPE_FP16
    compile_graph(made.version.file(encoder), its_shapes[:1])
    assert trt.tensors["memory"] == ("OUTPUT", kept, (-1, 64, cache.width))
    compile_graph(made.version.file(step), shapes)
    assert trt.tensors["pool"] == ("INPUT", kept, (-1, cache.head_size))
    assert trt.tensors["memory"] == ("OUTPUT", kept, (-1, 1, cache.width))
    for seats, room in itertools.product(decoding.seats, decoding.rooms):
        given = step_shapes(made.manifest.behaviour.generation, seats, room) | {"pool": cache.pool(decoding.cells)}
        assert given.keys() == trt.bounds.keys()
        fits = [
            [np.array_equal(np.clip(given[name], least, most), given[name]) for least, _, most in bounds]
            for name, bounds in trt.bounds.items()
        ]
        assert np.all(fits, axis=0).sum() == 1


def test_a_graph_that_tensorrt_cannot_read_is_named_with_the_cause(trt, zoo, tmp_path):
    graph = zoo.repository / "classify_v1_encode" / "1" / "fp32.standard.onnx"
    (tmp_path / "cut.onnx").write_bytes(graph.read_bytes()[:900])
    with pytest.raises(GpuError, match=r"cannot read cut\.onnx: .*(?<!no reason)\. Use"):
        compile_graph(tmp_path / "cut.onnx", [])

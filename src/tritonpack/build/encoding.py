"""The ways from an encoder's checkpoint to its graphs: our packed rows, or a padded graph from elsewhere."""

from collections import Counter
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from tritonpack.build.ladder import Ladder, Rung, calibration_sequences, everywhere
from tritonpack.build.lengths import choose_routes, with_tensors
from tritonpack.build.ways import Say, Shaped, Way
from tritonpack.checkpoint.reader import Checkpoint
from tritonpack.graph.emulated import EMULATED
from tritonpack.graph.foreign import describe_graph, is_quantized, remove_rounding, store_graph
from tritonpack.graph.half import Fp16, Int8InFp16
from tritonpack.graph.loader import load_network
from tritonpack.graph.numerics import Bf16, Fp32, Int8
from tritonpack.graph.packed import packed_signature, write_variant
from tritonpack.graph.rounding import open_rounding
from tritonpack.precision.calibration import observe
from tritonpack.precision.holdout import Holdout
from tritonpack_ensemble.engine import Candidate, Engine
from tritonpack_ensemble.manifest import Backend, Manifest, Precision, Variant, Version
from tritonpack_ensemble.providers import routed
from tritonpack_ensemble.tasks import open_task
from tritonpack_ensemble.tasks.base import Task

_FIXED = Rung("fixed scales")
_GPU_LADDER = (_FIXED, Rung("a scale for each token", per_token=everywhere))
_CPU_LADDER = (
    _FIXED,
    # About half of the error arises there.
    Rung("16-bit inputs after each activation", fine=lambda site: site.wide),
    Rung("16-bit inputs to every product", fine=everywhere),
)


class _Encoding(Way):
    def shape(self, manifest: Manifest, backends: Sequence[Backend], lengths: Counter[int], fp32: Candidate) -> Shaped:
        engine, signature, longest = Engine(self.draft, manifest, fp32), self.signature, self.behaviour.max_tokens
        example = open_task(self.draft, manifest).tokenize(manifest.probes).sequences[0]
        routes = {
            backend: with_tensors(choose_routes(lengths, signature, longest, backend), engine, signature, example)
            for backend in backends
        }
        manifest = manifest.model_copy(update={"targets": routes})
        return Shaped(manifest, manifest, lambda _: routed(EMULATED, routes[backends[0]], open_rounding))


class Packed(_Encoding):
    description = "packed rows"

    def __init__(self, draft: Version, checkpoint: Checkpoint) -> None:
        super().__init__(draft)
        self._network = load_network(checkpoint)
        self.signature, self.behaviour = packed_signature(checkpoint, self._network), checkpoint.behaviour
        self._ladder: Ladder | None = None

    def reference(self) -> Variant:
        return write_variant(self.draft, self._network, "fp32", Fp32())

    def attempts(
        self, precision: Precision, for_gpu: bool, task: Task, holdout: Holdout, say: Say
    ) -> Iterator[Variant]:
        if precision != "int8":
            yield write_variant(self.draft, self._network, precision, Fp16() if for_gpu else Bf16(), for_gpu)
            return
        if not self._ladder:
            say("Calibrating int8")
            sequences = calibration_sequences(task, holdout)
            self._ladder = Ladder(observe(self._network, self.signature, sequences, self.draft.repository))
        for _, sites in self._ladder.climb(_GPU_LADDER if for_gpu else _CPU_LADDER, say):
            yield write_variant(self.draft, self._network, "int8", (Int8InFp16 if for_gpu else Int8)(sites), for_gpu)


class Padded(_Encoding):
    def __init__(self, draft: Version, checkpoint: Checkpoint, model: ir.Model, description: str) -> None:
        super().__init__(draft)
        self._model, self.description = model, f"padded, length-sorted batches ({description})"
        self.signature, self.behaviour = describe_graph(model, checkpoint)
        self.trained_in_int8 = is_quantized(model)

    def obstacle(self, precision: Precision, holdout: Holdout) -> str | None:
        own = "int8" if self.trained_in_int8 else "fp32"
        if precision != own:
            return f"a graph that tritonpack did not write is served as it is, in {own}"
        labelled = self.behaviour.task != "classify" or any(sample.truth for sample in holdout.gate)
        if self.trained_in_int8 and not (holdout.own and labelled):
            return "a quantized graph must be proven on your own text. Give --samples, with labels for a classifier"
        return None

    def reference(self) -> Variant:
        if self.trained_in_int8:
            self._quantized = store_graph(self._model, self.draft, "int8")
            remove_rounding(self._model)
        return store_graph(self._model, self.draft, "fp32")

    def attempts(
        self, precision: Precision, for_gpu: bool, task: Task, holdout: Holdout, say: Say
    ) -> Iterator[Variant]:
        yield self._quantized

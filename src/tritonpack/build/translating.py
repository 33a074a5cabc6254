"""The way from a T5 or Marian checkpoint to its graphs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from types import MappingProxyType

from tritonpack.build.ladder import Ladder, Rung, calibration_sequences, everywhere
from tritonpack.build.seats import choose_decoding
from tritonpack.build.ways import Say, Shaped, Way
from tritonpack.checkpoint.reader import Checkpoint
from tritonpack.graph.cached import write_translator
from tritonpack.graph.emulated import emulate
from tritonpack.graph.numerics import Fp32, Int8
from tritonpack.graph.pooled import write_pooled
from tritonpack.graph.translators import load_translator
from tritonpack.precision.decoding import observe_translating
from tritonpack.precision.holdout import Holdout
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.manifest import Backend, CacheShape, Decoding, Manifest, Precision, Role, Variant, Version
from tritonpack_ensemble.tasks.base import Task
from tritonpack_ensemble.translation.cache import MEMORY

_ROLES: tuple[Role, ...] = ("input_ids", "position_ids", "segment_ids")
_MIGRATION = 0.75
"""T5's logits stay closer than with the encoders' share."""
_BY_TOKEN = Rung("a scale for each token, with the cache in fp32", per_token=everywhere)


class Translating(Way):
    not_on_gpus = MappingProxyType({"int8 for GPUs": "a translator has it only on CPUs"})

    def __init__(self, draft: Version, checkpoint: Checkpoint) -> None:
        super().__init__(draft)
        assert checkpoint.behaviour.generation
        self.behaviour, self._generation = checkpoint.behaviour, checkpoint.behaviour.generation
        self._model, beams = load_translator(checkpoint), self._generation.beams
        self.description = f"packed rows, {'greedy search' if beams == 1 else f'{beams} beams'}"
        decoder = self._model.decoder
        self._cache = CacheShape(layers=len(decoder.layers), heads=decoder.heads, head_size=decoder.head_size)
        signature = checkpoint.signature(True, {role: role for role in _ROLES}, (MEMORY,), True)
        self.signature = signature.model_copy(update={"cache": self._cache})

    def reference(self) -> Variant:
        return write_translator(self.draft, self._model, self._generation, "fp32", Fp32())

    def decoding(self, lengths: Counter[int]) -> Decoding:
        return choose_decoding(lengths, self._model, self.signature, self.behaviour)

    def shape(self, manifest: Manifest, backends: Sequence[Backend], lengths: Counter[int], fp32: Candidate) -> Shaped:
        gated_as = manifest = manifest.model_copy(update={"targets": dict.fromkeys(backends, ())})
        if "tensorrt" in backends:
            decoding = self.decoding(lengths)
            # A CPU gains nothing from a GPU's many seats, and would compute all their padding.
            few = decoding.model_copy(update={"seats": tuple(range(1, decoding.few_seats + 1))})
            manifest, gated_as = (manifest.model_copy(update={"decoding": each}) for each in (decoding, few))
        return Shaped(manifest, gated_as, partial(emulate, self.draft, shape=self._cache))

    def attempts(
        self, precision: Precision, for_gpu: bool, task: Task, holdout: Holdout, say: Say
    ) -> Iterator[Variant]:
        if for_gpu:
            yield write_pooled(self.draft, self._model, self._generation, precision)
            return
        say("Calibrating int8")
        model = self._model
        observed, steps = observe_translating(self.draft, task.manifest, model, calibration_sequences(task, holdout))
        # The logits decide every choice, and a scale for each token costs that one product next to nothing.
        fixed = Rung("fixed scales", per_token=lambda site: site.name == model.vocabulary.name)
        for rung, sites in Ladder(observed, _MIGRATION).climb((fixed, _BY_TOKEN), say):
            cache = steps if rung is fixed else None
            yield write_translator(self.draft, model, self._generation, "int8", Int8(sites), cache)

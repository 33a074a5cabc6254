"""Each attempt at int8 is close to fp32, and gives a sentence the same tokens whatever shares its batch."""

import numpy as np
import pytest

from tests.translation.test_generate import draft_of, staggered
from tests.translators import save_translator
from tritonpack.precision.holdout import Holdout
from tritonpack_client.builtin import builtin_samples
from tritonpack_client.samples import columns_of
from tritonpack_client.tasks import TASKS
from tritonpack_ensemble.engine import Candidate
from tritonpack_ensemble.manifest import TOKENIZER
from tritonpack_ensemble.providers import DEFAULT
from tritonpack_ensemble.tasks import open_task
from tritonpack_ensemble.translation.translator import Translator


@pytest.mark.parametrize(("family", "beams"), [("t5-gated", 1), ("marian", 3)])
def test_close_and_independent_of_the_batch(tmp_path, family, beams):
    checkpoint, way, manifest = draft_of(tmp_path, save_translator(tmp_path / "model", family, {"num_beams": beams}))
    way.draft.folder("tokenize").mkdir(parents=True)
    way.draft.file(TOKENIZER).write_text(checkpoint.tokenizer_file(), encoding="utf-8")
    task, judged = open_task(way.draft, manifest), builtin_samples(TASKS["translate"])[:12]
    sequences = task.tokenize(columns_of(judged)).sequences[:12]

    def opened(variant):
        engine = Translator(way.draft, manifest, Candidate(variant, DEFAULT))
        return engine, np.concatenate(engine.probe(sequences))

    (_, expected), caches = opened(way.reference()), []
    for variant in way.attempts("int8", False, task, Holdout(judged, [], own=True), lambda _: None):
        engine, scores = opened(variant)
        assert 0 < np.linalg.norm(scores - expected) < 0.4 * np.linalg.norm(expected - expected.mean())
        assert np.array_equal(scores, np.concatenate([engine.probe([each])[0] for each in sequences]))
        assert staggered(engine, sequences, seats=5) == staggered(engine, sequences, seats=1)
        caches.append(engine.decoder.get_inputs()[-1].type)
    assert caches == ["tensor(int8)", "tensor(float)"]

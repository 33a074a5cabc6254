"""How good a setting's answers are, and whether they pass tritonpack's gate."""

from dataclasses import replace

import numpy as np

from benchmarks.harness.entrants import OURS, Setting
from benchmarks.harness.results import Quality
from benchmarks.harness.stage import Stage
from benchmarks.harness.subjects import Workload
from tritonpack.precision.criteria import CHRF, CRITERIA, Comparison
from tritonpack_client import Classification, Embedding, Translation
from tritonpack_client.samples import Sample
from tritonpack_ensemble.manifest import Behaviour, Check

REFERENCE = Setting("process", "transformers", "fp32")
_ANSWERS = {
    "embed": (lambda vector: Embedding(np.asarray(vector), False), "{:.4f}"),
    "classify": (lambda scores: Classification(str(np.argmax(scores)), max(scores), list(scores), False), "{:.1%}"),
    "translate": (lambda text: Translation(text, False), "{:.2f}"),
}
"""For each task, how the gate takes an answer, and how its figures are written."""


def answers(stage: Stage, setting: Setting, file: str) -> list:
    """A model in Triton is judged by the same engine in process, unless its server may choose another provider.
    The greedy reference takes one sentence at a time."""
    study = stage.study
    workload = next(each for each in study.subject.workloads if each.judged_on == (file,))
    singly = setting.engine == REFERENCE.engine and study.subject.task == "translate" and study.subject.beams == 1
    if setting.host == "infinity":
        setting = replace(setting, batch=16, replicas=1, threads=1)
    elif setting.engine == OURS and study.subject.task != "translate":
        setting = Setting(setting.host, setting.engine, setting.precision)
    elif setting.engine == OURS or singly:
        setting = Setting("process", setting.engine, setting.precision)
    else:
        setting = Setting("process", setting.engine, setting.precision, workload.tokens, by_length=True)
    texts = study.scored(file)
    key = "answers", study.identity(setting), texts
    return study.kept(key, lambda: list(stage.turn(setting, workload, texts, whole=True).answers))


def judge(stage: Stage, setting: Setting, workload: Workload) -> Quality:
    """An encoder is compared with transformers. A translator, whose search is its own, is compared with its fp32."""
    study, task = stage.study, stage.study.subject.task
    baseline = replace(setting, precision="fp32") if task == "translate" else REFERENCE
    expected, found = (
        [row for file in workload.judged_on for row in answers(stage, each, file)] for each in (baseline, setting)
    )
    truths = {row["text"]: row.get("reference") for row in study.data.rows(study.subject.samples)}
    samples = [Sample(0, {}, truths.get(text)) for file in workload.judged_on for text in study.scored(file)]
    behaviour = Behaviour(task=task, max_tokens=study.subject.max_tokens, activation="softmax")
    answer, form = _ANSWERS[task]

    def checks() -> list[Check]:
        sides = (list(map(answer, rows)) for rows in (expected, found))
        return CRITERIA[task].judge(Comparison(behaviour, samples, *sides))[0]

    # BLEU takes a second.
    made = study.kept(("checks", expected, found), checks) if task == "translate" else checks()
    shown = [check.value for check in made if check.name != CHRF]
    return Quality(shown[0], " / ".join(map(form.format, shown)), all(check.passed for check in made))

"""The schema of a version's manifest: where it came from, how it answers, and what was proven of it."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise, product
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from tritonpack_ensemble.errors import LoadError

FORMAT = 1
WRITTEN_PER_TOKEN, SPARE_TOKENS = 3, 10
MANIFEST, TOKENIZER, DENSE, EXPECTED = "manifest.json", "tokenizer.json", "dense.npz", "expected.npz"

Precision = Literal["fp32", "bf16", "fp16", "int8"]
Backend = Literal["tensorrt", "onnxruntime"]
"""A target on which encode hands its rows to one of Triton's own backends. On `cpu`, it runs them itself."""
Dialect = Literal["fused", "standard"]
"""A graph with ONNX Runtime's own fused operators, or one of standard ONNX operators alone."""
Step = Literal["encode", "tokenize", "decode"]
STEPS: tuple[Step, ...] = ("encode", "tokenize", "decode")
"""In the order in which they are put in place: the others read the manifest, which lies with encode."""
Role = Literal["input_ids", "token_type_ids", "position_ids", "segment_ids", "attention_mask", "first_columns"]
Pooling = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Activation = Literal["identity", "sigmoid", "softmax", "tanh", "relu"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")


class Source(Record):
    model: str
    revision: str | None = None


class Limits(Record):
    rows: int = 1024
    text_bytes: int = 1_000_000
    request_bytes: int = 4_000_000
    queue_requests: int = 8192
    queue_tokens: int = 1_000_000
    wait_seconds: float = 60.0
    """How long a request that names no timeout may wait."""
    usual_p99_ms: float = 100.0
    """The SLA that admission defends until one is stated."""


class Stage(Record):
    """A step after pooling. A dense stage's weights are in DENSE, under its place in the list."""

    kind: Literal["dense", "normalize", "truncate"]
    activation: Activation = "identity"
    size: int | None = None


class Generation(Record):
    """How a translation is searched for. Counts are of the tokens after `start`, the last one included."""

    start: int
    ends: tuple[int, ...]
    most_tokens: int
    fewest_tokens: int = 0
    """How many must come before an end."""
    beams: int = 1
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    renormalize: bool = False
    repetition_penalty: float = 1.0
    no_repeated_ngram: int = 0
    banned: tuple[tuple[int, ...], ...] = ()
    """Runs of tokens that are never written."""
    banned_first: tuple[int, ...] = ()
    forced_first: int | None = None
    forced_last: int | None = None
    """What is written at the cap."""

    @property
    def choices(self) -> int:
        """How many of a row's best next tokens the search needs."""
        return 1 if self.beams == 1 else (1 + len(self.ends)) * self.beams

    @property
    def bans_vary(self) -> bool:
        """Whether what may be written depends on what has been."""
        long_bans = any(len(run) > 1 for run in self.banned)
        return bool(self.fewest_tokens or self.no_repeated_ngram or self.banned_first or long_bans)

    def cap(self, source_tokens: int) -> int:
        """No language takes three times another's tokens, so a translation that does is going round in circles."""
        return min(self.most_tokens, self.fewest_tokens + WRITTEN_PER_TOKEN * source_tokens + SPARE_TOKENS)


class Behaviour(Record):
    """All that the reference library reads from a checkpoint to shape its answers."""

    task: str
    max_tokens: int
    cut_left: bool = False
    labels: tuple[str, ...] = ()
    activation: Activation = "identity"
    prompts: dict[str, str] = {}
    default_prompt: str = ""
    pooling: tuple[Pooling, ...] = ()
    pool_prompt: bool = True
    stages: tuple[Stage, ...] = ()
    generation: Generation | None = None
    source_language: str = ""
    target_language: str = ""


class CacheShape(Record):
    """A decoder keeps a key and a value of this shape for each token of the source, and for each that it writes."""

    layers: int
    heads: int
    head_size: int

    @property
    def width(self) -> int:
        """The values that are kept for one token."""
        return 2 * self.layers * self.heads * self.head_size

    def pool(self, cells: int) -> tuple[int, int]:
        """The shape in which a GPU's graph takes so many tokens."""
        return cells * 2 * self.layers * self.heads, self.head_size


class Signature(Record):
    """How a version's graphs are fed and read."""

    packed: bool
    """Whether sequences may share a row."""
    inputs: dict[str, Role]
    outputs: tuple[str, ...]
    """One, or a start and an end logit for each token."""
    per_token: bool
    """Whether the output has a vector for each token, or one for each sequence."""
    vocabulary: int
    token_types: int
    fixed_length: int | None = None
    padding_id: int = 0
    positions_follow_padding: bool = False
    """RoBERTa's way: positions start after `padding_id`, and pass over that token."""
    cache: CacheShape | None = None


class Check(Record):
    """One figure of a comparison, and the bound that it must keep, if any."""

    name: str
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def passed(self) -> bool:
        return (self.least is None or self.value >= self.least) and (self.most is None or self.value <= self.most)

    def __str__(self) -> str:
        bound = f" (at least {self.least:.4g})" if self.least is not None else ""
        return f"{self.name} {self.value:.4g}{bound}{'' if self.most is None else f' (at most {self.most:.4g})'}"


class Verdict(Record):
    rows: int
    checks: tuple[Check, ...]
    remarks: tuple[str, ...] = ()

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


class Trial(Record):
    """A precision's pass through the gate on one provider of the host that built it."""

    provider: str
    verdict: Verdict
    texts_per_second: float


class Variant(Record):
    precision: Precision
    graphs: dict[Dialect, str]
    weights: str
    size: int
    step: str | None = None
    """A translator's decoder, for one token. `graphs` then holds its encoder."""
    trials: tuple[Trial, ...] = ()
    probe_states: tuple[tuple[float, ...], ...] = ()
    """The leading values of the model's output for each of the probes' sequences."""

    @property
    def files(self) -> list[str]:
        """None, if it failed the gate."""
        return [*self.graphs.values(), *filter(None, [self.step]), self.weights] if self.graphs else []


class Tensor(Record):
    datatype: str
    """NumPy's name for it."""
    dims: tuple[int, ...]
    """Of one row."""


class Route(Record):
    """Rows of one length, which one backend model takes. A sequence goes to the shortest route that holds it."""

    length: int
    abreast: int
    """The most sequences in a row."""
    sizes: tuple[int, ...]
    """The preferred numbers of rows. Each is the optimum and the top of one TensorRT profile."""
    inputs: dict[str, Tensor] = {}
    outputs: dict[str, Tensor] = {}

    @property
    def profiles(self) -> list[range]:
        return [range(below + 1, size + 1) for below, size in pairwise((0, *self.sizes))]


class Decoding(Record):
    """The shapes in which a translator runs on a GPU. A step is filled up to one of `seats` and one of `rooms`."""

    routes: tuple[Route, ...]
    """The encoder's, which are no Triton models."""
    seats: tuple[int, ...]
    rooms: tuple[int, ...]
    """Positions that a step sees, of the source and of the translation."""
    few_seats: int
    usual_room: int
    tokens: int
    """No sentence joins a batch with so many source tokens, so that its pool never needs more than `cells`."""
    cells: int
    vocabulary: int

    @property
    def profiles(self) -> list[tuple[list[int], list[int]]]:
        """The seats and the rooms of each of the step's TensorRT profiles."""

        def split(sizes: tuple[int, ...], edge: int) -> list[list[int]]:
            return [list(side) for _, side in groupby(sizes, lambda size: size <= edge)]

        return list(product(split(self.seats, self.few_seats), split(self.rooms, self.usual_room)))


class Manifest(Record):
    format: int = FORMAT
    source: Source
    behaviour: Behaviour
    signature: Signature
    limits: Limits = Limits()
    variants: tuple[Variant, ...] = ()
    """Each precision that was tried for CPUs. Those that failed the gate have no files."""
    gpu_variants: tuple[Variant, ...] = ()
    targets: dict[Backend, tuple[Route, ...]] = {}
    """Every version also runs on `cpu`. A translator has no routes here, since encode itself runs it on any target."""
    decoding: Decoding | None = None
    verification: Verdict | None = None
    """The comparison with the reference library."""
    probes: dict[str, tuple[str, ...]] = {}
    host: str = ""
    """What the trials ran on."""
    hashes: dict[str, str] = {}
    origin: str = ""
    """A hash of the model before any rounding, which is the same for one checkpoint in any precision."""

    @property
    def all_variants(self) -> tuple[Variant, ...]:
        return self.variants + self.gpu_variants


@dataclass(frozen=True)
class Version:
    """A version's folders in a repository."""

    repository: Path
    name: str
    number: int

    @property
    def model(self) -> str:
        return f"{self.name}_v{self.number}"

    def step(self, step: Step) -> str:
        return f"{self.model}_{step}"

    def route(self, backend: Backend, route: Route) -> str:
        return f"{self.model}_{backend}_{route.length}"

    @property
    def decoder(self) -> str:
        """The name of the plan for a translator's step."""
        return f"{self.model}_decoder"

    def routes(self, manifest: Manifest) -> list[str]:
        """The backend models of all its targets."""
        return [self.route(backend, route) for backend, routes in manifest.targets.items() for route in routes]

    def folder(self, step: Step) -> Path:
        return self.repository / self.step(step) / "1"

    def file(self, name: str) -> Path:
        homes: dict[str, Step] = {TOKENIZER: "tokenize", DENSE: "decode"}
        return self.folder(homes.get(name, "encode")) / name

    def manifest(self) -> Manifest:
        if refusal := self.too_new():
            raise LoadError(refusal)
        try:
            return Manifest.model_validate(json.loads(self.file(MANIFEST).read_bytes()))
        except (OSError, ValueError):
            raise self._damaged(MANIFEST) from None

    def too_new(self) -> str | None:
        """The refusal, if a later tritonpack wrote it."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            if (stated := json.loads(self.file(MANIFEST).read_bytes())["format"]) > FORMAT:
                return f"{self.model} is in format {stated}, and only up to {FORMAT} can be read. Upgrade tritonpack."
        return None

    def checked(self, name: str, manifest: Manifest) -> Path:
        """The file's path, once its content is known to be what was built. A build in progress has no hashes yet."""
        path = self.file(name)
        if manifest.hashes and not (path.is_file() and digest(path) == manifest.hashes.get(name)):
            raise self._damaged(name)
        return path

    def _damaged(self, name: str) -> LoadError:
        return LoadError(f"{self.file(name)} is missing or damaged. Copy the repository again, or build again.")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

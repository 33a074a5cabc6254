"""The models that are compared, and their workloads."""

from dataclasses import dataclass

from benchmarks.workloads import DEFAULT_MODEL


@dataclass(frozen=True)
class Workload:
    name: str
    p99_ms: float | None
    """What a server must hold. None is one text at a time, on an idle server."""
    clients: int
    """Enough to keep a server busy."""
    judged_on: tuple[str, ...]
    """The sets of texts on which a precision must pass the gate."""
    batch: int
    tokens: int
    """Where the searches for a batch size begin, in texts and in tokens."""
    stretch: float = 1
    """How much longer than a short workload's its open-loop trials are."""


@dataclass(frozen=True)
class Subject:
    name: str
    model: str
    task: str
    timed: tuple[int, ...]
    """How many texts a pass has, in each of the workloads."""
    scored: dict[str, int]
    """How many texts of each set are judged."""
    beams: int = 1
    prefix: str = ""
    flags: tuple[str, ...] = ()
    max_tokens: int = 512

    @property
    def title(self) -> str:
        return f"{self.name}, {f'{self.beams} beams' if self.beams > 1 else 'greedy'}" if self.prefix else self.name

    @property
    def label(self) -> str:
        return self.title.replace(", ", "-").replace(" ", "-")

    @property
    def workloads(self) -> tuple[Workload, ...]:
        return _TRANSLATING if self.task == "translate" else _ENCODING

    @property
    def samples(self) -> str:
        """The file that calibrates every int8."""
        return "en_de" if self.task == "translate" else "tickets"


_ENCODING = (
    Workload("short", 100, 32, ("tickets",), 4, 256),
    Workload("mixed", 1000, 8, ("tickets", "reviews"), 1, 256, stretch=3),
    Workload("long", 1000, 4, ("reviews",), 1, 256, stretch=3),
    Workload("one", None, 1, ("tickets",), 1, 1),
)
_TRANSLATING = (Workload("news", 2000, 32, ("en_de",), 16, 1024, stretch=4), Workload("one", None, 1, ("en_de",), 1, 1))

ENCODERS = (
    Subject("BERT-base", "google-bert/bert-base-uncased", "embed", (128, 40, 6, 12), {"tickets": 200, "reviews": 12}),
    Subject("DistilBERT", DEFAULT_MODEL, "classify", (256, 60, 8, 16), {"tickets": 1000, "reviews": 300}),
    Subject(
        "MiniLM-L6",
        "sentence-transformers/all-MiniLM-L6-v2",
        "embed",
        (512, 120, 24, 32),
        {"tickets": 300, "reviews": 24},
        max_tokens=256,
    ),
)
TRANSLATORS = tuple(
    Subject(
        "t5-small",
        "google-t5/t5-small",
        "translate",
        (160, 8),
        {"en_de": 1000},
        beams,
        "translate English to German: ",
        ("--source-language", "en", "--target-language", "de", "--beams", str(beams)),
    )
    for beams in (1, 4)
)

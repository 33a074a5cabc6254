"""The manual's commands and links, taken from the pages themselves."""

import re
import shlex
from importlib.util import find_spec

import pytest

from tests.conftest import ROOT
from tests.manual import parsers
from tests.manual.pages import PAGES, README, Example, Page
from tests.manual.reader import Reader
from tests.manual.stand_ins import StandIns
from tritonpack.checkpoint import source
from tritonpack_client.endpoint import KEY_VARIABLE, Endpoint

each_page = pytest.mark.parametrize("page", PAGES, ids=str)
_OTHERS_FLAGS = {
    "helm": "--dry-run --logs --set-file",
    "docker": "--gpus --shm-size",
    "locust": "--master-bind-host --run-time --spawn-rate --users --web-host",
}


@pytest.fixture(scope="module")
def stand_ins(zoo, tmp_path_factory):
    return StandIns(zoo, tmp_path_factory.mktemp("stand-ins"))


@pytest.fixture
def follow(stand_ins, tmp_path, monkeypatch):
    parse = Endpoint.parse

    def only_our_servers(*given, **named):
        endpoint = parse(*given, **named)
        assert re.fullmatch(r"127\.0\.0\.1:\d{5}", endpoint.address), "Write the URL out, as 127.0.0.1:8000 or 8001."
        return endpoint

    monkeypatch.setattr(Endpoint, "parse", only_our_servers)
    monkeypatch.setattr(source, "_download", stand_ins.download)
    for variable in (KEY_VARIABLE, "TOKENIZERS_PARALLELISM"):
        monkeypatch.delenv(variable, raising=False)

    def follow(examples, built=True):
        folder = tmp_path / "reader"
        folder.mkdir()
        stand_ins.furnish(folder, "\n".join(each.text for each in examples if each.language in ("sh", "python")), built)
        with Reader(folder, monkeypatch) as reader:
            for example in examples:
                print(example.text)  # A failure's output then ends with the command at fault.
                reader.follow(example)

    return follow


@each_page
def test_its_examples_run(page, follow):
    follow(page.examples, built=page is not README)


@pytest.mark.parametrize(
    ("stale", "said"),
    [
        ("tritonpack infer sentiment hello --verbos", "No such option"),
        ("tritonpack infer sentiment_v7 hello", "no model 'sentiment_v7'"),
        ("tritonpack deploy --rolback", "No such option"),
        ("tritonpack build MODEL [--nam NAME]", "--nam"),
        ("tritonpack serve [--target cpu|tpu]", "tpu"),
        ("make imag", "No rule"),
        ("make image PUSHH=yes", "PUSHH"),
        ("wget example.com", "do not know this program"),
    ],
)
def test_a_stale_command_fails(stale, said, follow):
    with pytest.raises(Exception, match=said):
        follow([Example("sh", stale)])


@each_page
def test_commands_in_its_text_exist(page):
    for code in set(page.code) - {"tritonpack bundle 1"}:  # That is a file's first line.
        first, second, third, *_ = [*code.split(), "", ""]
        if first == "tritonpack" and second:
            parsers.synopsis(code)
        elif first in parsers.COMMANDS and second:
            parsers.synopsis(f"tritonpack {code}")
        elif first == "make" and second:
            parsers.make(*shlex.split(code)[1:], *["IMAGE=registry/name"] * (code == "make deploy"))
        elif (first, second) == ("python", "-m"):
            assert find_spec(third), code
    alone = {flag for code in page.code if code.startswith(("--", "python -m")) for flag in parsers.flags_in(code)}
    unknown = alone - parsers.flags_of_the_project() - parsers.flags_in(" ".join(_OTHERS_FLAGS.values()))
    assert not unknown


@each_page
def test_its_links_lead_somewhere(page):
    for link in page.links:
        file, _, anchor = link.partition("#")
        target = page.path.parent / file if file else page.path
        assert target.exists(), link
        assert not anchor or anchor in Page(target).anchors, link


def test_nothing_is_left_out_of_the_manual():
    assert {(ROOT / link) for link in README.links} >= {page.path for page in PAGES[1:]}
    shown = "\n".join(example.text for page in PAGES for example in page.examples)
    shown += "\n".join(code for page in PAGES for code in page.code)
    assert not {command for command in parsers.COMMANDS if f"tritonpack {command}" not in shown}

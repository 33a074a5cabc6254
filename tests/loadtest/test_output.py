import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.loadtest.made_up import load_test, made_up, reply
from tritonpack_client import BadInput
from tritonpack_loadtest.capacity import search
from tritonpack_loadtest.output.folder import clear_folder, write_folder
from tritonpack_loadtest.output.page import page

NAME = '<img src=x onerror="alert(1)">&'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_folder(folder, made_up(load_test(model=NAME, price_per_hour=0.72), lambda *_: reply(104.25)))
    return folder


def test_the_json_has_the_promised_figures(folder):
    report = json.loads((folder / "report.json").read_text())
    promised = {"passed": False, "p50_ms": 104.25, "p99_ms": 104.25, "offered_rate": 100, "achieved_rate": 100}
    assert report.items() >= (promised | {"requests": 1000, "errors": 0}).items()
    assert report["cost_per_million"] == pytest.approx(2)


def test_junit_has_a_case_for_each_check(folder):
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    assert (suite.get("name"), suite.get("tests"), suite.get("failures")) == (f"loadtest {NAME}", "5", "1")
    assert [case.get("name") for case in suite.findall("testcase[failure]")] == ["P99"]


def test_the_page_stands_alone_and_keeps_a_name_as_text(folder):
    html = (folder / "report.html").read_text(encoding="utf-8")
    assert [source[:5] for source in re.findall(r'(?:src|href)="([^"]*)"', html)] == ["data:"] * 4
    assert NAME not in html and "&lt;img src=x" in html
    assert html.count("No data. No metrics endpoint was given.") == 2


def test_the_page_of_a_search_lists_its_rates():
    result = search(load_test(duration=1), lambda test: made_up(test, lambda *_: reply(test.rate / 2.1)))
    assert "<td>400.0</td>" in page(result).partition("Rates tried")[2]


def test_an_old_report_is_removed_unless_it_is_the_baseline(tmp_path):
    for name in ("report.json", "junit.xml", "report.html", "notes.txt"):
        (tmp_path / name).touch()
    clear_folder(tmp_path, keep=Path("report.json"))
    assert {file.name for file in tmp_path.iterdir()} == {"report.json", "notes.txt"}


def test_a_folder_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match="Give --report a folder that you can write"):
        clear_folder(tmp_path / "file" / "report", keep=None)

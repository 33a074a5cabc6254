import pytest

from tritonpack_client import BadInput
from tritonpack_client.samples import BadRow, open_samples, read_samples, stream_samples
from tritonpack_client.tasks import CLASSIFY, QA

ROWS = [({"text": 'A "good", long; film'}, "yes"), ({"text": "Café 好"}, "no")]


def write(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '```csv\ntext,label\n"A ""good"", long; film",yes\nCafé 好,no\n```'),
        (
            "a.CSV",
            '\ufeffsep=;\r\nMy export\r\n\r\n Label ;TEXT;\r\nyes;"A ""good"", long; film";\r\n;;\r\nno;Café 好;\r\n',
        ),
        ("a.csv", 'id, text, label\r1, "A ""good"", long; film", yes\rid, text, label\r2, Café 好, no\r'),
        ("a.tsv", 'text\tlabel\nA "good", long; film\tyes\n\nCafé 好\tno\n'),
        ("a.txt", 'text\tlabel\n"A ""good"", long; film"\tyes\nCafé 好\tno\n'),
        ("a.jsonl", '\n{"Text": "A \\"good\\", long; film", "label": "yes"}\r\n\n{"text": "Café 好", "label": "no"}'),
    ],
)
def test_files_as_people_save_them(name, content, tmp_path):
    assert [(row.inputs, row.truth) for row in read_samples(write(tmp_path, name, content), CLASSIFY)] == ROWS


def test_plain_text_is_never_split(tmp_path):
    found = read_samples(write(tmp_path, "a.txt", 'text\n"one", two\tthree\u2028four\n\n'), CLASSIFY)
    assert [row.inputs["text"] for row in found] == ["text", '"one", two\tthree\u2028four']


def test_an_unquoted_tsv_keeps_its_quotes(tmp_path):
    found = read_samples(write(tmp_path, "a.tsv", 'text\tlabel\n"Wow" he said\t1\n"never closed\t0\nlast\t1'), CLASSIFY)
    assert [row.inputs["text"] for row in found] == ['"Wow" he said', '"never closed', "last"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text\nfirst\n"never closed\nlast\n'),
        ("a.csv", "text\nfirst\nnot, quoted\nlast\n"),
        ("a.txt", b"\nfirst\ncaf\xe9\nlast\n"),
        ("a.jsonl", '\n{"text": "first"}\n{"text": 3}\n{"text": "last"}'),
        ("a.jsonl", '\n{"text": "first"}\n' + "[" * 100_000 + '\n{"text": "last"}'),
    ],
    ids=range(5),
)
def test_a_bad_row_spoils_no_other(name, content, tmp_path):
    with open_samples(write(tmp_path, name, content)) as file:
        first, bad, last = stream_samples(file, CLASSIFY)
    assert (first.inputs["text"], type(bad), bad.line, last.inputs["text"]) == ("first", BadRow, 3, "last")


@pytest.mark.parametrize(
    ("name", "content", "task", "message"),
    [
        ("a.csv", "sentence,label\na,b", CLASSIFY, "no header row with text"),
        ("a.txt", "a question", QA, "no header row with question and context"),
        ("a.csv", "text,Text\na,b", CLASSIFY, "two columns named text"),
        ("a.csv", "text\na".encode("utf-16"), CLASSIFY, "Save it as CSV in UTF-8"),
        ("a.json", '[{"text": "a"}]', CLASSIFY, "JSON Lines"),
        ("a.txt", "\n \n", CLASSIFY, "no rows"),
    ],
)
def test_what_is_unclear_is_refused(name, content, task, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        read_samples(write(tmp_path, name, content), task)

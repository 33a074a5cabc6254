import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import checkpoints
from tritonpack_ensemble.tokenizer import Tokenizer

WORDS = st.sampled_from(["the", "film", "电影", "   ", "\n", "antidisestablishment" * 7, "🙂", "it's", " " * 200])
TEXT = st.lists(WORDS, max_size=60).map(" ".join)
QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@pytest.fixture(scope="module", params=["bert", "roberta", "xlm-roberta"])
def both(request, tmp_path_factory):
    reference, file = checkpoints.make_tokenizer(request.param), tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"
    reference.backend_tokenizer.save(str(file))
    return Tokenizer(file, 24, cut_left=False), reference


@QUICK
@given(first=TEXT, second=TEXT)
def test_texts_and_pairs_are_cut_as_transformers_cuts_them(both, first, second):
    ours, reference = both
    for found, texts in ((ours.cut([first]), [[first]]), (ours.cut_pairs([first], [second]), [[first], [second]])):
        ((sequence, truncated),) = found
        assert sequence.ids == reference(*texts, truncation=True, max_length=24).input_ids[0]
        assert truncated == (len(reference(*texts).input_ids[0]) > 24)


@QUICK
@given(length=st.integers(0, 200), question=st.none() | st.lists(st.just(7), max_size=15))
def test_windows_cover_every_token_and_overlap(both, length, question):
    ids = list(range(100, 100 + length))
    covered = 0
    for sequence, window in zip(*both[0].windows(ids, question), strict=True):
        assert len(sequence.ids) == window.length <= 24
        assert sequence.ids[window.lead :][: window.size] == ids[window.first :][: window.size]
        assert window.first < covered < window.first + window.size or not window.first
        covered = window.first + window.size
    assert covered == length

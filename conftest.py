"""The order of the test files, and the mark of tests that need the machine to themselves."""

# Several workers end together only if the longest files start first.
_LONGEST = (
    "tests/image/test_images.py",
    "tests/manual/test_manual.py",
    "tests/deploy/test_canary.py",
    "tests/deploy/test_deploy.py",
    "tests/chart/test_traffic.py",
    "tests/chart/test_release.py",
    "tests/deploy/test_preflight.py",
    "tests/tritonpack/test_supervisor.py",
    "tests/tritonpack/test_real_models.py",
    "tests/translation/test_t5_small.py",
    "tests/image/test_make.py",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "quiet: measures latency or races a server, so CI runs nothing beside it")


def pytest_collection_modifyitems(items):
    places = {file: place for place, file in enumerate(_LONGEST)}
    items.sort(key=lambda item: places.get(item.nodeid.partition("::")[0], len(places)))

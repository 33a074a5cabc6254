"""Copying a repository or bundles from S3 or GCS into a folder, whole or not at all."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

from obstore.exceptions import BaseError
from obstore.store import ObjectStore, from_url

from tritonpack.bundle import SUFFIX
from tritonpack.bundle.envelope import check
from tritonpack.errors import BundleError, RepositoryError
from tritonpack.repository.layout import CONFIG, live_number, models, versions
from tritonpack.scratch import locked, scratch
from tritonpack_ensemble.errors import LoadError
from tritonpack_ensemble.manifest import MANIFEST, STEPS, TOKENIZER

_RECORD = ".fetched"
"""Names the folders that an earlier fetch wrote. Only those are ever replaced."""
_BYSTANDER = re.compile(r"\.|lost\+found$")
"""Never a model: what is hidden, such as a killed fetch's staging folder, and a volume's own folder."""
_URL = re.compile(r"(s3|gs)://[\w.-]+(/[^?#]*)?", re.IGNORECASE)
_ADVICE = {
    "s3": "Check the URL, AWS_REGION, and that the AWS_* credentials or the pod's role may list and read the bucket.",
    "gs": "Check the URL, and that the GOOGLE_* credentials or the pod's identity may list and read the bucket.",
}


def fetch(urls: Sequence[str], folder: Path) -> list[str]:
    """Returns the bundles' file names, or the names that a repository's clients can call."""
    if not all(map(_URL.fullmatch, urls)):
        # It is not quoted, since it may hold a password or a signature.
        raise RepositoryError("Write the URL as s3://BUCKET/FOLDER or gs://BUCKET/FOLDER, with no credentials in it.")
    bundles = all(PurePosixPath(url).parts[2:] and url.endswith(SUFFIX) for url in urls)
    if not bundles and len(urls) > 1:
        raise RepositoryError(f"Give one repository's URL, or only URLs that end in {SUFFIX}.")
    _tidy_settings()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder = folder.resolve()
        with locked(folder), scratch(folder) as staging:
            return _fetch_bundles(urls, folder, staging) if bundles else _fetch_repository(urls[0], folder, staging)
    except OSError as error:
        raise RepositoryError(
            f"{folder} could not be written ({error.strerror}). Give a writable folder with room for the models."
        ) from None


def _fetch_repository(url: str, folder: Path, staging: Path) -> list[str]:
    earlier = _earlier(folder)
    copy = staging / "new"
    _download(url, copy)
    if fault := incomplete(copy):
        raise RepositoryError(
            f"{url} is not a whole repository: {fault}. Upload it again, or wait for the upload to end."
        )
    _replace(folder, earlier, copy)
    return list(models(folder))


def _fetch_bundles(urls: Sequence[str], folder: Path, staging: Path) -> list[str]:
    """They stay sealed, so no key is needed. None is put in place until all are whole."""
    named = {PurePosixPath(url).name: url for url in urls}
    if len(named) < len(set(urls)):
        raise RepositoryError("Two of the bundles have the same file name. Rename one, or fetch it to another folder.")
    for name, url in named.items():
        with (staging / name).open("wb") as file:
            file.writelines(_chunks(url, _store(url, url.rpartition("/")[0]), PurePosixPath(name)))
        try:
            check(staging / name)
        except BundleError as error:
            raise BundleError(str(error).replace(str(staging / name), url)) from None
    for name in named:
        (staging / name).replace(folder / name)
    return list(named)


def incomplete(repository: Path) -> str | None:
    """The first thing that a copy of a repository lacks, or that is not as it was built."""
    whole = versions(repository)
    known = {version.file(name) for version in whole for name in (MANIFEST, TOKENIZER)}
    for name in (MANIFEST, TOKENIZER):
        if stray := sorted(set(repository.glob(f"*/1/{name}")) - known):
            return f"the rest of the version that {stray[0].parts[-3]} belongs to is missing"
    for version in whole:
        live = live_number(repository, version.name)
        if not any((each.name, each.number) == (version.name, live) for each in whole):
            return f"the live version of {version.name} is missing"
        try:
            manifest = version.manifest()
            for name in manifest.hashes:
                version.checked(name, manifest)
        except LoadError as error:
            return str(error).removeprefix(f"{repository}/").partition(". ")[0]
        routes = version.routes(manifest)
        needed = [f"{version.name}/{live}", f"{version.model}/1"]
        needed += [f"{version.step(step)}/{file}" for step in STEPS for file in (CONFIG, "1/model.py")]
        needed += [f"{route}/{file}" for route in routes for file in (CONFIG, "1")]
        if missing := [path for path in needed if not (repository / path).exists()]:
            return f"{missing[0]} is missing"
    return None


def _tidy_settings() -> None:
    """A Secret made from a file keeps its line end. obstore aborts on that, and on an endpoint that is no URL."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
        os.environ[name] = value = os.environ[name].strip("\ufeff \t\r\n")
        if name.startswith("AWS_ENDPOINT") and not re.fullmatch(r"https?://[][\w.:/-]+", value, re.ASCII):
            raise RepositoryError(f"{name} is not a URL. Write it as https://HOST or http://HOST:PORT.")
        if name.startswith("AWS_") and not value.isprintable():
            raise RepositoryError(f"{name} holds a line break or a control character. Set it to the value alone.")


def _earlier(folder: Path) -> set[str]:
    record = folder / _RECORD
    ours = set(record.read_text(encoding="utf-8").splitlines()) if record.exists() else set()
    present = {entry.name for entry in folder.iterdir() if not _BYSTANDER.match(entry.name)}
    if others := present - ours:
        raise RepositoryError(f"{folder} holds {min(others)}, which fetch did not write. Give a new or empty folder.")
    return present


def _store(url: str, prefix: str) -> ObjectStore:
    with _store_errors(url):
        return from_url(
            prefix,
            # By default a whole download has 30 s. Here only a stall ends it.
            # Plain HTTP is used only where the user has named an http:// endpoint.
            client_options={"timeout": "1d", "read_timeout": "30s", "allow_http": True},
            retry_config={"max_retries": 5},
        )


def _download(url: str, copy: Path) -> None:
    store = _store(url, url)
    with _store_errors(url):
        # The listing fails on a key with an empty, "." or ".." part, so none leads out of the folder.
        sizes = {PurePosixPath(each["path"]): each["size"] for page in store.list() for each in page}
    if not any(key.parts[1:] == ("1", MANIFEST) for key in sizes):
        raise RepositoryError(f"{url} holds no built model. Give the folder that holds NAME, NAME_v1 and their steps.")
    # Consoles and FUSE drivers store a folder as an empty object.
    folders = {parent for key in sizes for parent in key.parents}
    for key in sorted(sizes.keys() - folders):
        if PurePosixPath(key.parts[0], CONFIG) in sizes and not _BYSTANDER.match(key.parts[0]):
            (copy / key).parent.mkdir(parents=True, exist_ok=True)
            with (copy / key).open("wb") as file:
                file.writelines(_chunks(url, store, key) if sizes[key] else ())


def _chunks(url: str, store: ObjectStore, key: PurePosixPath) -> Iterator[bytes]:
    with _store_errors(url):
        yield from store.get(str(key)).stream()


@contextmanager
def _store_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (BaseError, ValueError, FileNotFoundError) as error:
        # A request's query, a refusal's body and a quoted key file can each hold a secret.
        cause = re.sub(r"\?\S*", "", re.split(r'[<{\n]|string "', str(error))[0]).rstrip(": .")
        code = re.search(r"<Code>(\w+)</Code>", str(error))
        raise RepositoryError(
            f"{url} could not be read: {cause}{f' ({code[1]})' if code else ''}. {_ADVICE[url[:2].lower()]}"
        ) from None


def _replace(folder: Path, earlier: set[str], copy: Path) -> None:
    new = {entry.name for entry in copy.iterdir()}
    # Recorded first, so that a fetch that is killed among the renames can be run again.
    record = copy.with_name(_RECORD)
    record.write_text("".join(f"{name}\n" for name in sorted(earlier | new)), encoding="utf-8")
    record.replace(folder / _RECORD)
    old = copy.with_name("old")
    old.mkdir()
    with ExitStack() as undo:
        for names, source, target in ((earlier, folder, old), (new, copy, folder)):
            for name in names:
                (source / name).rename(target / name)
                undo.callback((target / name).rename, source / name)
        undo.pop_all()

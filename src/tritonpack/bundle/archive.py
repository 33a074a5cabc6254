"""The compressed tar archive inside a bundle: a few data files with plain names, and nothing that could be run."""

import io
import re
import tarfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import zstandard

from tritonpack.bundle.envelope import CHUNK

_LEVEL, _FASTEST = 1, -100
"""Weights have few repeats, so higher levels gain under 1%. At the fastest, they unpack as fast as they are copied."""
_WORTH_UNPACKING = 0.9
"""fp32 weights shrink by 8%, and undoing that would be a quarter of the time that their bundle takes to open."""
_NAME = re.compile(r"\w[\w.-]{0,80}\.(json|npz|onnx|weights)", re.ASCII)
"""Triton imports from the folders that these go to."""
_MOST_FILES = 100


class Unfit(Exception):
    """The message ends the sentence "The bundle is refused, since it ..."."""


class _Frames(io.RawIOBase):
    """Each write becomes a Zstandard frame."""

    def __init__(self, sink: BinaryIO) -> None:
        self._sink, self._written = sink, 0
        self._small, self._quick = (zstandard.ZstdCompressor(level) for level in (_LEVEL, _FASTEST))

    def write(self, chunk: Any) -> int:
        frame = self._small.compress(chunk)
        self._sink.write(frame if len(frame) < _WORTH_UNPACKING * len(chunk) else self._quick.compress(chunk))
        self._written += len(chunk)
        return len(chunk)

    def tell(self) -> int:
        return self._written


def size_of(content: Path | bytes) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def write_archive(files: Mapping[str, Path | bytes], sink: BinaryIO) -> None:
    """No owner or time is stored, so the same files give the same bytes."""
    with tarfile.TarFile(mode="w", fileobj=_Frames(sink), format=tarfile.GNU_FORMAT, copybufsize=CHUNK) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = size_of(content)
            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
                archive.addfile(member, file)


def read_archive(source: BinaryIO, place: Callable[[str], Path], most_bytes: int) -> set[str]:
    """Writes each file to its `place`, and returns their names."""
    names: set[str] = set()
    room = most_bytes
    try:
        with zstandard.ZstdDecompressor().stream_reader(
            source, CHUNK, read_across_frames=True, closefd=False
        ) as stream:
            # TarFile would read an extended header of any size into memory, before a filter could refuse it.
            while (block := stream.read(tarfile.BLOCKSIZE)) != bytes(tarfile.BLOCKSIZE):
                member = tarfile.TarInfo.frombuf(block, "ascii", "replace")
                _admit(member, names)
                if not 0 <= member.size <= room:
                    raise Unfit(f"unpacks to more than the {most_bytes:,} bytes that it states")
                room -= member.size
                names.add(member.name)
                with place(member.name).open("xb") as file:
                    for done in range(0, member.size, CHUNK):
                        chunk = stream.read(wanted := min(CHUNK, member.size - done))
                        if len(chunk) < wanted:
                            raise Unfit(f"ends inside {member.name}")
                        file.write(chunk)
                stream.read(-member.size % tarfile.BLOCKSIZE)
    except (tarfile.TarError, zstandard.ZstdError):
        raise Unfit("holds no whole archive") from None
    return names


def _admit(member: tarfile.TarInfo, names: set[str]) -> None:
    name = ascii(member.name)
    if member.type != tarfile.REGTYPE:
        raise Unfit(f"holds {name}, which is a link or otherwise no plain file")
    if "/" in member.name:
        raise Unfit(f"holds the path {name}, which leaves its folder")
    if not _NAME.fullmatch(member.name):
        raise Unfit(f"holds {name}, which is none of a model's data files")
    if member.name in names:
        raise Unfit(f"holds {name} twice")
    if len(names) == _MOST_FILES:
        raise Unfit(f"holds more than {_MOST_FILES} files")

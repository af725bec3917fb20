"""The files of an NNEF model, in a folder or in a tar archive that is read in place."""

from __future__ import annotations

import gzip
import io
import posixpath
import tarfile
import zlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO, Any

from ...errors import InputError

GRAPH_FILE = "graph.nnef"
QUANTIZATION_FILE = "graph.quant"

# Trained weights barely compress; the allowance is for small test models that are full of zeros.
EXPANSION_ALLOWANCE = 256 * 2**20
EXPANSION_RATIO = 20
MAX_MEMBERS = 100_000

MEMBER_SUFFIXES = (".nnef", ".quant", ".dat", ".tar", ".tgz")


class _ArchiveLimit:
    """How many more bytes archives may expand to. Those inside another one share its limit."""

    def __init__(self, stored: int) -> None:
        self.remaining = EXPANSION_ALLOWANCE + EXPANSION_RATIO * stored


class Container(ABC):
    """Files are known by their paths from the folder of the graph file, which they cannot leave."""

    graph_file = GRAPH_FILE
    limit: _ArchiveLimit

    @abstractmethod
    def describe(self, name: str) -> str:
        """How to name the file in a message."""

    @abstractmethod
    def _content(self, name: str) -> bytes | None: ...

    def submodel(self, label: str) -> Container:
        """The model in the folder `label`, or in an archive of that name."""
        for name in (f"{label}.nnef.tgz", f"{label}.nnef.tar"):
            if content := self.find(name):
                return _unpacked(io.BytesIO(content), self.describe(name), self.limit)
        return _Subfolder(self, label)

    def find(self, name: str) -> bytes | None:
        inside = posixpath.normpath(name.lstrip("/"))
        if inside.split("/")[0] == ".." or "\0" in inside:
            raise InputError(f"{name!r} is outside the model's folder")
        return self._content(inside)

    def read(self, name: str) -> bytes:
        content = self.find(name)
        if content is None:
            raise InputError(f"{self.describe(name)} is missing")
        _refuse_stand_in(content, self.describe(name))
        return content

    def text(self, name: str) -> str:
        try:
            return self.read(name).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{self.describe(name)}: byte {error.start} is not UTF-8") from None


def _refuse_stand_in(start: bytes, name: str) -> None:
    if not start:
        raise InputError(f"{name} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer; run `git lfs pull`")


def open_container(path: Path) -> Container:
    if path.is_dir():
        return _Folder(path, GRAPH_FILE)
    try:
        with path.open("rb") as file:
            start = file.peek(512)
            _refuse_stand_in(start, str(path))
            # Exporters also call an archive `model.nnef`. Tar and gzip headers have zeros in them.
            if path.suffix.lower() == ".nnef" and b"\0" not in start[:512]:
                return _Folder(path.parent, path.name)
            return _unpacked(file, str(path), _ArchiveLimit(path.stat().st_size))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


class _Folder(Container):
    def __init__(self, folder: Path, graph_file: str) -> None:
        self.folder = folder
        self.graph_file = graph_file
        self.limit = _ArchiveLimit(0)

    def describe(self, name: str) -> str:
        return str(self.folder / name.lstrip("/"))

    def _content(self, name: str) -> bytes | None:
        path = self.folder / name
        try:
            if not path.is_file():
                return None
            target = path.resolve()
            # In a hub cache every file, the graph included, is a link into one folder of blobs.
            blobs = (self.folder / self.graph_file).resolve().parent
            if target.parent != blobs and not target.is_relative_to(self.folder.resolve()):
                raise InputError(f"{path} is a link to a file outside the model's folder")
            return target.read_bytes()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None


class _Subfolder(Container):
    def __init__(self, parent: Container, folder: str) -> None:
        self.parent, self.folder, self.limit = parent, folder, parent.limit

    def describe(self, name: str) -> str:
        return self.parent.describe(posixpath.join(self.folder, name.lstrip("/")))

    def _content(self, name: str) -> bytes | None:
        return self.parent.find(posixpath.join(self.folder, name))


class _Archive(Container):
    def __init__(self, name: str, members: dict[str, bytes], limit: _ArchiveLimit) -> None:
        self.name, self.members, self.limit = name, members, limit

    def describe(self, name: str) -> str:
        return f"{self.name}/{name.lstrip('/')}"

    def _content(self, name: str) -> bytes | None:
        return self.members.get(name)


def _unpacked(file: IO[bytes], name: str, limit: _ArchiveLimit) -> Container:
    try:
        members = _read_members(file, name, limit)
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, ValueError) as error:
        raise InputError(f"{name} is cut short, or is not a tar or tgz: {error}") from None
    graphs = [member for member in members if posixpath.basename(member) == GRAPH_FILE]
    if not graphs:
        raise InputError(f"{name} holds no {GRAPH_FILE}")
    # `tar czf model.tgz model` puts everything one folder down.
    root = posixpath.dirname(min(graphs, key=lambda member: member.count("/")))
    return _Subfolder(_Archive(name, members, limit), root)


def _read_members(file: IO[bytes], name: str, limit: _ArchiveLimit) -> dict[str, bytes]:
    # The content decides, not the name: many a .tgz is a plain tar.
    compressed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    stream = _Bounded(gzip.GzipFile(fileobj=file) if compressed else file, limit.remaining, name)
    members: dict[str, bytes] = {}
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_Member) as archive:
        for count, member in enumerate(archive):
            if count == MAX_MEMBERS:
                raise InputError(f"{name} has more than {MAX_MEMBERS:,} members")
            path = posixpath.normpath(member.name).lstrip("/")
            if not path.endswith(MEMBER_SUFFIXES):
                continue
            if member.islnk() and (original := members.get(posixpath.normpath(member.linkname))):
                members[path] = original
            elif member.isfile() and not member.issparse():
                content = archive.extractfile(member)
                members[path] = content.read() if content else b""
    limit.remaining -= stream.tell()
    return members


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: Any) -> tarfile.TarInfo:
        """tarfile's hook for subclasses. It comes before a long name is read, piece by piece."""
        archive.fileobj.reach(archive.fileobj.tell() + self.size)
        base: Any = super()
        return base._proc_member(archive)


class _Bounded(io.RawIOBase):
    """A stream that refuses to go past `limit`, before anything there is inflated."""

    def __init__(self, stream: IO[bytes] | gzip.GzipFile, limit: int, archive: str) -> None:
        self.stream, self.limit, self.archive = stream, limit, archive

    def reach(self, position: int) -> None:
        if position > self.limit:
            raise InputError(f"{self.archive} expands to more than {self.limit >> 20:,} MB")

    def read(self, size: int = -1) -> bytes:
        self.reach(self.tell() + size if size >= 0 else self.limit + 1)
        return self.stream.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.reach(offset)
        return self.stream.seek(offset, whence)

    def tell(self) -> int:
        return self.stream.tell()


def member_files(model: Path) -> list[Path]:
    """Those beside a graph file. An archive has none."""
    if not model.is_dir() and model.suffix.lower() != ".nnef":
        return []
    folder = model if model.is_dir() else model.parent
    return [path for path in folder.rglob("*") if path.name.endswith(MEMBER_SUFFIXES)]

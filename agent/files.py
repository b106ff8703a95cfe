"""Small file operations that several parts need. All of them block."""

import hashlib
import io
import json
import os
import shutil
import stat
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

# What reading a damaged zip file raises, besides `OSError`.
BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)


def digest(*values: object) -> str:
    """A SHA-256 over JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def decode(data: bytes, errors: str = "strict") -> str:
    """Text that a person saved: UTF-8, or the UTF-16 and UTF-32 that Windows tools write."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def entry_digest(archive: zipfile.ZipFile, name: str) -> str:
    digest = hashlib.sha256()
    with archive.open(name) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def remembered_digest(path: Path) -> str:
    """For a large file that is asked about in every run, and seldom changes."""
    return _digest_of(path, version_of(path))


def version_of(path: Path | str) -> str | None:
    """Changes with every write to a file, even one that restores its size and time."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@lru_cache(maxsize=2048)
def _digest_of(path: Path, _version: str | None) -> str:
    return file_digest(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`. What is written there becomes `path` in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        remove(partial)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def remove(path: Path) -> None:
    """Remove a file, a link or a tree, if it is there."""
    if path.is_symlink() or not path.is_dir():
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # Go's and Bazel's caches are read-only folders
        path.chmod(stat.S_IRWXU)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def empty_folder(path: Path) -> Path:
    remove(path)
    path.mkdir(parents=True)
    return path


def files_under(folder: Path) -> dict[str, Path]:
    """The files below a folder, by relative path, sorted. A missing folder has none."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in paths}


def size_of(path: Path) -> int:
    """The bytes in a file or a tree, which may be changing meanwhile."""
    total = 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        with suppress(OSError):
            total += file.lstat().st_size
    return total

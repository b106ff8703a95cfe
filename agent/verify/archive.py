"""Reads zip files of unknown origin, in bounded time and memory."""

import io
import os
import struct
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from isal import isal_zlib

from agent.verify.elf import LFS_POINTER

MAX_UNPACKED = 4 << 30  # over the AAR and its JARs
MAX_ENTRY = 1 << 30
MAX_ENTRIES = 100_000  # likewise
MAX_DIRECTORY = 8 << 20
MAX_NESTING = 3  # the AAR, its JARs, and JARs that those carry
MAX_DOCUMENT = 4 << 20  # an entry that is read whole: a class, a manifest, keep rules
_CHUNK = 1 << 20


class ArchiveError(Exception):
    """The archive cannot be read. The message is a whole clause."""

    def __init__(self, message: str, entry: str | None = None) -> None:
        super().__init__(message)
        self.entry = entry


class LimitError(ArchiveError):
    def __init__(self, subject: str, excess: str, entry: str | None = None) -> None:
        super().__init__(f"{subject} is past the gate's limit: {excess}", entry)


class Budget:
    """What an AAR and the archives inside it have used of the limits."""

    def __init__(self) -> None:
        self._used = Counter[str]()

    def spend(self, subject: str, amount: int, limit: int, excess: str) -> None:
        """`excess` says in words that the limit is passed, and so also tells the limits apart."""
        self._used[excess] += amount
        if self._used[excess] > limit:
            raise LimitError(subject, excess)


class _GuardedFile(io.FileIO):
    """`zipfile` reads the directory in one piece, however large it claims to be."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_DIRECTORY:
            raise OverflowError
        return super().read(size)


class Archive:
    """`zipfile` lists the entries. ISA-L inflates them, faster and from several threads."""

    def __init__(self, file: _GuardedFile, name: str, budget: Budget) -> None:
        self.name = name
        self._file = file
        self.entries = self._list(budget)

    @classmethod
    @contextmanager
    def open(cls, path: Path, name: str, budget: Budget) -> Iterator[Self]:
        with _GuardedFile(path) as file:
            yield cls(file, name, budget)

    def _list(self, budget: Budget) -> list[zipfile.ZipInfo]:
        try:
            with zipfile.ZipFile(self._file) as archive:
                entries = archive.infolist()
        except OverflowError:
            excess = f"too many entries (a directory of more than {MAX_DIRECTORY >> 20} MiB)"
            raise LimitError(self.name, excess) from None
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, struct.error):
            raise ArchiveError(f"{self.name} {self._diagnose()}") from None
        budget.spend(self.name, len(entries), MAX_ENTRIES, f"more than {MAX_ENTRIES:,} entries")
        size = sum(entry.file_size for entry in entries)
        excess = f"it unpacks to more than {MAX_UNPACKED >> 30} GiB"
        budget.spend(self.name, size, MAX_UNPACKED, excess)
        for entry in entries:
            self._check_size(entry, MAX_ENTRY)
        return [entry for entry in entries if entry.filename and not entry.is_dir()]

    def _diagnose(self) -> str:
        head = self._read(0, 64)
        if not head:
            return "is empty, so it is not a zip file"
        if head.startswith(LFS_POINTER):
            return "is a Git LFS pointer, not a zip file (run `git lfs pull`)"
        if head.startswith(b"PK"):
            return "is a truncated or corrupt zip file: its directory is missing or damaged"
        if head.lstrip().startswith(b"<"):
            return "is not a zip file but HTML or XML, perhaps a server's error page"
        return "is not a zip file"

    def _check_size(self, entry: zipfile.ZipInfo, limit: int) -> None:
        if entry.file_size > limit:
            excess = f"it unpacks to more than {limit >> 20} MiB"
            raise LimitError(f"{entry.filename} in {self.name}", excess)

    def _read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset) if 0 <= offset < 1 << 62 else b""

    def read(self, entry: zipfile.ZipInfo) -> bytes:
        self._check_size(entry, MAX_DOCUMENT)
        return b"".join(self.chunks(entry))

    def chunks(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        """An entry's content, which must have the size and the checksum that it declares."""
        subject = f"{entry.filename} in {self.name}"
        if entry.flag_bits & 1:
            raise ArchiveError(f"{subject} is encrypted")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ArchiveError(f"{subject} is compressed with a method other than deflate")
        size = checksum = 0
        try:
            for chunk in self._inflated(entry) if entry.compress_type else self._raw(entry):
                size += len(chunk)
                if size > entry.file_size:
                    break
                checksum = isal_zlib.crc32(chunk, checksum)
                yield chunk
        except isal_zlib.error:  # type: ignore[misc]  # its stub calls the class an instance
            size = -1
        if (size, checksum) != (entry.file_size, entry.CRC):
            raise ArchiveError(f"{subject} is truncated or corrupt: wrong size or CRC")

    def _raw(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        header = self._read(entry.header_offset, 30)
        if len(header) < 30 or not header.startswith(b"PK\3\4"):
            return
        offset = entry.header_offset + 30 + sum(struct.unpack_from("<HH", header, 26))
        # Deflate never needs this much; the cap keeps entries from sharing one long stream.
        end = offset + min(entry.compress_size, 2 * entry.file_size + 1024)
        while chunk := self._read(offset, min(_CHUNK // 4, end - offset)):
            offset += len(chunk)
            yield chunk

    def _inflated(self, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        inflater = isal_zlib.decompressobj(-15)
        for data in self._raw(entry):
            while chunk := inflater.decompress(data, _CHUNK):
                yield chunk
                data = inflater.unconsumed_tail
            if inflater.eof:
                return

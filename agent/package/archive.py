"""Writes zip files whose bytes depend on the names and contents alone.

`zipfile` cannot take an entry that is already deflated, and that is the point here: a library or a
large file is compressed once, and is only copied into each archive after that.
"""

import io
import struct
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from agent import files
from agent.errors import PackageError
from agent.threads import chunks

# ISA-L's best. On native code it is six times as fast as zlib's level 6, and 9 % larger.
LEVEL = 3

_ZIP64_SIZE = 0xF000_0000  # below 4 GiB, since deflate can grow its input a little
_ZIP64_COUNT = 0xFFFF
_IN_EXTRA = 0xFFFF_FFFF
_DATE = 2 << 5 | 1  # 1 February 1980, which no time zone moves out of the format's range
_UTF8, _DEFLATE, _UNIX, _MODE = 0x800, 8, 3 << 8, 0o100644 << 16


@dataclass(frozen=True)
class Sums:
    crc: int
    size: int
    deflated_size: int


@dataclass(frozen=True)
class Deflated:
    """A file that starts with a raw deflate stream."""

    path: Path
    sums: Sums


Content = bytes | Path | Deflated


def deflate(
    source: IO[bytes], size: int, out: IO[bytes], on_read: Callable[[bytes], object] = len
) -> Sums:
    from isal import isal_zlib

    compressor = isal_zlib.compressobj(LEVEL, isal_zlib.DEFLATED, -isal_zlib.MAX_WBITS)
    crc, start = 0, out.tell()
    for chunk in chunks(source, size):
        on_read(chunk)
        crc = isal_zlib.crc32(chunk, crc)
        out.write(compressor.compress(chunk))
    out.write(compressor.flush())
    return Sums(crc, size, out.tell() - start)


def below(folder: str, entries: Mapping[str, Content]) -> dict[str, Content]:
    return {f"{folder}/{name}": content for name, content in entries.items()}


def write_zip(path: Path, entries: Mapping[str, Content]) -> None:
    """Write the whole archive or nothing. Blocks."""
    # `JarInputStream` only finds a manifest that comes first.
    names = sorted(entries, key=lambda name: (name != "META-INF/MANIFEST.MF", name))
    with files.replacing(path) as partial, partial.open("wb") as out:
        directory = [_write_entry(out, _encode(name), entries[name]) for name in names]
        start = out.tell()
        out.writelines(directory)
        out.writelines(_end_records(len(directory), start, out.tell()))


def _encode(name: str) -> bytes:
    try:
        return name.encode()
    except UnicodeEncodeError:
        raise PackageError(f"The file name {name!a} is not UTF-8. Rename the file.") from None


def _write_entry(out: IO[bytes], name: bytes, content: Content) -> bytes:
    """Returns the entry's record for the central directory."""
    offset = out.tell()
    if isinstance(content, Deflated):
        sums = content.sums
        out.write(_local_header(name, sums))
        with content.path.open("rb") as file:
            out.writelines(chunks(file, sums.deflated_size))
    else:
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        out.write(_local_header(name, Sums(0, size, 0)))
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source:
            sums = deflate(source, size, out)
        out.seek(offset)
        out.write(_local_header(name, sums))
        out.seek(0, io.SEEK_END)
    return _central_record(name, sums, offset)


def _local_header(name: bytes, sums: Sums) -> bytes:
    large = sums.size >= _ZIP64_SIZE
    extra = struct.pack("<2H2Q", 1, 16, sums.size, sums.deflated_size) if large else b""
    return b"PK\3\4" + _shared_fields(name, sums, extra) + name + extra


def _central_record(name: bytes, sums: Sums, offset: int) -> bytes:
    large = max(sums.size, offset) >= _ZIP64_SIZE
    extra = struct.pack("<2H3Q", 1, 24, sums.size, sums.deflated_size, offset) if large else b""
    head = struct.pack("<4sH", b"PK\1\2", _UNIX | 45)
    tail = struct.pack("<3H2L", 0, 0, 0, _MODE, _IN_EXTRA if large else offset)
    return head + _shared_fields(name, sums, extra) + tail + name + extra


def _shared_fields(name: bytes, sums: Sums, zip64: bytes) -> bytes:
    sizes = (_IN_EXTRA, _IN_EXTRA) if zip64 else (sums.deflated_size, sums.size)
    version = 45 if zip64 else 20
    return struct.pack(
        "<5H3L2H", version, _UTF8, _DEFLATE, 0, _DATE, sums.crc, *sizes, len(name), len(zip64)
    )


def _end_records(count: int, start: int, end: int) -> Iterable[bytes]:
    size = end - start
    if count >= _ZIP64_COUNT or end >= _ZIP64_SIZE:
        yield struct.pack("<4sQ2H2L4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, size, start)
        yield struct.pack("<4sLQL", b"PK\6\7", 0, end, 1)
        count, size, start = 0xFFFF, _IN_EXTRA, _IN_EXTRA
    yield struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, count, count, size, start, 0)

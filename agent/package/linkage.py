"""Which of a target's libraries need which others, read from ELF, Mach-O and PE files."""

import mmap
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from agent.model import AbiResult
from agent.store.cache import Cache
from agent.verify.elf import ElfError, read_elf

_LC_ID_DYLIB = 0xD
_LC_LOADS = {0xC, 0x8000_0018, 0x8000_001F}  # plain, weak and re-exported


@dataclass(frozen=True)
class Names:
    """What a library calls itself, and what it asks the system's linker for."""

    own: str | None = None
    needed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Linkage:
    """Both are by file name."""

    needed: dict[str, tuple[str, ...]]  # as the library spells them
    bundled: dict[str, list[str]]  # the files among them

    def load_order(self, *files: str) -> list[str]:
        """`files` and all that they need, each after its dependencies, as far as cycles allow."""
        order: list[str] = []
        seen: set[str] = set()

        def visit(file: str) -> None:
            if file not in seen:
                seen.add(file)
                for dependency in self.bundled[file]:
                    visit(dependency)
                order.append(file)

        for file in files:
            visit(file)
        return order


def load_names(files: Iterable[str]) -> dict[str, str]:
    """What `NativeLoader.load` calls each file: `core` for libcore.so.1 or core.dll."""
    names: dict[str, str] = {}
    for file in sorted(files, key=lambda file: (len(file), file)):
        match = re.fullmatch(r"(?:lib)?(.+?)(\.so(\.\d+)*|(\.\d+)*\.dylib|\.dll)", file, re.I)
        names[file] = match[1] if match and match[1] not in names.values() else file
    return names


def read_linkage(result: AbiResult, cache: Cache) -> Linkage:
    """Blocks."""
    libraries = sorted(result.libraries.items())
    names = {file: read_names(cache.blob_path(blob)) for file, blob in libraries}

    def key(name: str) -> str:
        base = PurePosixPath(name).name  # @rpath/libcore.dylib
        return base.lower() if result.abi.startswith("win") else base

    files = {key(each.own): file for file, each in names.items() if each.own}
    files |= {key(file): file for file in names}
    return Linkage(
        {file: each.needed for file, each in names.items()},
        {
            file: [files[key(name)] for name in each.needed if files.get(key(name), file) != file]
            for file, each in names.items()
        },
    )


def read_names(path: Path) -> Names:
    """A file that is no library needs nothing. Judging it is for the gate and the smoke test."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[:2] == b"MZ":
                return _pe(data)
            if data[:4] == b"\xca\xfe\xba\xbe":  # universal: its slices link alike
                return _mach_o(data, struct.unpack_from(">L", data, 16)[0])
            if data[:4] == b"\xcf\xfa\xed\xfe":
                return _mach_o(data, 0)
        elf = read_elf(path)
        return Names(elf.soname, tuple(elf.needed))
    except (ElfError, struct.error, ValueError):
        return Names()


def _mach_o(data: mmap.mmap, start: int) -> Names:
    own, needed = None, []
    offset = start + 32
    for _ in range(struct.unpack_from("<L", data, start + 16)[0]):
        command, size, name_at = struct.unpack_from("<3L", data, offset)
        if size < 8:
            raise ValueError("a load command of no size")
        if command == _LC_ID_DYLIB:
            own = _string(data, offset + name_at)
        elif command in _LC_LOADS:
            needed.append(_string(data, offset + name_at))
        offset += size
    return Names(own, tuple(needed))


def _pe(data: mmap.mmap) -> Names:
    (header,) = struct.unpack_from("<L", data, 0x3C)
    count, optional_size, magic = struct.unpack_from("<6xH12xH2xH", data, header)
    optional = header + 24
    sections = [
        struct.unpack_from("<12x3L", data, optional + optional_size + 40 * index)
        for index in range(count)
    ]

    def in_file(address: int) -> int:
        for base, size, offset in sections:
            if base <= address < base + size:
                return int(address - base + offset)
        raise ValueError("an address outside every section")

    (imports,) = struct.unpack_from("<L", data, optional + (120 if magic == 0x20B else 104))
    needed: list[str] = []
    while imports and (name := struct.unpack_from("<12xL", data, in_file(imports))[0]):
        needed.append(_string(data, in_file(name)))
        imports += 20
    return Names(None, tuple(needed))


def _string(data: mmap.mmap, offset: int) -> str:
    return data[offset : offset + 1024].partition(b"\0")[0].decode(errors="replace")

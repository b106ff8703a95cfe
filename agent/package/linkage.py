"""Which of a target's libraries need which others, read from ELF, Mach-O and PE files."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from agent.model import AbiResult
from agent.store.cache import Cache
from agent.verify.elf import ElfError, read_elf


@dataclass(frozen=True)
class Names:
    """What a library calls itself, and what it asks the system's linker for."""

    own: str | None = None
    needed: tuple[str, ...] = ()
    is_program: bool = False  # which is named like a library only so that Android installs it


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
    with suppress(ElfError):
        elf = read_elf(path, symbols=False)
        return Names(elf.soname, elf.needed, elf.is_program)
    for read in (_mach_o, _pe):
        with suppress(Exception):  # neither library says what it raises for a damaged file
            return read(path)
    return Names()


def _mach_o(path: Path) -> Names:
    from macholib.MachO import MachO

    # The slices of a universal file link alike.
    header = MachO(str(path), allow_unknown_load_commands=True).headers[0]
    own = header.id_cmd is not None and header.commands[header.id_cmd][2].rstrip(b"\0")
    needed = tuple(name for _, _, name in header.walkRelocatables())
    return Names(os.fsdecode(own) if own else None, needed)


def _pe(path: Path) -> Names:
    import pefile

    with pefile.PE(path, fast_load=True) as file:
        file.parse_data_directories(pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"])
        # Not `entry.dll`, which hides a name that has a space or is not ASCII.
        names = (file.get_string_at_rva(e.struct.Name) for e in file.DIRECTORY_ENTRY_IMPORT)
        return Names(None, tuple(map(os.fsdecode, names)))

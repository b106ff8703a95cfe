"""What one ABI of an AAR lacks that its other ABIs have."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agent.verify.aar import Library
from agent.verify.java.flows import Flow


class Gap(NamedTuple):
    lacking: list[str]
    wanted: list[str]  # those of them that Java must load, or a library that is there needs
    with_natives: list[str]  # those of them that implement natives, and have no stand-in there
    is_stray: bool  # the folder has none of the libraries that Java calls


def jni_exports(libraries: Iterable[Library]) -> set[str]:
    return {name for library in libraries for name in library.jni_exports}


def find_gaps(
    own: Mapping[str, Mapping[str, Library]],
    folders: Mapping[str, Mapping[str, Library]],
    loads: Mapping[str, Flow],
) -> dict[str, Gap]:
    """`own` has the AAR's libraries by ABI and name, and `folders` those of the whole app."""
    sound = {
        abi: {name: each for name, each in files.items() if each.loadable and name.endswith(".so")}
        for abi, files in own.items()
    }
    natives: dict[str, set[str]] = {}
    for files in sound.values():
        for name, library in files.items():
            natives.setdefault(name, set()).update(library.jni_exports)
    called = {name for name, exports in natives.items() if exports or name in loads}

    def gap(abi: str, names: Iterable[str]) -> Gap:
        lacking = sorted(set(names) - folders[abi].keys())
        needed = {name for each in sound[abi].values() if each.elf for name in each.elf.needed}
        wanted = [n for n in lacking if n in needed or (n in loads and not loads[n].optional)]
        there = jni_exports(folders[abi].values()) if lacking else set()
        with_natives = [n for n in lacking if n not in loads and natives[n] - there]
        is_stray = bool(wanted or with_natives) and bool(called) and called.isdisjoint(folders[abi])
        return Gap(lacking, wanted, with_natives, is_stray)

    # What only a stray folder has is no gap in the others.
    strays = {abi for abi in own if gap(abi, natives).is_stray}
    names = {name for abi in own.keys() - strays for name in sound[abi]}
    gaps = {abi: gap(abi, natives if abi in strays else names) for abi in own}
    return {abi: each for abi, each in gaps.items() if each.lacking}

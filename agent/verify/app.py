"""The AAR as an app would hold it: beside its other AARs, on a device of each ABI."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Literal

from agent.verify import rivals
from agent.verify.aar import Aar, Library
from agent.verify.abi_gaps import Gap, find_gaps
from agent.verify.elf import Elf
from agent.verify.imports import Miss, misses_of
from agent.verify.java.api_levels import ApiLevels, find_table
from agent.verify.java.class_path import ClassPath
from agent.verify.java.loading import Loading
from agent.verify.linker import Linker
from agent.verify.policy import Policy
from agent.verify.system import TARGETS, System

Severity = Literal["error", "warning"]


class App:
    def __init__(self, aar: Aar, others: list[Aar], policy: Policy) -> None:
        self.aar, self.others, self.policy = aar, others, policy
        self.systems = {abi: System(abi, policy.ndk) for abi in TARGETS}
        classes = {name: each for one in (*others, aar) for name, each in one.classes.items()}
        self.class_path = ClassPath(classes)
        self.loading = Loading(self.class_path, aar.classes, aar.manifest.min_sdk)

    def if_complete(self, *, absent_library: bool) -> Severity:
        """The severity of something missing that another of the app's AARs might supply."""
        excused = absent_library and self.policy.has_unread_dependencies
        return "error" if self.policy.strict and not excused else "warning"

    @cached_property
    def api_levels(self) -> ApiLevels | None:
        table = find_table(self.policy.sdk) if self.policy.sdk else None
        return ApiLevels(table) if table else None

    def floor(self, abi: str) -> int:
        """The oldest API level that must load this ABI's libraries."""
        return max(self.aar.manifest.min_sdk, TARGETS[abi].first_api)

    def must_load_before(self, level: int, library: Library) -> bool:
        """Whether a supported device older than `level` loads it: Java may check `SDK_INT`."""
        if (floor := self.floor(library.abi)) >= level:
            return False
        linker = self.linkers[library.abi]
        roots = {scope.root.name for scope in linker.scopes(library)}
        roots.update(linker.brought_by_java.get(library, ()))  # should an earlier load be skipped
        if self.loading.computed_in or not roots <= self.loading.files.keys():
            return True
        return any(self.loading.is_loaded_on(each, roots) for each in (floor, level - 1))

    @cached_property
    def gaps(self) -> dict[str, Gap]:
        folders = {abi: self.folder(abi) for abi in self.aar.abis}
        gaps = find_gaps(self.aar.abis, folders, self.loading.files)
        # Whoever allows some of an ABI's natives to be absent wants the others judged one by one.
        for abi in [abi for abi in gaps if self._allows_some("JNI-MISSING", f"jni/{abi}")]:
            is_stray = gaps[abi].is_stray and bool(gaps[abi].wanted)
            gaps[abi] = gaps[abi]._replace(with_natives=[], is_stray=is_stray)
        return gaps

    def _allows_some(self, rule: str, path: str) -> bool:
        return any(
            replace(each, symbol=None).covers(rule, path, None) for each in self.policy.allow
        )

    def severity_of(self, gap: Gap) -> Severity:
        if gap.wanted and not self.policy.has_unread_dependencies:
            return "error"
        has_natives = any(each.natives for each in self.aar.classes.values())
        is_fatal = bool(gap.with_natives) and has_natives
        return self.if_complete(absent_library=True) if is_fatal else "warning"

    @cached_property
    def abis(self) -> dict[str, dict[str, Library]]:
        """Without a stray folder that is refused as such: its other faults would only distract."""
        refused = {
            abi
            for abi, gap in self.gaps.items()
            if gap.is_stray
            and self.severity_of(gap) == "error"
            and not any(self._allows_some("ABI-SET", f"jni/{abi}/{name}") for name in gap.lacking)
        }
        refused = refused if refused != self.aar.abis.keys() else set()
        return {abi: files for abi, files in self.aar.abis.items() if abi not in refused}

    @property
    def devices(self) -> list[str]:
        """The ABIs that it runs on. An AAR of classes alone runs wherever the others do."""
        return list(self.abis or dict.fromkeys(abi for each in self.others for abi in each.abis))

    def files(self) -> Iterator[Library]:
        for folder in self.abis.values():
            yield from folder.values()

    def libraries(self) -> Iterator[tuple[Library, Elf]]:
        """This AAR's libraries that an app can install and whose header the linker accepts."""
        for library in self.files():
            installed = library.name.endswith(".so") or self.is_loaded(library)
            if library.elf and library.loadable and installed:
                yield library, library.elf

    def is_loaded(self, library: Library) -> bool:
        """Whether the linker is known to open it. Apps also carry mere payloads in jni/."""
        return library.name in self._opened or library.proper_name in self._meant_for_missing

    @cached_property
    def _opened(self) -> set[str]:
        names = set(self.loading.files)
        for library in self.files():
            if library.elf and library.loadable:
                names.update(library.elf.needed)
            if library.jni_exports:
                names.add(library.name)
        return names

    @cached_property
    def _meant_for_missing(self) -> set[str]:
        """Files that are loaded but absent. A misnamed `libx.so.1` or `x.so` may stand for one."""
        return self._opened - {library.name for library in self.files()}

    def folder(self, abi: str) -> dict[str, Library]:
        """The app's libraries for an ABI. Of two copies, this AAR's counts."""
        aars = (*reversed(self.others), self.aar)
        return {name: file for aar in aars for name, file in aar.abis.get(abi, {}).items()}

    def copies(self, abi: str, name: str) -> list[Library]:
        aars = (self.aar, *self.others)
        return [aar.abis[abi][name] for aar in aars if name in aar.abis.get(abi, ())]

    def linker_with(self, abi: str, picks: Mapping[str, Library]) -> Linker:
        files = self.folder(abi) | dict(picks)
        return Linker(files, self.systems[abi], self.loading.orders, bool(self.loading.computed_in))

    @cached_property
    def linkers(self) -> dict[str, Linker]:
        return {abi: self.linker_with(abi, {}) for abi in self.devices}

    def find(self, name: str, needer: Library) -> Library | None:
        return self.linkers[needer.abi].find(name, needer)

    @cached_property
    def misses(self) -> list[Miss]:
        """The imports of this AAR's libraries that some device would not resolve."""
        return [
            miss
            for library, _ in self.libraries()
            for miss in misses_of(self.linkers[library.abi], library, self.floor(library.abi))
            if not miss.level or self.must_load_before(miss.level, library)
        ]

    @cached_property
    def misses_by_pick(self) -> list[tuple[Miss, Library]]:
        return list(rivals.misses_by_pick(self))

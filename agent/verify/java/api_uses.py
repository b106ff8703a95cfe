"""Finds the uses of Android's API that a supported device would reach and not have."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import NamedTuple

from agent.verify.java.api_levels import ApiLevels
from agent.verify.java.backports import is_backported
from agent.verify.java.classfile import Ref
from agent.verify.java.loading import Loading
from agent.verify.java.program import Site

MAX_USERS = 3

# Code that catches one of these is probing for the API.
PROBES = (
    "java/lang/NoSuchMethodError",
    "java/lang/NoSuchFieldError",
    "java/lang/NoClassDefFoundError",
    "java/lang/IncompatibleClassChangeError",
    "java/lang/LinkageError",
)


class Use(NamedTuple):
    method: Ref
    used: Ref
    level: int  # from which Android has it


class ApiUses:
    def __init__(
        self, loading: Loading, levels: ApiLevels, min_sdk: int, *, with_core_library: bool
    ) -> None:
        self._loading, self._path, self._levels = loading, loading.class_path, levels
        self._min_sdk, self._with_core_library = min_sdk, with_core_library
        self.level = cache(self._find_level)

    def reachable(self, classes: Collection[str]) -> dict[Use, int]:
        """Those that no check of `SDK_INT` and no annotation keeps from older devices, each with
        the level of a device that reaches it. A few classes stand for all that use one thing."""
        found: dict[Use, int] = {}
        users: dict[Ref, set[str]] = defaultdict(set)
        for name in classes:
            for use in self._candidates(name, lambda used: len(users[used]) < MAX_USERS):
                if name not in users[use.used] and (api_level := self._device_reaching(use)):
                    users[use.used].add(name)
                    found[use] = api_level
        return found

    def _candidates(self, name: str, is_wanted: Callable[[Ref], bool]) -> Iterator[Use]:
        file = self._path.file(name)
        for index, used in file.references:
            if (level := self.level(used)) and is_wanted(used):
                yield from (Use(method, used, level) for method in file.users_of([index]))
        for used in self.supertypes(name):
            if (level := self.level(used)) and is_wanted(used):
                yield from (
                    Use(each, used, level) for each in file.methods if each.name == "<init>"
                )

    def _device_reaching(self, use: Use) -> int | None:
        """The oldest device catches a missing check, and the last one without it a weak check."""
        for api_level in (self._min_sdk, use.level - 1):
            device = self._loading.device(api_level)
            uses = device.effects(use.method).uses.items()
            sites = (Site(use.method, offset) for offset, used in uses if used == use.used)
            is_used = any(not device.survives(site, PROBES) for site in sites)
            is_inherited = use.used in self.supertypes(use.method.owner)
            if (is_used or is_inherited) and not device.never_runs(use.method, trusting=True):
                return api_level
        return None

    def supertypes(self, name: str) -> list[Ref]:
        """A class cannot be loaded without them."""
        return [Ref(each) for each in self._path.classes[name].outline.supertypes]

    def _find_level(self, ref: Ref) -> int:
        """The API level that it needs; 0 if every supported device has it, or we cannot tell."""
        level = self._listed_level(ref) or 0
        # What an SDK older than the oldest device does not list may have come since.
        is_too_new = self._min_sdk < level and self._min_sdk <= self._levels.newest
        return level if is_too_new and not self._is_backported(ref) else 0

    def _listed_level(self, ref: Ref) -> int | None:
        if ref.owner.startswith("["):
            return self._listed_level(Ref(ref.owner.lstrip("[")[1:-1]))
        if ref.owner not in self._path.classes:
            return self._levels.level_of(ref)
        if not ref.name or ref.name == "<init>":
            return None
        # Our class may inherit it from Android.
        ancestors = self._path.ancestry(ref.owner)
        foreign = [name for name in ancestors if name not in self._path.classes]
        if any(name not in self._levels for name in foreign):
            return None
        levels = (self._levels.member_level(ref._replace(owner=name)) for name in foreign)
        level = min(filter(None, levels), default=0)
        ours = (name for name in ancestors if name not in foreign)
        is_ours = level > self._min_sdk and any(self._is_declared_in(name, ref) for name in ours)
        return None if is_ours else level

    def _is_declared_in(self, name: str, ref: Ref) -> bool:
        file, member = self._path.file(name), ref._replace(owner=name)
        return member in file.methods or member in file.fields

    def _is_backported(self, ref: Ref) -> bool:
        """Also when it is called on a subclass, as `addSuppressed` is on any exception."""
        owners = [a for each in self._path.ancestry(ref.owner) for a in self._levels.ancestry(each)]
        return any(
            is_backported(ref._replace(owner=owner), with_core_library=self._with_core_library)
            for owner in ({ref.owner, *owners} if ref.name else {ref.owner})
        )

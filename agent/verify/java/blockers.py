"""Finds the uses of Android's API that keep a device from ever getting to a load."""

from collections import defaultdict
from collections.abc import Container
from functools import cache, partial
from typing import NamedTuple

from agent.verify.java.api_uses import PROBES, ApiUses, Use
from agent.verify.java.classfile import Ref
from agent.verify.java.control import EXIT, unavoidable_before
from agent.verify.java.loading import Loading, Route, file_of
from agent.verify.java.program import Site

_CATCH_ALL = (*PROBES, "java/lang/Error", "java/lang/Throwable", None)


class _Stretch(NamedTuple):
    """What one method cannot avoid on its way to an instruction."""

    uses: list[Use]
    methods: set[Ref]  # that it runs, initialisers included
    may_turn_away: bool  # it always throws, or it branches on what may be the API level


class Blockers:
    """On a device of one API level."""

    def __init__(self, loading: Loading, api: ApiUses, api_level: int) -> None:
        self._loading, self._path, self._api = loading, loading.class_path, api
        self._api_level, self._device = api_level, loading.device(api_level)
        self._stretch = cache(self._find_stretch)

    def find(self, files: Container[str | None]) -> set[Use]:
        """Those on every way to loading one of the files, and those on a way that starts in an
        initialiser and fail it, which leaves its class of no use."""
        routes_to: dict[str | None, list[Route]] = defaultdict(list)
        for flow, routes in self._loading.routes.items():
            routes_to[file_of(flow)] += routes
        fatal: set[Use] = set()
        for file, routes in routes_to.items():
            found = {route: self._along(route) for route in routes}
            if not any(found.values()):
                continue
            reaches = partial(self._device.reaches, trusting=True)
            taken = {each: found[each] for each in routes if all(map(reaches, each))}
            has_no_way = file in files and all(taken.values())
            for route, uses in taken.items():
                fatal |= uses if has_no_way else uses & self._failing(route[0].method)
        return fatal

    def _failing(self, method: Ref) -> set[Use]:
        """A class with a supertype that is too new was never meant for this device."""
        is_for_newer = any(map(self._api.level, self._api.supertypes(method.owner)))
        if method.name != "<clinit>" or is_for_newer:
            return set()
        return self._along((Site(method, EXIT),))

    def _along(self, route: Route) -> set[Use]:
        """In all that has to run first: the route's own methods as far as their next call, and
        the whole of the methods and initialisers that those cannot avoid."""
        pending = list(route)
        started = {site.method for site in route}
        for index, site in enumerate(route):
            if self._device.survives(site, _CATCH_ALL):
                del pending[index + 1 :]
                break
        found: set[Use] = set()
        while pending:
            uses, methods, may_turn_away = self._stretch(pending.pop())
            if may_turn_away:
                return set()
            found.update(use for use in uses if use.level > self._api_level)
            pending += (Site(method, EXIT) for method in methods - started)
            started |= methods
        return found

    def _find_stretch(self, goal: Site) -> _Stretch:
        device, path, owner = self._device, self._path, goal.method.owner
        effects = device.effects(goal.method)
        offsets = unavoidable_before(effects.graph, goal.offset)
        used = self._api.supertypes(owner) + [
            effects.uses[offset]
            for offset in offsets
            if offset in effects.uses and not device.survives(Site(goal.method, offset), _CATCH_ALL)
        ]
        members = {each for each in used if each.name and each.owner in path.classes}
        classes = {owner, *(each.owner for each in members)}
        methods = {m for m in map(path.resolve, members) if m and not path.is_overridden(m)}
        methods.update(initialiser for name in classes for initialiser in path.initialisers(name))

        returns = any(EXIT in successors for successors in effects.graph.values())
        always_throws = goal.offset == EXIT and bool(effects.graph) and not returns
        branches = goal.offset != EXIT and any(len(effects.graph[at]) > 1 for at in offsets)
        may_check = branches and path.may_check_api_level(classes)
        uses = [Use(goal.method, each, level) for each in used if (level := self._api.level(each))]
        return _Stretch(uses, methods, always_throws or may_check)

"""Which libraries the classes load, by which calls, and in which order."""

from collections.abc import Container, Iterator
from functools import cached_property
from typing import NamedTuple

from agent.verify.java import bytecode, jna
from agent.verify.java.class_path import ClassPath
from agent.verify.java.classfile import Ref
from agent.verify.java.flows import Flow, Sink, trace
from agent.verify.java.program import MAX_DEPTH, STRING, Program, Site

MAX_ROUTES = 64  # for one load
NEWEST_API = 45  # that a check of SDK_INT is expected to name
_PLATFORM_LOADERS = ("java/lang/System", "java/lang/Runtime")
_OTHER_LOADERS = ("com/facebook/soloader/", "com/getkeepsafe/relinker/")

Route = tuple[Site, ...]  # the calls from a method that no class calls, down to the load


class Load(NamedTuple):
    file: str
    optional: bool


def _name_argument(target: Ref) -> Sink | None:
    if target.name != "loadLibrary":
        return None
    kinds = bytecode.signature(target.descriptor)[0]
    if STRING in kinds and target.owner.startswith(_OTHER_LOADERS):
        return Sink(kinds.index(STRING), optional=True)  # they may map it to another
    return Sink(0) if target.owner in _PLATFORM_LOADERS and kinds == [STRING] else None


def file_of(flow: Flow) -> str | None:
    return f"lib{flow.value}.so" if isinstance(flow.value, str) else None


class Loading:
    """What the classes named in `own` load, even through a helper among the others."""

    def __init__(self, class_path: ClassPath, own: Container[str], min_sdk: int) -> None:
        self.class_path, self._own, self._min_sdk = class_path, own, min_sdk
        self.program = Program(class_path)
        self._devices: dict[int, Program] = {}

    def device(self, api_level: int) -> Program:
        if api_level not in self._devices:
            self._devices[api_level] = Program(self.class_path, api_level)
        return self._devices[api_level]

    @cached_property
    def flows(self) -> list[Flow]:
        found = (*trace(self.program, _name_argument, "loadLibrary"), *jna.loads(self.program))
        return [flow for flow in found if flow.source.owner in self._own and self._is_current(flow)]

    def _is_current(self, flow: Flow) -> bool:
        """False for a load that only devices older than minSdkVersion make."""
        if not self.class_path.may_check_api_level(site.method.owner for site in flow.path):
            return True
        levels = range(self._min_sdk, max(self._min_sdk, NEWEST_API) + 1)
        return any(all(map(self.device(level).passes, flow.path)) for level in levels)

    @cached_property
    def files(self) -> dict[str, Flow]:
        """The file names that Java asks for; a load that must succeed is preferred."""
        files: dict[str, Flow] = {}
        for flow in self.flows:
            if (name := file_of(flow)) and (name not in files or files[name].optional):
                files[name] = flow
        return files

    @cached_property
    def computed_in(self) -> list[str]:
        """The methods that load a name which we cannot tell."""
        return sorted({str(flow.source) for flow in self.flows if flow.value is None})

    def is_loaded_on(self, api_level: int, files: Container[str | None]) -> bool:
        """Whether such a device gets as far as loading one of the files."""
        paths = (flow.path for flow in self.flows if file_of(flow) in files)
        return any(all(map(self.device(api_level).reaches, path)) for path in paths)

    @cached_property
    def routes(self) -> dict[Flow, list[Route]]:
        return {flow: self._routes_to(flow) for flow in self.flows}

    def _routes_to(self, flow: Flow) -> list[Route]:
        routes: list[Route] = []
        pending = [flow.path]
        while pending:
            route = pending.pop()
            has_room = len(routes) + len(pending) < MAX_ROUTES and len(route) < 2 * MAX_DEPTH
            passed = {site.method for site in route}
            calls = self.program.calls_of(route[0].method) if has_room else []
            calls = [call for call in calls if call.method not in passed]
            pending += ((call, *route) for call in calls)
            if not calls:
                routes.append(route)
        return routes

    @cached_property
    def orders(self) -> list[tuple[Load, ...]]:
        """For each method that starts loading, what it loads in turn. Any of them may run first."""
        by_start: dict[Ref, list[tuple[Route, Load]]] = {}
        for flow, routes in self.routes.items():
            if file := file_of(flow):
                for route in routes:
                    loads = by_start.setdefault(route[0].method, [])
                    loads.append((route, Load(file, flow.optional)))

        def order(start: Ref, started: set[Ref], depth: int = 0) -> Iterator[Load]:
            started.add(start)
            for route, load in sorted(by_start[start]):
                for initialiser in self._initialisers_along(route):
                    if initialiser in by_start and initialiser not in started and depth < MAX_DEPTH:
                        yield from order(initialiser, started, depth + 1)
                yield load

        return list(dict.fromkeys(tuple(order(start, set())) for start in by_start))

    def _initialisers_along(self, route: Route) -> Iterator[Ref]:
        for method, offset in route:
            uses = sorted(self.program.effects(method).uses.items())
            owners = (method.owner, *(ref.owner for at, ref in uses if at < offset and ref.name))
            for owner in dict.fromkeys(owners):
                yield from self.class_path.initialisers(owner)

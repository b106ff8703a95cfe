"""Follows constants through helpers and arguments, backwards from the calls that matter."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from agent.verify.java.classfile import Ref
from agent.verify.java.interpreter import UNKNOWN, Argument, Item, Setting
from agent.verify.java.program import Program, Site

_CATCH_FAILED_LOAD = (
    None,
    *(
        f"java/lang/{name}"
        for name in ("UnsatisfiedLinkError", "LinkageError", "Error", "Throwable")
    ),
)


class Sink(NamedTuple):
    """The argument of a call that is being traced."""

    slot: int
    optional: bool = False


@dataclass(frozen=True)
class Flow:
    """A value that reaches a sink."""

    value: Item  # None: it is computed
    path: tuple[Site, ...]  # the calls that pass it on, the last of them to the sink
    optional: bool  # the program may do without: it catches the failure, or has a choice

    @property
    def source(self) -> Ref:
        """The method that supplies the value."""
        return self.path[0].method


def trace(program: Program, sink_of: Callable[[Ref], Sink | None], *texts: str) -> list[Flow]:
    """What reaches the calls for which `sink_of` gives an argument, in classes with `texts`."""
    callers = program.class_path.users(lambda ref: bool(sink_of(ref)), *texts)
    pending: list[tuple[tuple[Site, ...], Sink]] = [
        ((site,), sink) for site, target in program.calls_in(callers) if (sink := sink_of(target))
    ]
    flows: set[Flow] = set()
    helpers: set[tuple[Ref, Sink, Site]] = set()
    while pending:
        path, sink = pending.pop()
        site = path[0]
        effects = program.effects(site.method)
        arguments = effects.calls[site.offset].arguments
        values = arguments[sink.slot] if sink.slot < len(arguments) else UNKNOWN
        values -= {Setting.PROPERTY}  # on a phone nobody has set it, so it is no second choice
        optional = sink.optional or len(values) > 1 or effects.asks_device
        optional = optional or program.survives(site, _CATCH_FAILED_LOAD)
        for value in values or UNKNOWN:
            if not isinstance(value, Argument):
                flows.add(Flow(value, path, optional))
            elif (site.method, outer := Sink(value.slot, optional), path[-1]) not in helpers:
                helpers.add((site.method, outer, path[-1]))
                calls = program.calls_of(site.method)
                pending += (((call, *path), outer) for call in calls)
                if not calls:
                    flows.add(Flow(None, path, optional))
    ordered = sorted(flows, key=lambda flow: (flow.path, str(flow.value), flow.optional))
    return [flow for flow in ordered if not program.never_runs(flow.source)]

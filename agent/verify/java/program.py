"""Follows constants through helpers and arguments, backwards from the calls that matter."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from agent.verify.java import bytecode, classfile
from agent.verify.java.classfile import MALFORMED, ClassFile, JavaClass, Ref
from agent.verify.java.interpreter import UNKNOWN, Argument, Interpreter, MethodEffects, Value

MAX_STEPS = 1_000_000  # whatever is not reached by then stays unknown
MAX_DEPTH = 8  # of calls evaluated for their result
_NOT_OVERRIDDEN = classfile.ACC_STATIC | classfile.ACC_FINAL | classfile.ACC_PRIVATE
_STRING = "Ljava/lang/String;"
_PLATFORM_LOADERS = ("java/lang/System", "java/lang/Runtime")
_OTHER_LOADERS = ("com/facebook/soloader/", "com/getkeepsafe/relinker/")


class Sink(NamedTuple):
    """The argument of a call that is being traced."""

    slot: int
    optional: bool = False


@dataclass(frozen=True)
class Flow:
    """A value that reaches a sink."""

    value: str | int | None  # None: it is computed
    source: Ref  # the method that supplies it
    offset: int
    optional: bool  # the program may do without: it catches the failure, or has a choice


class Program:
    def __init__(self, classes: Mapping[str, JavaClass]) -> None:
        self.classes = classes
        self._files: dict[str, ClassFile] = {}
        self._runs: dict[Ref, Interpreter | None] = {}
        self._dead: dict[Ref, bool] = {}
        self._steps = self._depth = 0

    def loads(self) -> list[Flow]:
        """The names passed to `loadLibrary`."""

        def sink(target: Ref) -> Sink | None:
            kinds = bytecode.signature(target.descriptor)[0]
            if _STRING in kinds and target.owner.startswith(_OTHER_LOADERS):
                return Sink(kinds.index(_STRING), optional=True)  # they may map it to another
            return Sink(0) if target.owner in _PLATFORM_LOADERS and kinds == [_STRING] else None

        return self.trace("loadLibrary", sink)

    def trace(self, name: str, sink_of: Callable[[Ref], Sink | None]) -> list[Flow]:
        """What reaches the methods of this name for which `sink_of` gives an argument."""
        flows: set[Flow] = set()
        helpers: set[tuple[Ref, Sink]] = set()
        pending = [
            (run, at, sink)
            for run, at in self._calls_of(name)
            if (sink := sink_of(run.effects.calls[at].target))
        ]
        while pending:
            run, at, sink = pending.pop()
            source, arguments = run.method.ref, run.effects.calls[at].arguments
            values = arguments[sink.slot] if sink.slot < len(arguments) else UNKNOWN
            optional = sink.optional or len(values) > 1 or self._tolerates(run, at)
            for value in values:
                if not isinstance(value, Argument):
                    flows.add(Flow(value, source, at, optional))
                elif (source, outer := Sink(value.slot, optional)) not in helpers:
                    helpers.add((source, outer))
                    callers = [
                        (caller, offset, outer)
                        for caller, offset in self._calls_of(source.name, source.descriptor)
                        if self._resolve(caller.effects.calls[offset].target) == source
                    ]
                    pending += callers
                    if not callers:
                        flows.add(Flow(None, source, at, optional))
        ordered = sorted(flows, key=lambda flow: (flow.source, flow.offset, str(flow.value)))
        return [flow for flow in ordered if not self._never_runs(flow.source)]

    def mentions(self, *texts: str) -> Iterator[JavaClass]:
        """The classes with all these texts in their constant pools, found without parsing."""
        encoded = [text.encode() for text in texts]
        needles = [(len(text) & 0xFFFF).to_bytes(2) + text for text in encoded]
        for java_class in self.classes.values():
            if all(needle in java_class.data for needle in needles):
                yield java_class

    def step(self, cost: int) -> None:
        self._steps += cost
        if self._steps > MAX_STEPS:
            raise ValueError("too costly")  # one of MALFORMED, so the method counts as unknown

    def static_value(self, ref: Ref) -> Value:
        if ref.owner not in self.classes or ref.descriptor not in ("Z", "I", _STRING):
            return UNKNOWN
        file = self._file(ref.owner)
        field = file.fields.get(ref)
        if field is None or not field.flags & classfile.ACC_FINAL:
            return UNKNOWN
        if (constant := file.initial_value(field)) is not None:
            return frozenset({constant})
        return self._effects(Ref(ref.owner, "<clinit>", "()V")).statics.get(ref, UNKNOWN)

    def result_of(self, ref: Ref) -> Value:
        method = self._resolve(ref)
        if method is None:
            return UNKNOWN
        if not self._file(method.owner).methods[method].flags & _NOT_OVERRIDDEN:
            return UNKNOWN  # a subclass may answer otherwise
        return self._effects(method).result

    def _file(self, name: str) -> ClassFile:
        if name not in self._files:
            self._files[name] = ClassFile(self.classes[name].data)
        return self._files[name]

    def _resolve(self, ref: Ref) -> Ref | None:
        """The declaration of a method, which may be inherited."""
        owner: str | None = ref.owner
        for _ in range(32):  # a malformed hierarchy may be a cycle
            if owner is None or owner not in self.classes:
                break
            if (method := ref._replace(owner=owner)) in self._file(owner).methods:
                return method
            owner = self.classes[owner].parent
        return None

    def _calls_of(self, name: str, *also: str) -> Iterator[tuple[Interpreter, int]]:
        for caller in self._callers(lambda target: target.name == name, name, *also):
            if run := self._run(caller):
                calls = run.effects.calls
                yield from ((run, at) for at in calls if calls[at].target.name == name)

    def _callers(self, wanted: Callable[[Ref], bool], *texts: str) -> Iterator[Ref]:
        self._steps += 1 + len(self.classes) // 8
        if self._steps <= MAX_STEPS:
            for java_class in self.mentions(*texts):
                yield from self._file(java_class.name).callers_of(wanted)

    def _never_runs(self, method: Ref, depth: int = 0) -> bool:
        """Whether the classes call a method, but only from code that Android does not reach."""

        def is_it(target: Ref) -> bool:
            return target.name == method.name and self._resolve(target) == method

        def is_harmless(caller: Ref) -> bool:
            run = self._run(caller)
            if run and not any(is_it(call.target) for call in run.effects.calls.values()):
                return True
            return self._never_runs(caller, depth + 1)

        if method not in self._dead and depth < MAX_DEPTH:
            self._dead[method] = False  # the answer for a recursive call
            callers = list(self._callers(is_it, method.name, method.descriptor))
            self._dead[method] = bool(callers) and all(map(is_harmless, callers))
        return self._dead.get(method, False)

    def _effects(self, method: Ref) -> MethodEffects:
        run = self._run(method) if self._depth < MAX_DEPTH else None
        return run.effects if run else MethodEffects()

    def _run(self, method: Ref) -> Interpreter | None:
        """None for a method that is malformed, too costly, or being run already."""
        if method not in self._runs:
            self._runs[method] = None
            self._depth += 1
            try:
                file = self._file(method.owner)
                run = Interpreter(self, file, file.methods[method])
                run.run()
                self._runs[method] = run
            except MALFORMED:
                pass
            finally:
                self._depth -= 1
        return self._runs[method]

    @staticmethod
    def _tolerates(run: Interpreter, at: int) -> bool:
        try:
            return run.effects.asks_device or run.survives_failure(at)
        except MALFORMED:
            return True

"""Runs a method on constants alone, as an Android device would, to see what it passes to whom.

A value is the set of things that it may be, and a branch that the constants rule out is not
taken. That is how a loader's desktop half drops out: `java.vendor` is known on Android.
"""

import operator
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Protocol

from agent.verify.java import bytecode as op
from agent.verify.java.classfile import ACC_STATIC, ClassFile, Member, Ref
from agent.verify.java.control import EXIT, Graph, leads_to


class Argument(NamedTuple):
    """Whatever the caller passed in this slot; `this` is not counted."""

    slot: int


class Setting(Enum):
    PROPERTY = "whatever a system property has been set to, if it has been"


Item = str | int | Ref | Argument | Setting | None  # a Ref is a class; None is anything else
Value = frozenset[Item]
UNKNOWN: Value = frozenset({None})
_MAX_ALTERNATIVES = 8
_GET_PROPERTY = ("java/lang/System", "getProperty")
_JNA_LIBRARY = ("com/sun/jna/NativeLibrary", "getInstance")
_JNA_SYSTEMS = ("isAndroid", "isLinux", "isMac", "isWindows", "isFreeBSD", "isSolaris", "isAIX")
_FOR_NAME = ("java/lang/Class", "forName")
# Loaders look for one of these to recognise Android.
_ALWAYS_THERE = {
    f"android.{name}"
    for name in ("os.Build", "os.Build$VERSION", "os.Process", "util.Log", "content.Context")
} | {"android.app.Activity", "android.app.Application"}
_PROPERTIES = {
    "java.vendor": "The Android Project",
    "java.vendor.url": "http://www.android.com/",
    "java.vm.vendor": "The Android Project",
    "java.vm.name": "Dalvik",
    "java.runtime.name": "Android Runtime",
    "java.specification.vendor": "The Android Project",
    "java.vm.specification.vendor": "The Android Project",
    "os.name": "Linux",
}
_STRING_TESTS: dict[str, Callable[[str, str], bool]] = {
    "equals": operator.eq,
    "areEqual": operator.eq,
    "equalsIgnoreCase": lambda one, other: one.lower() == other.lower(),
    "contains": operator.contains,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
}
_STRING_CLASSES = (
    "java/lang/String",
    "java/lang/Object",
    "java/util/Objects",
    "kotlin/jvm/internal/Intrinsics",
)
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.ge, operator.gt, operator.le)


class World(Protocol):
    """The rest of the program."""

    def step(self, cost: int) -> None: ...
    def static_value(self, ref: Ref) -> Value: ...
    def result_of(self, ref: Ref, arguments: Sequence[Value]) -> Value: ...


class Call(NamedTuple):
    target: Ref
    arguments: tuple[Value, ...]


@dataclass
class MethodEffects:
    calls: dict[int, Call] = field(default_factory=dict)  # by offset
    uses: dict[int, Ref] = field(default_factory=dict)  # methods, fields and classes, by offset
    lambdas: set[Ref] = field(default_factory=set)  # the bodies of those that it makes
    graph: Graph = field(default_factory=dict)
    statics: dict[Ref, Value] = field(default_factory=dict)
    result: Value = frozenset()
    asks_device: bool = False  # it looks at the CPU or the model, so its loads may depend on them


class _Frame(NamedTuple):
    stack: tuple[Value, ...]
    variables: dict[int, Value]  # an absent one is unknown


def only(value: Value) -> Item:
    return next(iter(value)) if len(value) == 1 else None


def _join(one: Value, other: Value) -> Value:
    """The union of two values. It is bounded, so that interpreting a loop comes to an end."""
    if None in one and len(one) > _MAX_ALTERNATIVES:
        return one
    both = one | other
    return both if len(both) <= _MAX_ALTERNATIVES else both | UNKNOWN


class Interpreter:
    def __init__(self, world: World, file: ClassFile, method: Member) -> None:
        self.world, self.file, self.method = world, file, method
        self.code, self.handlers = file.code(method)
        self.effects = MethodEffects()
        self._frames: dict[int, _Frame] = {}
        self._pending: set[int] = set()

    def run(self, arguments: Sequence[Value] = ()) -> MethodEffects:
        """Without `arguments`, each stands for itself."""
        first = 0 if self.method.flags & ACC_STATIC else 1
        slots = range(len(op.signature(self.method.ref.descriptor)[0]))
        values = arguments or [frozenset({Argument(slot)}) for slot in slots]
        if self.code:
            self._reach(0, _Frame((), dict(enumerate(values, first))))
        while self._pending:
            at = min(self._pending)
            self._pending.remove(at)
            self._execute(at)
        return self.effects

    def survives(self, at: int, errors: Container[str | None]) -> bool:
        """Whether the method can return after the instruction throws, by a handler for `errors`."""
        # An inner `finally` or `synchronized` only passes the error on to the next handler.
        targets = [h.target for h in self.handlers if h.start <= at < h.end and h.catches in errors]
        self.world.step(len(targets) * len(self.effects.graph) // 16)
        return any(leads_to(self.effects.graph, target, EXIT) for target in targets)

    def _reach(self, at: int, frame: _Frame) -> None:
        self.world.step(1 + (len(frame.stack) + len(frame.variables)) // 16)
        if old := self._frames.get(at):
            stack = tuple(_join(*pair) for pair in zip(old.stack, frame.stack, strict=True))
            variables = {
                slot: _join(old.variables.get(slot, UNKNOWN), frame.variables.get(slot, UNKNOWN))
                for slot in old.variables.keys() | frame.variables.keys()
            }
            frame = _Frame(stack, variables)
        if frame != old:
            self._frames[at] = frame
            self._pending.add(at)

    def _execute(self, at: int) -> None:
        self.world.step(len(self.handlers) // 16 + len(self._pending) // 16)
        before = self._frames[at]
        opcode, operand, successors = op.decode(self.code, at)
        for handler in self.handlers:
            if handler.start <= at < handler.end and self._may_throw(opcode, operand, before):
                self._reach(handler.target, _Frame((UNKNOWN,), before.variables))
        if (taken := _decide(opcode, before.stack)) is not None:
            successors = (successors[taken],)
        returns = op.IRETURN <= opcode <= op.RETURN
        self.effects.graph.setdefault(at, set()).update([EXIT] if returns else successors)
        variables = before.variables
        if opcode in op.STORES or opcode == op.IINC:
            variables = variables | {operand: UNKNOWN if opcode == op.IINC else before.stack[-1]}
        popped, pushed = self._effect(at, opcode, operand, before)
        if popped > len(before.stack):
            raise IndexError
        after = _Frame((*before.stack[: len(before.stack) - popped], *pushed), variables)
        for successor in successors:
            self._reach(successor, after)

    def _may_throw(self, opcode: int, operand: int, frame: _Frame) -> bool:
        if opcode == op.INVOKESTATIC and self.file.ref(operand)[:2] == _FOR_NAME:
            return not any(only(value) in _ALWAYS_THERE for value in frame.stack[-3:])
        if opcode in (op.LDC, op.LDC_W):
            return isinstance(self.file.constant(operand), Ref)
        return not (opcode in op.NEVER_THROW or op.IFEQ <= opcode <= op.RETURN)

    def _effect(self, at: int, opcode: int, operand: int, frame: _Frame) -> tuple[int, list[Value]]:
        """How many slots the instruction pops, and what it pushes."""
        stack = frame.stack
        if opcode in op.LOADS:
            wide = opcode % 2 == 0
            return 0, [UNKNOWN] * 2 if wide else [frame.variables.get(operand, UNKNOWN)]
        if opcode in op.STORES:
            return 1 + opcode % 2, []
        if op.ICONST_0 - 1 <= opcode <= op.ICONST_0 + 5:
            return 0, [frozenset({opcode - op.ICONST_0})]
        if opcode in (op.BIPUSH, op.SIPUSH):
            return 0, [frozenset({operand})]
        if opcode in (op.LDC, op.LDC_W):
            if isinstance(constant := self.file.constant(operand), Ref):
                self.effects.uses[at] = constant
            return 0, [frozenset({constant})]
        if opcode in (op.ANEWARRAY, op.CHECKCAST, op.INSTANCEOF):
            self.effects.uses[at] = Ref(self.file.class_name(operand))
        if opcode in op.SHUFFLES:
            count, order = op.SHUFFLES[opcode]
            return count, [stack[index - count] for index in order]
        if op.GETSTATIC <= opcode <= op.PUTFIELD:
            self.effects.uses[at] = self.file.ref(operand)
            return self._access(opcode, self.effects.uses[at], stack)
        if op.INVOKEVIRTUAL <= opcode < op.INVOKEDYNAMIC:
            self.effects.uses[at] = self.file.ref(operand)
            return self._invoke(at, opcode, self.effects.uses[at], stack)
        if opcode == op.INVOKEDYNAMIC:
            self.effects.uses[at] = self.file.lambda_type(operand)
            self.effects.lambdas.update(self.file.lambda_bodies(operand))
            return self._invoke(at, opcode, self.file.ref(operand, dynamic=True), stack)
        if op.IRETURN <= opcode < op.RETURN:
            self.effects.result = _join(self.effects.result, stack[-1])
        if opcode == op.MULTIANEWARRAY:
            return operand, [UNKNOWN]
        if opcode == op.IINC or op.IRETURN <= opcode <= op.RETURN:
            return 0, []
        popped, pushed = op.EFFECTS[opcode]
        return popped, [UNKNOWN] * pushed

    def _access(self, opcode: int, ref: Ref, stack: tuple[Value, ...]) -> tuple[int, list[Value]]:
        size, statics = op.width(ref.descriptor), self.effects.statics
        if opcode == op.GETSTATIC:
            self.effects.asks_device |= ref.owner == "android/os/Build"
            initialising = self.method.ref.name == "<clinit>" and ref in statics
            return 0, [statics[ref] if initialising else self.world.static_value(ref)] * size
        if opcode == op.PUTSTATIC:
            statics[ref] = _join(statics.get(ref, frozenset()), stack[-1])
            return size, []
        return (1, [UNKNOWN] * size) if opcode == op.GETFIELD else (1 + size, [])

    def _invoke(
        self, at: int, opcode: int, target: Ref, stack: tuple[Value, ...]
    ) -> tuple[int, list[Value]]:
        kinds, result = op.signature(target.descriptor)
        popped = len(kinds) + (opcode not in (op.INVOKESTATIC, op.INVOKEDYNAMIC))
        inputs, arguments = stack[len(stack) - popped :], stack[len(stack) - len(kinds) :]
        self.effects.calls[at] = Call(target, arguments)
        self.effects.asks_device |= target.name == "is64Bit" or frozenset({"os.arch"}) in arguments
        value = _builtin(target, [only(value) for value in inputs])
        if value is not None:
            return popped, [frozenset({value})]
        if target[:2] == _GET_PROPERTY:
            return popped, [frozenset({Setting.PROPERTY}).union(*arguments[1:])]
        if target[:2] == _JNA_LIBRARY:  # for our purposes, a library is its name
            return popped, list(arguments[:1]) or [UNKNOWN]
        if result not in ("Z", "I", "Ljava/lang/String;"):
            return popped, [UNKNOWN] * op.width(result)
        returned = self.world.result_of(target, arguments) or UNKNOWN
        parts = (arguments[x.slot] if isinstance(x, Argument) else {x} for x in returned)
        return popped, [frozenset().union(*parts)]


def _builtin(target: Ref, inputs: list[Item]) -> str | int | None:
    """The result of a platform method, for those with which loaders recognise Android."""
    if target.owner == "com/sun/jna/Platform" and target.name in _JNA_SYSTEMS:
        return int(target.name == "isAndroid")
    if not inputs or not isinstance(text := inputs[0], str):
        return None
    if target[:2] == _GET_PROPERTY:
        return _PROPERTIES.get(text)
    if target.owner not in _STRING_CLASSES:
        return None
    if target.name in _STRING_TESTS and len(inputs) == 2 and isinstance(inputs[1], str):
        return int(_STRING_TESTS[target.name](text, inputs[1]))
    return {"toLowerCase": text.lower(), "toUpperCase": text.upper()}.get(target.name)


def _decide(opcode: int, stack: tuple[Value, ...]) -> bool | None:
    """Whether a conditional jump is taken; None if that depends on the run."""
    if opcode in (op.IFNULL, op.IFNONNULL) and isinstance(only(stack[-1]), str):
        return opcode == op.IFNONNULL
    if not op.IFEQ <= opcode < op.IF_ACMPEQ:
        return None
    left, right = (only(stack[-1]), 0) if opcode < op.IF_ICMPEQ else map(only, stack[-2:])
    if isinstance(left, int) and isinstance(right, int):
        return bool(_COMPARISONS[(opcode - op.IFEQ) % 6](left, right))
    return None

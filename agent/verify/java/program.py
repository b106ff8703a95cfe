"""The app's classes as they run on Android: what each method does, and which never run."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from agent.verify.java import classfile
from agent.verify.java.class_path import ClassPath
from agent.verify.java.classfile import MALFORMED, Ref
from agent.verify.java.interpreter import UNKNOWN, Interpreter, MethodEffects, Value, only

MAX_DEPTH = 8  # of calls evaluated for their result
STRING = "Ljava/lang/String;"
_NOT_OVERRIDDEN = classfile.ACC_STATIC | classfile.ACC_FINAL | classfile.ACC_PRIVATE
_SDK_INT = Ref("android/os/Build$VERSION", "SDK_INT", "I")


class Site(NamedTuple):
    """One instruction."""

    method: Ref
    offset: int


class Program:
    """With an `api_level`, checks of `SDK_INT` go the way that they do on such a device."""

    def __init__(self, class_path: ClassPath, api_level: int | None = None) -> None:
        self.class_path, self.api_level = class_path, api_level
        self._runs: dict[tuple[Ref, tuple[Value, ...]], Interpreter | None] = {}
        self._never_runs: dict[bool, dict[Ref, bool]] = {False: {}, True: {}}
        self._depth = 0

    def run(self, method: Ref, arguments: tuple[Value, ...] = ()) -> Interpreter | None:
        """None for a method that is malformed, too costly, or being run already."""
        if (key := (method, arguments)) not in self._runs:
            self._runs[key] = None
            self._depth += 1
            try:
                file = self.class_path.file(method.owner)
                run = Interpreter(self, file, file.methods[method])
                run.run(arguments)
                self._runs[key] = run
            except MALFORMED:
                pass
            finally:
                self._depth -= 1
        return self._runs[key]

    def effects(self, method: Ref, arguments: tuple[Value, ...] = ()) -> MethodEffects:
        run = self.run(method, arguments) if self._depth < MAX_DEPTH else None
        return run.effects if run else MethodEffects()

    def calls_in(self, methods: Sequence[Ref]) -> Iterator[tuple[Site, Ref]]:
        """Each call that the methods reach, with its target."""
        for method in methods:
            calls = self.effects(method).calls
            yield from ((Site(method, at), call.target) for at, call in calls.items())

    def calls_of(self, method: Ref) -> list[Site]:
        calls = self.calls_in(self.class_path.callers(method))
        return [site for site, target in calls if self.class_path.is_call_of(method, target)]

    def survives(self, site: Site, errors: Sequence[str | None]) -> bool:
        """Whether the method catches one of these errors there, and carries on."""
        run = self.run(site.method)
        try:
            return run is None or run.survives(site.offset, errors)
        except MALFORMED:
            return True

    def passes(self, site: Site) -> bool:
        """Whether the method, once it runs, can get there."""
        return site.offset in self.effects(site.method).graph

    def reaches(self, site: Site, *, trusting: bool = False) -> bool:
        return self.passes(site) and not self.never_runs(site.method, trusting=trusting)

    def never_runs(self, method: Ref, *, trusting: bool = False) -> bool:
        """Whether the classes use a method, but only from code that this device does not reach.

        The search goes back through its users for one that nothing uses, and the app therefore may.
        With `trusting`, it also ends at code whose author has vouched for its use of the API.
        """
        known = self._never_runs[trusting]
        if method in known:
            return known[method]
        seen: set[Ref] = set()
        is_cut_off = False
        # Each user is run only when its turn comes, since most searches end early.
        pending: list[tuple[Ref, Callable[[Ref], bool] | None]] = [(method, None)]
        while pending:
            each, is_wanted = pending.pop()
            if each in seen:
                continue
            is_dead = known.get(each) or self._is_for_newer_devices(each, trusting)
            if is_dead or (is_wanted and not self._uses(each, is_wanted)):
                is_cut_off = True
                continue
            seen.add(each)
            users, is_wanted = self._users_of(each)
            if not users or each in known:
                known[method] = False
                return False
            pending += ((user, is_wanted) for user in users)
        known |= dict.fromkeys({method, *seen}, is_cut_off)
        return is_cut_off

    def _is_for_newer_devices(self, method: Ref, trusting: bool) -> bool:
        if self.api_level is None:
            return False
        required, vouched_for = self.class_path.promise_of(method)
        return (vouched_for if trusting else required) > self.api_level

    def _users_of(self, method: Ref) -> tuple[list[Ref], Callable[[Ref], bool]]:
        """The methods that seem to use it, and what they must get as far as to do so.

        Callbacks and initialisers have no callers. In a class that the app cannot name, they wait
        for the first use of the class.
        """
        path, owner = self.class_path, method.owner
        callers = [] if method.name == "<clinit>" else path.callers(method)
        if callers or path.classes[owner].outline.flags & classfile.VISIBLE:
            return callers, partial(path.is_call_of, method)

        def is_of_class(ref: Ref) -> bool:
            return ref.owner == owner

        return [each for each in path.users(is_of_class, owner) if each.owner != owner], is_of_class

    def _uses(self, method: Ref, is_wanted: Callable[[Ref], bool]) -> bool:
        run = self.run(method)
        return run is None or any(
            map(is_wanted, (*run.effects.uses.values(), *run.effects.lambdas))
        )

    def _certain_target(self, ref: Ref) -> Ref | None:
        """The method that a call runs, unless a subclass may answer instead."""
        if method := self.class_path.resolve(ref):
            file = self.class_path.file(method.owner)
            is_final = file.flags & classfile.ACC_FINAL or method.name == "<init>"
            if is_final or file.methods[method].flags & _NOT_OVERRIDDEN:
                return method
        return None

    # What the interpreter asks.

    def step(self, cost: int) -> None:
        if not self.class_path.spend(cost):
            raise ValueError("too costly")  # one of MALFORMED, so the method counts as unknown

    def static_value(self, ref: Ref) -> Value:
        if ref == _SDK_INT:
            return frozenset({self.api_level})
        if ref.owner not in self.class_path.classes or ref.descriptor not in ("Z", "I", STRING):
            return UNKNOWN
        file = self.class_path.file(ref.owner)
        field = file.fields.get(ref)
        if field is None or not field.flags & classfile.ACC_FINAL:
            return UNKNOWN
        if (constant := file.initial_value(field)) is not None:
            return frozenset({constant})
        return self.effects(Ref(ref.owner, "<clinit>", "()V")).statics.get(ref, UNKNOWN)

    def result_of(self, ref: Ref, arguments: Sequence[Value]) -> Value:
        if not (method := self._certain_target(ref)):
            return UNKNOWN
        # A helper such as `isAtLeast(26)` answers by its argument.
        are_numbers = all(isinstance(only(each), int) for each in arguments)
        return self.effects(method, tuple(arguments) if are_numbers else ()).result

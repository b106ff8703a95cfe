"""The app's classes: what each declares, and who uses what."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import accumulate, chain

from agent.verify.java.annotations import Promise, promise_in
from agent.verify.java.classfile import ClassFile, JavaClass, Ref

MAX_STEPS = 2_000_000  # whatever is not reached by then stays unknown
MAX_ANCESTORS = 64  # a malformed hierarchy may be a cycle


class ClassPath:
    def __init__(self, classes: Mapping[str, JavaClass]) -> None:
        self.classes = classes
        self._files: dict[str, ClassFile] = {}
        self._callers: dict[Ref, list[Ref]] = {}
        self._steps = 0

    @property
    def is_exhausted(self) -> bool:
        return self._steps > MAX_STEPS

    def spend(self, steps: int) -> bool:
        """Counts work, and says whether there is still room for it."""
        self._steps += steps
        return not self.is_exhausted

    def file(self, name: str) -> ClassFile:
        if name not in self._files:
            self._files[name] = ClassFile(self.classes[name].data)
        return self._files[name]

    def lineage(self, name: str | None) -> list[str]:
        """A class and its superclasses, as far as they are the app's."""
        names: list[str] = []
        while name is not None and name in self.classes and len(names) < MAX_ANCESTORS:
            names.append(name)
            name = self.classes[name].parent
        return names

    def ancestry(self, name: str) -> list[str]:
        """A class with its supertypes and theirs, up to the first ones that are not the app's."""
        names = [name]
        for each in names:
            if each in self.classes and len(names) < MAX_ANCESTORS:
                names += (s for s in self.classes[each].outline.supertypes if s not in names)
        return names

    def resolve(self, ref: Ref) -> Ref | None:
        """The declaration of a method, which may be inherited."""
        methods = (ref._replace(owner=owner) for owner in self.lineage(ref.owner))
        return next((each for each in methods if each in self.file(each.owner).methods), None)

    def initialisers(self, name: str) -> list[Ref]:
        """What runs before the first use of a class, in order."""
        methods = (Ref(owner, "<clinit>", "()V") for owner in reversed(self.lineage(name)))
        return [each for each in methods if each in self.file(each.owner).methods]

    def may_check_api_level(self, names: Iterable[str]) -> bool:
        return any(b"SDK_INT" in self.classes[name].data for name in names)

    def place_of(self, name: str) -> str:
        """A class as people look for it: `a.b.C (C.java)`."""
        source = self.file(name).source_file
        return f"{Ref(name)} ({source})" if source else str(Ref(name))

    def promise_of(self, method: Ref) -> Promise:
        """By its own annotations, or those of its class or of a class around that."""
        file = self.file(method.owner)
        promises = [promise_in(file, file.methods[method].attributes)]
        name = method.owner
        while name:
            if name in self.classes:
                promises.append(promise_in(self.file(name), self.file(name).attributes))
            name = name.rpartition("$")[0]
        return Promise(*map(max, zip(*promises, strict=True)))

    @cached_property
    def _joined(self) -> tuple[bytes, list[int], list[JavaClass]]:
        """One search through all the bytes is many times faster than one through each class."""
        classes = list(self.classes.values())
        ends = list(accumulate(len(each.data) for each in classes))
        return b"".join(each.data for each in classes), ends, classes

    def mentions(self, *texts: str) -> Iterator[JavaClass]:
        """The classes with all these texts in their constant pools. Name the rarest first."""
        encoded = (text.encode() for text in texts)
        first, *rest = ((len(text) & 0xFFFF).to_bytes(2) + text for text in encoded)
        data, ends, classes = self._joined
        start = 0
        while (at := data.find(first, start)) >= 0:
            index = bisect(ends, at)
            if all(needle in classes[index].data for needle in rest):
                yield classes[index]
            start = ends[index]

    def users(self, is_wanted: Callable[[Ref], bool], *texts: str) -> list[Ref]:
        """The methods that seem to use something wanted, in the classes that mention `texts`."""
        found: list[Ref] = []
        if self.spend(1 + len(self._joined[0]) // 50_000):
            for java_class in self.mentions(*texts):
                file = self.file(java_class.name)
                self.spend(len(file.references) // 16)
                found += file.users_of(index for index, ref in file.references if is_wanted(ref))
        return found

    def callers(self, method: Ref) -> list[Ref]:
        """The methods that seem to call this one, or to make a lambda of it."""
        if method not in self._callers:
            is_call = partial(self.is_call_of, method)
            found = (self.users(is_call, each, method.name) for each in self._heirs_of(method))
            self._callers[method] = [*dict.fromkeys(chain.from_iterable(found))]
        return self._callers[method]

    def is_call_of(self, method: Ref, ref: Ref) -> bool:
        return ref.name == method.name and self.resolve(ref) == method

    def is_overridden(self, method: Ref) -> bool:
        heirs = self._heirs_of(method)[1:]
        return any(method._replace(owner=each) in self.file(each).methods for each in heirs)

    def _heirs_of(self, method: Ref) -> list[str]:
        """The classes through which it can be called."""
        heirs = [method.owner]
        for name in heirs if method.name != "<init>" else ():
            heirs += (each for each in self._subclasses.get(name, ()) if each != method.owner)
        return heirs

    @cached_property
    def _subclasses(self) -> dict[str | None, list[str]]:
        subclasses: dict[str | None, list[str]] = {}
        for name, java_class in self.classes.items():
            subclasses.setdefault(java_class.parent, []).append(name)
        return subclasses

"""Decides what a new commit spoils in a build folder without the build tool noticing. Blocks.

A build tool redoes a step when a file that the step has declared is edited. It misses the files
that a step reads undeclared, and a new file that a compiler would now find first.
"""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agent.native.build_graph import BuildGraph, Edge
from agent.recipes.base import Steps
from agent.source.inputs import C_FAMILY
from agent.source.tree import Difference

_NAME = re.compile(r"[\w.+-]+")
_EMBEDS = re.compile(r"incbin|INCBIN|\.include\s")
_RUNS_PROGRAMS = re.compile(r"(?i)execute_process|PATCH_COMMAND|file\s*\(\s*(COPY|ARCHIVE_EX)")
_FLAG_FILE = re.compile(r"(?m)^  FLAGS =(.* )?\"?(@|--config)")
_LINK_COMMAND = re.compile(r"(?m)^  (POST_BUILD|PRE_LINK) = (?!:$)")
_LONGEST_TEXT = 8 << 20


@dataclass(frozen=True)
class Verdict:
    wipe_because: str | None = None
    remove: tuple[Path, ...] = ()  # otherwise, it is enough that these are made again


def judge(graph: BuildGraph, source: Path, changes: Sequence[Difference], steps: Steps) -> Verdict:
    """`source` is already at the new commit, and `graph` still that of the last build."""
    build = _Build(graph, source, steps)
    untracked = [change for change in changes if not build.tracks(change)]
    for change in changes:
        if reason := build.why_spoiled_by(change, is_tracked=build.tracks(change)):
            return Verdict(f"{change.path} changed, and {reason}")
    new_cmake_files = any(str(source / change.path) in build.cmake_files for change in changes)
    if new_cmake_files and (reason := build.why_spoiled_by_cmake_files()):
        return Verdict(f"a CMake file changed, and {reason}")
    remove = []
    # Linkers report nothing of what they read: version scripts, or libraries found through -L.
    if new_cmake_files or untracked or any(map(build.is_named_by_a_link, changes)):
        remove += [Path(p) for e in graph.with_rule("(SHARED|MODULE)_LIBRARY_") for p in e.outputs]
    # CMake's cache keeps the old default of an `option()`, and what `find_path` once found.
    if new_cmake_files or (untracked and steps is Steps.CMAKE):
        remove.append(graph.folder / "CMakeCache.txt")
    return Verdict(remove=tuple(remove))


@dataclass
class _Build:
    graph: BuildGraph
    source: Path
    steps: Steps

    def tracks(self, change: Difference) -> bool:
        return change.is_edit and str(self.source / change.path) in self._declared

    def is_named_by_a_link(self, change: Difference) -> bool:
        return _name_of(change.path) in self._named_by_links

    def why_spoiled_by(self, change: Difference, *, is_tracked: bool) -> str | None:
        name = _name_of(change.path)
        if change.is_link:
            return "the build tool does not look at where a link leads"
        if name in self._read_undeclared:
            return "the build reads it without telling the build tool"
        if is_tracked:
            return None
        if self._unknown_reader:
            return f"{self._unknown_reader} may read it; if none does, add it to `ignore`"
        if name in self._named_by_compiles:
            return "a compiler's flags name it"
        if not change.is_edit and self._could_be_included(change.path):
            return "it can change which header a compiler finds"
        if (
            self.steps is Steps.KNOWN
            and not name.endswith((*C_FAMILY, ".md"))
            and name in self._named_by_cmake
        ):
            return "CMake may have read it" if change.is_edit else None  # a patch, for one
        return None

    def why_spoiled_by_cmake_files(self) -> str | None:
        if self.steps is Steps.KNOWN:
            return None
        if self._unknown_reader:
            return f"what {self._unknown_reader} made may be out of date"
        for path in self.graph.compiled:
            own = _is_in(path, self.graph.folder) and not re.search("/(_deps|CMakeFiles)/", path)
            if own and _name_of(path) not in self._named_by_cmake:
                return f"the generated {os.path.basename(path)} may no longer be generated"
        return None

    @cached_property
    def cmake_files(self) -> set[str]:
        return self._in_source(
            p for edge in self.graph.with_rule("RERUN_CMAKE") for p in edge.inputs
        )

    @cached_property
    def _declared(self) -> frozenset[str]:
        return self.graph.compiled.union(*(edge.inputs for edge in self.graph.edges))

    @cached_property
    def _unknown_reader(self) -> str | None:
        """What may read any file at all."""
        if self.steps is Steps.SCRIPT or not self.graph.edges:
            return "a step of the build"
        if self._embedding_sources:
            return "an assembler"
        if any(_FLAG_FILE.search(edge.variables) for edge in self.graph.with_rule("_COMPILER")):
            return "a compiler with a file of flags"
        if self.steps is Steps.KNOWN:
            return None
        programs = any(_RUNS_PROGRAMS.search(_text(path)) for path in self.cmake_files)
        return "a command of the CMake files" if programs or self._commands else None

    @cached_property
    def _commands(self) -> list[Edge]:
        """CMake's own, such as `rebuild_cache`, end in `.util`."""
        custom = self.graph.with_rule("CUSTOM_COMMAND")
        own = [edge for edge in custom if not any(p.endswith(".util") for p in edge.outputs)]
        return own + [
            e for e in self.graph.with_rule("_LINKER") if _LINK_COMMAND.search(e.variables)
        ]

    @cached_property
    def _embedding_sources(self) -> list[str]:
        sources = (path for edge in self.graph.with_rule("_COMPILER") for path in edge.inputs)
        texts = map(_text, self._in_source([*sources, *self.graph.compiled]))
        return [text for text in texts if _EMBEDS.search(text)]

    @cached_property
    def _read_undeclared(self) -> set[str]:
        """The names that an assembler's input, a command or a command's script mentions."""
        embedded = re.findall(r"(?i)(?:incbin|\.include)\b.*", "\n".join(self._embedding_sources))
        names = _names_in(embedded)
        for edge in self._commands if self.steps is not Steps.KNOWN else ():
            named = re.findall(rf"{re.escape(str(self.source))}/[^\s\"']+", edge.variables)
            scripts = self._in_source([*named, *edge.inputs])
            declared = set(map(_name_of, edge.inputs))
            names |= _names_in([edge.variables, *map(_text, scripts)]) - declared
        return names

    @cached_property
    def _named_by_compiles(self) -> set[str]:
        variables = "".join(edge.variables for edge in self.graph.with_rule("_COMPILER"))
        return _names_in(set(re.findall(r"(?m)^  (?:FLAGS|DEFINES) =.*", variables)))

    @cached_property
    def _named_by_links(self) -> set[str]:
        return _names_in(edge.variables for edge in self.graph.with_rule("_LINKER"))

    @cached_property
    def _named_by_cmake(self) -> set[str]:
        return _names_in(map(_text, self.cmake_files))

    def _could_be_included(self, path: str) -> bool:
        """Whether an object that is left alone could now find this file, or no longer."""
        if str(self.source / path) in self._declared and not (self.source / path).exists():
            return _name_of(path) in self._probed  # otherwise, the build tool misses it and acts
        return _name_of(path) in self._probed or _name_of(path) in self._included

    @cached_property
    def _included(self) -> set[str]:
        sources = {path for edge in self.graph.with_rule("_COMPILER") for path in edge.inputs}
        return set(map(_name_of, self.graph.compiled - sources))

    @cached_property
    def _probed(self) -> set[str]:
        """A macro may stand between `__has_include` and the name, so the whole file counts."""
        texts = (_text(path) for path in self.graph.compiled if not path.endswith(".o"))
        probing = (text for text in texts if "__has_include" in text)
        return _names_in(re.sub(r"(?m)^\s*#\s*include\b.*", "", text) for text in probing)

    def _in_source(self, paths: Iterable[str]) -> set[str]:
        return {path for path in paths if _is_in(path, self.source)}


def _is_in(path: str, folder: Path) -> bool:
    return path.startswith(f"{folder}/")


def _name_of(path: str) -> str:
    """The end of a file's name, as `_names_in` would find it."""
    return str(["", *_NAME.findall(os.path.basename(path))][-1])


def _names_in(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in _NAME.findall(text)}


def _text(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        return os.fsdecode(file.read(_LONGEST_TEXT))
    return ""

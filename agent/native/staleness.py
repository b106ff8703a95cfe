"""Decides what a new commit spoils in a build folder without the build tool noticing. Blocks.

A build tool redoes a step when a file that the step has declared is edited. It misses the files
that a step reads undeclared, and a new file that a compiler would now find first.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agent.native.build_graph import BuildGraph, Edge
from agent.recipes.base import Recipe, Steps
from agent.source.tree import Difference

# Every build tool notices an edit to one of these, even one that leaves no record of it.
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".m", ".mm", ".S", ".rs", ".go", ".zig")
_CMAKE = (".cmake", "CMakeLists.txt")
_NAME = re.compile(r"[\w.+-]+")
_EMBEDS = re.compile(r"(?:incbin|INCBIN|\.include\s).*")
_FLAG_FILE = re.compile(r"(?m)^  FLAGS =(.* )?\"?(@|--config)")
_LINK_COMMAND = re.compile(r"(?m)^  (POST_BUILD|PRE_LINK) = (?!:$)")
# What CMake files can do while they are configured.
_RUNS_PROGRAMS = re.compile(r"(?i)execute_process|PATCH_COMMAND|file\s*\(\s*(COPY|ARCHIVE_EX)")
_WRITES = re.compile(r"(?i)configure_file|file\s*\(\s*(WRITE|APPEND|GENERATE|CONFIGURE|TOUCH)")
_INSPECTS = re.compile(
    r"(?i)(?!\bfile\s*\(\s*GLOB)(?:\bcheck_\w+|try_compile|execute_process|file)\s*\([^)]*"
)
_LONGEST_TEXT = 8 << 20


@dataclass(frozen=True)
class Verdict:
    wipe_because: str | None = None
    remove: tuple[Path, ...] = ()  # otherwise, it is enough that these are made again


@dataclass
class LastBuild:
    """`graph` is that of the last build, while `source` is already at the new commit."""

    graph: BuildGraph
    source: Path
    recipe: Recipe
    left: Collection[str]  # the files that it left, in the checkout too
    is_visible: Callable[[Path], bool] = lambda _: True  # the graph is the build's own word

    def judge(self, changes: Sequence[Difference]) -> Verdict:
        if self.recipe.steps is Steps.CARGO:
            return _judge_for_cargo(changes)
        for change in changes:
            if reason := self._why_spoiled_by(change):
                return Verdict(f"{change.path} changed, and {reason}")
        remove = [path for edge in self._steps_to_repeat(changes) for path in edge.outputs]
        if any(map(self._outdates_cmake_cache, changes)):
            remove.append(f"{self.graph.folder}/CMakeCache.txt")
        return Verdict(remove=tuple(map(Path, remove)))

    def _why_spoiled_by(self, change: Difference) -> str | None:
        name, path = _name_of(change.path), str(self.source / change.path)
        is_cmake_file, is_tracked = path in self._cmake_files, self._tracks(change)
        if change.is_link:
            return "the build tool does not look at where a link leads"
        if change.path.startswith(self.recipe.read_unseen) or name in self._embedded_names:
            return "the build reads it without telling the build tool"
        if is_tracked and not is_cmake_file:
            return None
        if self._unknown_reader:
            advice = "" if is_tracked else "; if the build never reads it, add it to `ignore`"
            return f"{self._unknown_reader} may depend on it{advice}"
        if (is_cmake_file or not change.is_edit) and self._generates_headers(path):
            return "CMake may now generate other headers"
        if name in _names_in([self._compile_flags]):
            return "a compiler's flags name it"
        if not change.is_edit and (self._hides_a_header(path) or name in self._probed_names):
            return "it can change which header a compiler finds"
        return None

    def _steps_to_repeat(self, changes: Sequence[Difference]) -> list[Edge]:
        paths = [self.source / change.path for change in changes]
        commands = [edge for edge in self._commands if self._may_read(edge, paths)]
        # Linkers report nothing of what they read: version scripts, or libraries found through -L.
        named = _names_in(edge.variables for edge in self.graph.with_rule("_LINKER"))
        relink = any(
            not self._tracks(change)
            or str(path) in self._cmake_files
            or _name_of(path.name) in named
            for change, path in zip(changes, paths, strict=True)
        )
        programs = self.graph.with_rule("EXECUTABLE_")
        shipped = [edge for edge in programs if any(p.endswith(".so") for p in edge.outputs)]
        shipped += self.graph.with_rule("(SHARED|MODULE)_LIBRARY_")
        return commands + (shipped if relink else [])

    def _outdates_cmake_cache(self, change: Difference) -> bool:
        """It keeps an `option()`'s old default, and what `find_path` or a check once found."""
        is_read = str(self.source / change.path) in self._cmake_files
        if self.recipe.steps is not Steps.CMAKE:
            return is_read and change.path.endswith(_CMAKE)
        inspections = _INSPECTS.findall(self._cmake_text)
        is_header = not change.path.endswith(_SOURCES)
        is_inspected = (is_header and inspections) or _name_of(change.path) in _names_in(
            inspections
        )
        return is_read or bool(is_inspected) or not self._tracks(change)

    def _tracks(self, change: Difference) -> bool:
        is_obvious = not self.graph.edges and change.path.endswith(_SOURCES)
        return change.is_edit and (is_obvious or str(self.source / change.path) in self._declared)

    def _may_read(self, command: Edge, paths: Iterable[Path]) -> bool:
        """A script of the project may read any file, and a program those that it is pointed to."""
        text = command.variables.replace("$$", "$").replace("\\", "")
        named = re.findall(rf"{re.escape(str(self.source))}[^\s\"']*", text)
        scripts = (path for path in self._in_source([*named, *command.inputs]) if _is_script(path))
        is_pointed_to = (path.is_relative_to(each) for path in paths for each in named)
        return any(scripts) or any(is_pointed_to)

    def _generates_headers(self, changed: str) -> bool:
        """One that is no longer generated would stay, and a new one may hide another."""
        if self.recipe.steps is Steps.KNOWN:
            return False
        made = self.graph.compiled.difference(*(edge.outputs for edge in self.graph.edges))
        if any(path in self.left and "/CMakeFiles/" not in path for path in made):
            return True
        added = self._text(changed) if changed.endswith(_CMAKE) else ""
        return bool(_WRITES.search(self._cmake_text + added) or _RUNS_PROGRAMS.search(added))

    def _hides_a_header(self, path: str) -> bool:
        """Whether `#include "TAIL"` has found another file, and could now find FOLDER/TAIL."""
        namesakes = [each for each in self._headers if each.endswith(f"/{os.path.basename(path)}")]
        for folder in map(str, Path(path).parents) if namesakes and os.path.exists(path) else ():
            is_used = any(each.endswith(path.removeprefix(folder)) for each in namesakes)
            includers = (each for each in self.graph.compiled if each.startswith(f"{folder}/"))
            if is_used and (folder in self._compile_flags or any(includers)):
                return True
        return False

    @cached_property
    def _unknown_reader(self) -> str | None:
        """What may read any file at all."""
        if self.recipe.steps is Steps.SCRIPT or not self.graph.edges:
            return "a step of the build"
        if self._embedded_names:
            return "an assembler"
        if _FLAG_FILE.search(self._compile_flags):
            return "a compiler with a file of flags"
        if self.recipe.steps is Steps.KNOWN:
            return None
        has_commands = self._commands or _RUNS_PROGRAMS.search(self._cmake_text)
        return "a command of the CMake files" if has_commands else None

    @cached_property
    def _commands(self) -> list[Edge]:
        """The project's. CMake's own, such as `rebuild_cache`, end in `.util`."""
        if self.recipe.steps is Steps.KNOWN:
            return []
        custom, links = map(self.graph.with_rule, ("CUSTOM_COMMAND", "_LINKER"))
        own = [edge for edge in custom if not any(p.endswith(".util") for p in edge.outputs)]
        return own + [edge for edge in links if _LINK_COMMAND.search(edge.variables)]

    @cached_property
    def _declared(self) -> frozenset[str]:
        return self.graph.compiled.union(*(edge.inputs for edge in self.graph.edges))

    @cached_property
    def _cmake_files(self) -> set[str]:
        return self._in_source(self._inputs_of("RERUN_CMAKE"))

    @cached_property
    def _cmake_text(self) -> str:
        return "\n".join(map(self._text, self._cmake_files))

    @cached_property
    def _headers(self) -> frozenset[str]:
        return self.graph.compiled - self._inputs_of("_COMPILER")

    @cached_property
    def _compile_flags(self) -> str:
        variables = "".join(edge.variables for edge in self.graph.with_rule("_COMPILER"))
        return "\n".join(set(re.findall(r"(?m)^  (?:FLAGS|DEFINES|INCLUDES) =.*", variables)))

    @cached_property
    def _embedded_names(self) -> set[str]:
        """The words on lines that have an assembler read a file."""
        texts = map(self._text, self._in_source(self.graph.compiled | self._inputs_of("_COMPILER")))
        return _names_in(line for text in texts for line in _EMBEDS.findall(text))

    @cached_property
    def _probed_names(self) -> set[str]:
        """A macro may stand between `__has_include` and the name, so the whole file counts."""
        texts = (self._text(path) for path in self.graph.compiled if not path.endswith(".o"))
        probing = (text for text in texts if "__has_include" in text)
        return _names_in(re.sub(r"(?m)^\s*#\s*include\b.*", "", text) for text in probing)

    def _text(self, path: str) -> str:
        if os.path.isfile(path) and self.is_visible(Path(path)):
            with suppress(OSError), open(path, "rb") as file:
                return os.fsdecode(file.read(_LONGEST_TEXT))
        return ""

    def _inputs_of(self, rule: str) -> set[str]:
        return {path for edge in self.graph.with_rule(rule) for path in edge.inputs}

    def _in_source(self, paths: Iterable[str]) -> set[str]:
        return {path for path in paths if path.startswith(f"{self.source}/")}


def _judge_for_cargo(changes: Sequence[Difference]) -> Verdict:
    """Only other people's crates are kept. Cargo's settings reach those, and it never looks for a
    change to one that is vendored, which has a .cargo-checksum.json."""
    for change in changes:
        if change.is_link or "/.cargo" in f"/{change.path}":
            return Verdict(f"{change.path} changed, and cargo may not notice")
    return Verdict()


def _is_script(path: str) -> bool:
    return os.path.isfile(path) and (
        path.endswith((".py", ".sh", ".pl", ".cmake")) or os.access(path, os.X_OK)
    )


def _name_of(path: str) -> str:
    """The end of a file's name, as `_names_in` would find it."""
    return str(["", *_NAME.findall(os.path.basename(path))][-1])


def _names_in(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in _NAME.findall(text)}

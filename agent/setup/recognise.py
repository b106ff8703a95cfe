"""Reads a tree for what a configuration needs to say about it. All of it blocks.

Build scripts are programs, so these are good guesses from their usual forms, and the user is
shown each of them.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from agent import files
from agent.config.project import VERSION_PATTERN
from agent.errors import UsageError
from agent.model import ABIS
from agent.recipes import RECIPES
from agent.source.tree import is_under

CMAKE_LISTS = "CMakeLists.txt"
_TESTS = r"(?i:tests?|testing|testdata)|test[A-Z]\w*|\w+(Tests?|[_-]tests?)"
_FOREIGN = r"\..*|build|cmake-build-.*|CMakeFiles|_deps|node_modules|third[_-]?party|3rdparty"
_ASIDES = r"vendor|extern(al)?|(example|sample|benchmark)s?"
_NOT_THE_LIBRARY = re.compile(f"{_TESTS}|{_FOREIGN}|{_ASIDES}")
_JAVA_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_GLOB_FROM_TOP = re.compile(r'GLOB_RECURSE[^)]*\s"?(\$\{\w+\}/|\./)?\*')
_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp")


@dataclass(kw_only=True)
class Guess:
    recipe: str
    name: str
    kind: str = "a CMake project"
    cmake_dir: str = "."
    java: list[str] = field(default_factory=list)
    java_release: int | None = None
    jni_headers: bool = False
    package: str | None = None
    headers: str | None = None
    version: str | None = None
    version_file: str | None = None
    globs_everything: bool = False  # its build takes whatever sources lie below its top
    settings: dict[str, object]
    notes: list[str] = field(default_factory=list)

    @property
    def script(self) -> str:
        recipe = RECIPES[self.recipe].model_construct(**vars(self))
        return next(iter(recipe.paths())).path


def recognise(folder: Path, paths: list[str]) -> Guess:
    for name, recipe in RECIPES.items():
        if found := recipe.recognise(folder, paths):
            settings: dict[str, object] = {"build_abis": ABIS, "build_params": found[1]}
            return Guess(recipe=name, name=name, kind=found[0], settings=settings)
    return _CMakeTree(folder, paths).guess()


class _CMakeTree:
    def __init__(self, folder: Path, paths: list[str]) -> None:
        self._folder = folder
        self._all = sorted(paths, key=lambda path: (path.count("/"), path))
        self._own = [path for path in self._all if _is_own(posixpath.dirname(path))]

    def _text(self, path: str) -> str:
        file = self._folder / path
        return files.decode(file.read_bytes(), "replace") if file.is_file() else ""

    def _scripts(self, root: str) -> str:
        named = (p for p in self._own if p.endswith((CMAKE_LISTS, ".cmake")) and is_under(p, root))
        return re.sub(r"#.*", "", "\n".join(map(self._text, named)))

    def guess(self) -> Guess:
        cmake_dir, module, gradle = self._gradle_module() or (self._cmake_dir(), ".", "")
        scripts = self._scripts(cmake_dir)
        project = _first(r"(?i)\bproject\s*\(([^)]*)", scripts) or ""
        name = _first(r'^\s*"?([\w.+-]+)', project) or self._folder.name
        guess = Guess(
            recipe="cmake",
            name=re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-") or "library",
            cmake_dir=cmake_dir,
            globs_everything=bool(_GLOB_FROM_TOP.search(self._text(CMAKE_LISTS))),
            settings=_settings(scripts, gradle),
        )
        self._add_java(guess, module, gradle)
        self._add_version(guess, [cmake_dir, module, "."], project, gradle)
        for headers in (_join(cmake_dir, "include"), _join(module, "include"), "include"):
            if any(is_under(path, headers) and path.endswith((".h", ".hpp")) for path in self._all):
                guess.headers = guess.headers or headers
        return guess

    def _gradle_module(self) -> tuple[str, str, str] | None:
        """The CMake folder that a Gradle module names, the module, and its script."""
        found = []
        for path in (p for p in self._own if p.endswith(("build.gradle", "build.gradle.kts"))):
            module, script = _parent(path), re.sub(r"(?m)^\s*//.*", "", self._text(path))
            named = _first(r"""["'](?:\$\{?projectDir\}?/)?([^"'\n]*CMakeLists\.txt)""", script)
            if named and _join(module, named) in self._all:
                found.append((_parent(_join(module, named)), module, script))
        # A library, before the app that shows it off.
        return min(found, key=lambda each: "android.application" in each[2], default=None)

    def _cmake_dir(self) -> str:
        for paths in (self._own, self._all):
            roots = [_parent(path) for path in paths if posixpath.basename(path) == CMAKE_LISTS]
            with_library = (root for root in roots if "add_library" in self._scripts(root).lower())
            if roots:
                return next(with_library, roots[0])
        raise UsageError(
            f"{self._folder} has no {CMAKE_LISTS}, and no recipe knows it. Name the top of a "
            'project. For another build system, write an agent.toml with command = ["./build.sh"], '
            "as in docs/configuration.md."
        )

    def _add_java(self, guess: Guess, module: str, gradle: str) -> None:
        classes = [c for path in self._all if (c := self._class(path))]
        classes = [c for c in classes if is_under(c.root, module)] or classes
        # Build types and flavours define the same classes over again.
        mains = {c.root.rpartition("src/main/")[0] for c in classes if "src/main/" in c.root}
        rivals = tuple(f"{prefix}src/" for prefix in mains)
        classes = [c for c in classes if "src/main/" in c.root or not c.root.startswith(rivals)]
        guess.java = sorted({c.root for c in classes})
        natives = [c for c in classes if re.search(r"\bnative\s[^;(){}=]+\(", c.text)]
        packages = Counter(c.package for c in natives or classes if c.package)
        shared = posixpath.commonpath([p.replace(".", "/") for p in packages] or [""])
        commonest = next((package for package, _ in packages.most_common()), None)
        declared = _first(r"""\bnamespace\s*=?\s*["']([\w.]+)""", gradle)
        guess.package = declared or (shared.replace("/", ".") if "/" in shared else commonest)
        release = _first(r"sourceCompatibility\D+(?:1[._])?(\d+)", gradle) or _first(
            r"<maven\.compiler\.(?:release|source)>(?:1\.)?(\d+)", self._text("pom.xml")
        )
        guess.java_release = int(release) if release and int(release) > 8 else None
        guess.jni_headers = self._includes_any({c.jni_header for c in natives})
        if any(path.endswith(".kt") and is_under(path, module) for path in self._own):
            guess.notes.append("Kotlin is not compiled. Ship those classes through `jars`.")
        if user := next((c for c in classes if re.search(r"\bimport\s+androidx\.", c.text)), None):
            guess.notes.append(
                f"{user.path} imports androidx, which javac will not find. Add its classes to "
                "`jars`, or keep the library's Java in a root of its own."
            )
        if not classes:
            guess.notes.append("No Java source was found, so the AAR will have no classes.")

    def _class(self, path: str) -> "_Class | None":
        if not path.endswith(".java") or path.endswith("module-info.java"):
            return None
        text = _JAVA_COMMENT.sub("", self._text(path))
        package = _first(r"\bpackage\s+([\w.]+)\s*;", text) or ""
        root, tail = f"/{posixpath.dirname(path)}", f"/{package.replace('.', '/')}"
        root = root.removesuffix(tail).strip("/") or "."
        # Only the root is judged: com/example is a package, and no folder of examples.
        return _Class(path, root, package, text) if _is_own(root) else None

    def _includes_any(self, headers: set[str]) -> bool:
        """Whether native code includes one of these, which the tree does not have."""
        absent = headers - {posixpath.basename(path) for path in self._all}
        texts = (self._text(path) for path in self._own if path.endswith(_NATIVE_SUFFIXES))
        included = (h for text in texts for h in re.findall(r'#\s*include\s*["<]([\w.]+)', text))
        return bool(absent) and not absent.isdisjoint(included)

    def _add_version(self, guess: Guess, roots: Iterable[str], project: str, gradle: str) -> None:
        names = ("VERSION_NUMBER", "VERSION", "VERSION.txt", "version.txt")
        for path in (_join(root, name) for root in roots for name in names):
            if path in self._all and _is_version(self._text(path).strip()):
                guess.version_file = path
                return
        stated = (
            _first(r'\bVERSION\s+"?([\d.]+)', project),
            _first(r"""(?m)^\s*versionName\s*=?\s*["']([^"']+)""", gradle),
            _first(r"""(?m)^version\s*=?\s*["']([^"']+)""", gradle),
        )
        guess.version = next((text for text in stated if text and _is_version(text)), None)


@dataclass(frozen=True)
class _Class:
    path: str
    root: str
    package: str
    text: str

    @property
    def jni_header(self) -> str:
        return f"{self.package}.{PurePosixPath(self.path).stem}".strip(".").replace(".", "_") + ".h"


def _settings(scripts: str, gradle: str) -> dict[str, object]:
    params = re.findall(r"""["'](-D\w+(?::\w+)?=[^"'$\n]*)["']""", _lines(gradle, "arguments"))
    if not re.search(r"(?i)add_library\s*\(\s*\S+\s+(SHARED|MODULE)\b(?!\s+IMPORTED)", scripts):
        params.append("-DBUILD_SHARED_LIBS=ON")
    if re.search(r"(?i)cmake_minimum_required\s*\(\s*VERSION\s+(2\.|3\.[0-4]\b)", scripts):
        params.append("-DCMAKE_POLICY_VERSION_MINIMUM=3.5")  # CMake 4 refuses anything older
    # Programs that cannot run here, and that a cross-compiler often cannot link.
    extras = r"(?i)\boption\s*\(\s*((?:\w+_)?(?:TESTS?|TESTING|EXAMPLES?|SAMPLES?|BENCHMARKS?))\s"
    switches = [name for name in re.findall(extras, scripts) if not _is_negative(name)]
    switches += ["BUILD_TESTING"] * bool(re.search(r"(?i)include\s*\(\s*CTest\s*\)", scripts))
    params += [f"-D{name}=OFF" for name in switches]
    filters = re.findall(r"[\w-]+", _lines(gradle, "abiFilters"))
    settings: dict[str, object] = {
        "build_abis": [abi for abi in ABIS if abi in filters] or ABIS,
        "build_params": list(dict.fromkeys(params)),
    }
    low, high = (_first(rf"\b{k}Sdk(?:Version)?[ =(]+(\d+)", gradle) for k in ("min", "target"))
    if low:
        settings["android_min_sdk_version"] = int(low)
    if high or int(low or 0) > 34:
        settings["android_target_sdk_version"] = max(int(high or 0), int(low or 24))
    return settings


def _lines(gradle: str, keyword: str) -> str:
    """A statement of a Gradle script, which goes on after a comma or an opening bracket."""
    return _first(rf"\b{keyword}\b((?:.*[,(\[][ \t]*\n)*.*)", gradle) or ""


def _is_negative(option: str) -> bool:
    return not {"NO", "SKIP", "DISABLE", "WITHOUT"}.isdisjoint(option.upper().split("_"))


def _is_own(folder: str) -> bool:
    return not any(map(_NOT_THE_LIBRARY.fullmatch, PurePosixPath(folder).parts))


def _is_version(text: str) -> bool:
    return text[:1].isdigit() and bool(re.fullmatch(VERSION_PATTERN, text, re.ASCII))


def _first(pattern: str, text: str) -> str | None:
    return match[1] if (match := re.search(pattern, text)) else None


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def _parent(path: str) -> str:
    return posixpath.dirname(path) or "."

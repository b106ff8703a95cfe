"""Finds the CMake, ndk-build and Cargo builds of a tree, and reads their usual forms. Blocks."""

import posixpath
import re
import tomllib
from dataclasses import dataclass, field
from typing import Any

from agent.gradle.files import Files
from agent.model import ABIS
from agent.setup.guess import first, is_own, join, parent

CMAKE_LISTS = "CMakeLists.txt"
_GLOB_FROM_TOP = re.compile(r'GLOB_RECURSE[^)]*\s"?(\$\{\w+\}/|\./)?\*')


@dataclass(kw_only=True)
class NativeBuild:
    recipe: str
    kind: str
    folder: str
    keys: dict[str, Any]
    name: str | None = None
    version: str | None = None
    params: list[str] = field(default_factory=list)
    abis: list[str] = field(default_factory=lambda: list(ABIS))
    min_sdk: int | None = None
    libraries: list[str] = field(default_factory=list)  # file names, where they are plain
    unsure: dict[str, str] = field(default_factory=dict)


def named(files: Files, root: str, *names: str, foreign: bool = False) -> list[str]:
    """The files of these names below a folder, the topmost first."""
    paths = (path for path in files.under(root) if posixpath.basename(path) in names)
    own = (path for path in paths if foreign or is_own(posixpath.relpath(parent(path), root)))
    return sorted(own, key=lambda path: (path.count("/"), path))


def cmake_scripts(files: Files, root: str) -> str:
    paths = (p for p in files.under(root) if p.endswith((CMAKE_LISTS, ".cmake")))
    own = [path for path in paths if is_own(posixpath.relpath(parent(path), root))]
    own.sort(key=lambda path: (path.count("/"), not path.endswith(CMAKE_LISTS)))
    return re.sub(r"#.*", "", "\n".join(files.text(path) or "" for path in own))


def policy_params(scripts: str) -> list[str]:
    """CMake 4 refuses a project that asks for less than 3.5."""
    is_old = re.search(r"(?i)cmake_minimum_required\s*\(\s*VERSION\s+(2\.|3\.[0-4]\b)", scripts)
    return ["-DCMAKE_POLICY_VERSION_MINIMUM=3.5"] if is_old else []


def globs_everything(files: Files, folder: str) -> bool:
    return bool(_GLOB_FROM_TOP.search(files.text(join(folder, CMAKE_LISTS)) or ""))


def find_cmake(files: Files, paths: list[str]) -> NativeBuild | None:
    if not (roots := [parent(path) for path in paths]):
        return None
    root = next((r for r in roots if "add_library" in cmake_scripts(files, r).lower()), roots[0])
    scripts, params = cmake_scripts(files, root), []
    # The top file's own libraries count first, since those of an app below it are often SHARED.
    top = re.sub(r"#.*", "", files.text(join(root, "CMakeLists.txt")) or "")
    has_untyped = re.search(r"(?i)add_library\s*\(\s*\S+\s+(?!\s|(?-i:[A-Z]+\b))", top)
    is_shared = r"(?i)add_library\s*\(\s*\S+\s+(SHARED|MODULE)\b(?!\s+IMPORTED)"
    if not re.search(is_shared, top if has_untyped else scripts):
        params.append("-DBUILD_SHARED_LIBS=ON")
    # Programs that cannot run here, and that a cross-compiler often cannot link.
    extras = r"(?i)\boption\s*\(\s*((?:\w+_)?(?:TESTS?|TESTING|EXAMPLES?|SAMPLES?|BENCHMARKS?))\s"
    switches = [name for name in re.findall(extras, scripts) if not _is_negative(name)]
    switches += ["BUILD_TESTING"] * bool(re.search(r"(?i)include\s*\(\s*CTest\s*\)", scripts))
    params += policy_params(scripts) + [f"-D{name}=OFF" for name in dict.fromkeys(switches)]
    project = first(r"(?i)\bproject\s*\(([^)]*)", scripts) or ""
    return NativeBuild(
        recipe="cmake",
        kind="a CMake project",
        folder=root,
        keys={"cmake_dir": root},
        name=first(r'^\s*"?([\w.+-]+)', project),
        version=first(r'\bVERSION\s+"?([\d.]+)', project),
        params=params,
    )


def _is_negative(option: str) -> bool:
    return not {"NO", "SKIP", "DISABLE", "WITHOUT"}.isdisjoint(option.upper().split("_"))


def find_ndk_build(files: Files, paths: list[str]) -> NativeBuild | None:
    def text(path: str) -> str:
        return re.sub(r"#.*", "", files.text(path) or "").replace("\\\n", " ")

    if not paths:
        return None
    folder = parent(script := paths[0])
    application = text(join(folder, "Application.mk"))
    abis = re.split(r"[\s,]+", first(r"\bAPP_ABI\s*[:?]?=(.*)", application) or "")
    level = first(r"\bAPP_PLATFORM\s*[:?]?=\s*android-([1-9]\d?)\b", application)
    scripts = "\n".join(map(text, named(files, folder, "Android.mk", foreign=True)))
    modules = re.findall(r"\bLOCAL_MODULE\s*:?=\s*(?:lib)?([\w.+-]+)", scripts)
    others = [path for path in paths if not path.startswith(f"{folder}/") and folder != "."]
    return NativeBuild(
        recipe="ndk-build",
        kind="an ndk-build project",
        folder=folder,
        keys={"android_mk": script},
        name=modules[-1] if modules else None,
        abis=[abi for abi in ABIS if abi in abis] or list(ABIS),
        min_sdk=int(level) if level else None,
        libraries=[f"lib{name}.so" for name in modules],
        unsure={"android_mk": f"there is also {others[0]}"} if others else {},
    )


def find_cargo(files: Files, paths: list[str]) -> NativeBuild | None:
    """A crate that builds a shared library. Of several, one that is made for the JVM."""
    crates = {path: crate for path in paths if (crate := _cdylib(files.text(path) or ""))}
    for_java = [p for p in crates if re.search(r"\b(jni|uniffi)\b", files.text(p) or "")]
    if not (chosen := for_java or list(crates)):
        return None
    package, library = crates[chosen[0]]
    name, version = (
        v if isinstance(v := package.get(k), str) else None for k in ("name", "version")
    )
    unsure = {"cargo_dir": f"there is also {chosen[1]}"} if chosen[1:] else {}
    if re.search(r"\buniffi\b", files.text(chosen[0]) or ""):
        unsure["generate"] = "the crate uses UniFFI; name the command that writes its bindings"
    return NativeBuild(
        recipe="cargo",
        kind="a Cargo crate",
        folder=parent(chosen[0]),
        keys={"cargo_dir": parent(chosen[0])},
        name=name,
        version=version,
        libraries=[f"lib{library.get('name', name)}.so".replace("-", "_")],
        unsure=unsure,
    )


def _cdylib(manifest: str) -> tuple[dict[str, Any], dict[str, Any]] | None:
    try:
        document = tomllib.loads(manifest)
        package, library = dict(document["package"]), dict(document["lib"])
        kinds = library.get("crate-type") or library["crate_type"]
        return (package, library) if "cdylib" in kinds else None
    except (ValueError, KeyError, TypeError):
        return None

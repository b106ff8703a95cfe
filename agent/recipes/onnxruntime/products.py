"""What build.py has left in its folder. All of it blocks."""

import re
from pathlib import Path

from agent import files
from agent.errors import BuildError
from agent.recipes.base import Outputs
from agent.recipes.onnxruntime import upstream

_DESKTOP_LIBRARY = re.compile(r"(lib)?onnxruntime(4j_jni|_providers_\w+)?\.(so|dylib|dll)")


def android(folder: Path) -> Outputs:
    libraries = {name: folder / name for name in upstream.LIBRARIES}
    _require(folder, [name for name, path in libraries.items() if not _is_built(path)])
    headers = files.files_under(folder / "android" / "headers")
    executables = {name: folder / name for name in upstream.EXECUTABLES if _is_built(folder / name)}
    return Outputs(libraries, headers, executables)


def desktop(folder: Path) -> Outputs:
    """Under the plain names that upstream's loader asks for, which may be links."""
    paths = (path for path in folder.glob("*") if _DESKTOP_LIBRARY.fullmatch(path.name))
    libraries = {
        path.name.removeprefix("lib") if path.suffix == ".dll" else path.name: path
        for path in paths
        if _is_built(path)
    }
    built = {Path(name).stem.removeprefix("lib") for name in libraries}
    _require(folder, [name for name in ("onnxruntime", "onnxruntime4j_jni") if name not in built])
    return Outputs(libraries)


def _is_built(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _require(folder: Path, missing: list[str]) -> None:
    if missing:
        raise BuildError(
            f"build.py succeeded, but left no {' and no '.join(missing)} in {folder}. "
            "Check that build_params has --android and --build_java, and names no narrower target."
        )

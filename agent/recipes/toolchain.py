"""Finds SDKs and programs, and tells their versions apart, without starting any of them."""

import importlib.util
import os
import re
import shutil
import sysconfig
from functools import cache
from pathlib import Path

from agent import files
from agent.errors import BuildError
from agent.model import Toolchain

NDK_TOOLCHAIN_FILE = "build/cmake/android.toolchain.cmake"
CMAKE_MINIMUM = (3, 19)  # cmake_language(DEFER), and zig as a compiler with arguments


def find_sdk(configured: Path | None) -> Path | None:
    named = os.environ.get("ANDROID_HOME") or os.environ.get("ANDROID_SDK_ROOT")
    return configured or (Path(named).absolute() if named else None)


def find_ndk(configured: Path | None, sdk: Path | None) -> Path | None:
    """The configured one, else ANDROID_NDK_HOME, else the newest under the SDK. Unchecked."""
    if named := configured or os.environ.get("ANDROID_NDK_HOME"):
        return Path(named).absolute()
    if (sdk := find_sdk(sdk)) is None:
        return None
    installed = [*sdk.glob("ndk/*"), sdk / "ndk-bundle"]
    usable = [ndk for ndk in installed if (ndk / NDK_TOOLCHAIN_FILE).is_file()]
    return max(usable, key=lambda ndk: _numbers(ndk_version(ndk)), default=None)


def checked_ndk(ndk: Path) -> Path:
    if not (ndk / NDK_TOOLCHAIN_FILE).is_file():
        lack = f"has no {NDK_TOOLCHAIN_FILE}" if ndk.is_dir() else "does not exist"
        raise BuildError(
            f"The NDK {ndk} {lack}. Name the folder of one NDK version, such as "
            "$ANDROID_HOME/ndk/27.2.12479018, in ANDROID_NDK_HOME or the configuration."
        )
    return ndk


def ndk_version(ndk: Path) -> str:
    try:
        properties = (ndk / "source.properties").read_text(errors="replace")
    except OSError:
        properties = ""
    match = re.search(r"^Pkg\.Revision\s*=\s*(\S+)", properties, re.MULTILINE)
    return match[1] if match else ndk.name


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


@cache
def _bundled(package: str, relative: str) -> Path | None:
    """A program from the `demo` extra, which is not on PATH unless its environment is active."""
    spec = importlib.util.find_spec(package)
    path = Path(spec.origin).parent / relative if spec and spec.origin else None
    return path if path and path.is_file() else None


def on_path(name: str) -> Path | None:
    found = shutil.which(name)
    return Path(found).absolute() if found else None


def is_in_source(program: str) -> bool:
    return "/" in program and not program.startswith("/")


def require_program(key: str, argv: tuple[str, ...]) -> None:
    if argv and not (is_in_source(argv[0]) or on_path(argv[0])):
        raise BuildError(
            f"`{key}` starts {argv[0]!r}, which was not found. Install it, or write ./ before a "
            "script in the source. No shell splits the words: give each its own string."
        )


def find_zig() -> Path | None:
    return _bundled("ziglang", "zig") or on_path("zig")


def find_cmake() -> Path | None:
    return _bundled("cmake", "data/bin/cmake") or on_path("cmake")


def sdk_cmakes(sdk: Path | None) -> list[Path]:
    """Those of the SDK's that are new enough, best first. CMake 4 comes last: Gradle's default is
    a CMake 3, so that is what projects were written for."""
    found = sdk.glob("cmake/*/bin/cmake") if (sdk := find_sdk(sdk)) else ()
    versions = {path: _numbers(path.parents[1].name) for path in found if os.access(path, os.X_OK)}
    usable = [path for path, version in versions.items() if version >= [*CMAKE_MINIMUM]]
    return sorted(usable, key=lambda path: (versions[path] < [4], versions[path]), reverse=True)


def find_ninja(sdk: Path | None = None) -> Path | None:
    """The SDK's comes last, since it is too old to join the pool of jobs."""
    own = Path(sysconfig.get_path("scripts"), "ninja")
    places = (own, on_path("ninja"), *(cmake.with_name("ninja") for cmake in sdk_cmakes(sdk)))
    return next((path for path in places if path and path.is_file()), None)


def find_jni_include() -> Path | None:
    javac = on_path("javac")
    homes = [os.environ.get("JAVA_HOME"), javac and javac.resolve().parent.parent]
    folders = (Path(home, "include") for home in homes if home)
    return next((folder for folder in folders if (folder / "jni.h").is_file()), None)


def find_objcopy(ndk: Path | None) -> Path | None:
    """LLVM's, since GNU's knows only its host's architecture."""
    return find_llvm("llvm-objcopy", ndk)


def find_llvm(name: str, ndk: Path | None) -> Path | None:
    if ndk and (own := next(ndk.glob(f"toolchains/llvm/prebuilt/*/bin/{name}"), None)):
        return own
    folders = map(Path, os.get_exec_path())
    versioned = (path for folder in folders for path in folder.glob(f"{name}-[0-9]*"))
    return on_path(name) or max(versioned, key=lambda p: _numbers(p.name), default=None)


def signature(program: Path | None) -> object:
    """Changes when a program is replaced or upgraded."""
    try:
        status = program.stat() if program else None
    except OSError:
        return None
    return program and status and (os.path.realpath(program), status.st_size, status.st_mtime_ns)


def variables(pattern: str) -> dict[str, object]:
    """For `Tools.inputs`: those of the environment whose names match."""
    names = (name for name in os.environ if re.fullmatch(pattern, name))
    return {f"the variable {name}": os.environ[name] for name in names}


def identify(name: str, programs: list[Path | None], ndk: Path | None = None) -> Toolchain:
    """A toolchain of these programs, the NDK's if there is one, and whatever strips."""
    version = ndk_version(ndk) if ndk else None
    if ndk:
        programs = [*programs, ndk / NDK_TOOLCHAIN_FILE]
        programs += sorted(ndk.glob("toolchains/llvm/prebuilt/*/bin/clang"))
    identity = files.digest(version, [signature(p) for p in (*programs, find_objcopy(ndk))])
    return Toolchain(f"NDK {version}" if ndk else name, identity, version)

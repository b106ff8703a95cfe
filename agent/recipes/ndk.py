"""What every recipe needs to know of an NDK: its API levels and its runtimes. All of it blocks."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from agent.errors import BuildError
from agent.package.linkage import read_names
from agent.recipes import toolchain
from agent.recipes.request import NativeBuild
from agent.verify.system import TARGETS

# Pages of 16 KB, and a build id for finding the symbols. cmake_files/project.cmake has them too.
LINK_FLAGS = ("-Wl,-z,max-page-size=16384", "-Wl,-z,common-page-size=16384", "-Wl,--build-id=sha1")

_LLVM = "toolchains/llvm/prebuilt/*"
_STL = "libc++_shared.so"
_RUNTIME_FOLDERS = {"armeabi-v7a": "arm", "arm64-v8a": "aarch64", "x86": "i386", "x86_64": "x86_64"}


class _Platforms(BaseModel):
    """meta/platforms.json."""

    min: int
    max: int
    aliases: dict[str, int] = {}  # for the levels that added nothing native, such as 25


def require(build: NativeBuild) -> Path:
    """The NDK of a recipe that cannot do without one."""
    if not (ndk := toolchain.find_ndk(build.ndk, build.sdk)):
        raise BuildError(
            f"The {build.recipe.name} recipe needs an NDK, and none was found. "
            "Set ANDROID_NDK_HOME, or `ndk` in the configuration."
        )
    api_level(toolchain.checked_ndk(ndk), build)
    return ndk


def lowest_device(build: NativeBuild) -> int:
    """No 64-bit device is older than API 21, whatever the minSdk."""
    return max(build.min_sdk, TARGETS[build.abi].first_api)


def api_level(ndk: Path, build: NativeBuild) -> int:
    """The level to compile for. The NDK would raise one that is too low, with a mere warning."""
    wanted, path = lowest_device(build), ndk / "meta/platforms.json"
    try:
        platforms = _Platforms.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return wanted
    except ValidationError:
        raise BuildError(f"The NDK's {path} is damaged. Install the NDK again.") from None
    if wanted < platforms.min:
        raise BuildError(
            f"NDK {toolchain.ndk_version(ndk)} builds for API {platforms.min} and later, but "
            f"android_min_sdk_version is {build.min_sdk}, so the AAR would promise devices on "
            f"which its libraries may not load. Raise it to {platforms.min}, or use an older NDK."
        )
    return min(platforms.aliases.get(str(wanted), wanted), platforms.max)


def program(ndk: Path, name: str) -> Path:
    if not (found := next(ndk.glob(f"{_LLVM}/bin/{name}"), None)):
        raise BuildError(f"The NDK {ndk} has no {_LLVM}/bin/{name}. Install NDK r23 or later.")
    return found


def with_runtimes(libraries: Mapping[str, Path], ndk: Path, abi: str) -> dict[str, Path]:
    """Adds what the libraries need of the NDK and no device has, such as libomp.so."""
    stl = f"{_LLVM}/sysroot/usr/lib/{TARGETS[abi].triple}/{_STL}"
    clang = f"{_LLVM}/lib*/clang/*/lib/linux"
    patterns = (stl, f"{clang}/{_RUNTIME_FOLDERS[abi]}/*.so", f"{clang}/libclang_rt.*-android.so")
    runtimes = {path.name: path for pattern in patterns for path in ndk.glob(pattern)}
    shipped, unread = dict(libraries), list(libraries.values())
    while unread:
        for name in read_names(unread.pop()).needed:
            if name in runtimes and name not in shipped:
                shipped[name] = runtimes[name]
                unread.append(runtimes[name])
            elif name == _STL and name not in shipped:
                raise BuildError(f"A library needs {_STL}, and the NDK has no {stl}. Reinstall it.")
    return shipped

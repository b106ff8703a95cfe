"""The native build that a module's script names, and what it publishes of it for C++."""

import posixpath
import re
from dataclasses import dataclass, field

from agent.gradle.reading import RELEASE, Reading, last_of, matching
from agent.gradle.values import TOP, Value, likely
from agent.model import ABIS

_FLAGS = {
    "cmake": {"cFlags": "-DCMAKE_C_FLAGS=", "cppFlags": "-DCMAKE_CXX_FLAGS="},
    "ndkBuild": {"cFlags": "APP_CFLAGS+=", "cppFlags": "APP_CPPFLAGS+="},
}
# Each run gives these itself.
_OURS = re.compile(r"-DANDROID_(PLATFORM|ABI|NATIVE_API_LEVEL)=|APP_(ABI|PLATFORM):?=|-j\d*$")
_APPLICATION_MK = re.compile(r"NDK_APPLICATION_MK:?=(.*)")


@dataclass
class Native:
    recipe: str
    keys: dict[str, Value]
    params: list[str] = field(default_factory=list)


def read_native(reading: Reading) -> Native | None:
    for tool in _FLAGS:
        pattern = rf"android\.(defaultConfig\.)?externalNativeBuild\.{tool}\.path"
        if reading.records(pattern):
            key = "cmake_dir" if tool == "cmake" else "android_mk"
            paths = reading.paths(key, [reading.last(pattern)])
            return _native(reading, tool, paths[0]) if paths else None
    if module := reading.records(r"cargo(Ndk)?\.module"):
        folders = reading.paths("cargo_dir", [module[-1].value])
        features = _words(reading, r"cargo\.features\.(defaultAnd|noDefaultBut)")
        params = ["--no-default-features"] * len(reading.records(r"cargo\.features\.noDefaultBut"))
        params += [f"--features={','.join(features)}"] * bool(features)
        params += _words(reading, r"cargo(Ndk)?\.extraCargoBuildArguments")
        return Native("cargo", {"cargo_dir": folders[0]}, params) if folders else None
    return None


def _words(reading: Reading, pattern: str, key: str = "build_params") -> list[str]:
    words = [reading.take(key, value, matching(r"[^\0]*")) for value in reading.items(pattern)]
    return [word.strip() for word in words if word and word.strip()]


def _native(reading: Reading, tool: str, script: str) -> Native:
    if isinstance(ndk := last_of(reading.records(r"android\.ndkVersion")), str):
        reading.notes.append(f"Gradle uses the NDK {ndk}. To use the same, name it in `ndk`.")
    options = rf"{RELEASE}\.externalNativeBuild\.{tool}\."
    params = _words(reading, f"{options}arguments")
    for name, prefix in _FLAGS[tool].items():
        if flags := " ".join(_words(reading, options + name)):
            earlier = [each for each in params if each.startswith(prefix)]
            params = [each for each in params if each not in earlier]
            params.append(" ".join([*(earlier[-1:] or []), flags]) if earlier else prefix + flags)
    params = [each for each in params if not _OURS.match(each)]
    targets = _words(reading, f"{options}targets", "cmake_targets")
    keys: dict[str, Value]
    if tool == "cmake":
        keys = {"cmake_dir": posixpath.dirname(script) or ".", "cmake_targets": targets}
    else:
        named = [match[1] for each in params if (match := _APPLICATION_MK.match(each))]
        params = [each for each in params if not _APPLICATION_MK.match(each)]
        params += [f"APP_MODULES={' '.join(targets)}"] * bool(targets)
        found = reading.paths("application_mk", list(named[-1:]))
        keys = {"android_mk": script, "application_mk": found[0] if found else None}
    return Native("cmake" if tool == "cmake" else "ndk-build", keys, params)


def names_checkout(params: list[str]) -> bool:
    """Whether an argument holds an absolute path into the source, which differs in each build."""
    return any(TOP in each for each in params)


def read_abis(reading: Reading) -> list[str]:
    """`ndk` limits what is packaged, and `externalNativeBuild` what is built."""
    abis = list(ABIS)
    for block in ("ndk", r"externalNativeBuild\.\w+"):
        if named := _words(reading, rf"{RELEASE}\.{block}\.abiFilters", "build_abis"):
            abis = [abi for abi in abis if abi in named]
            if others := sorted(set(named) - set(ABIS)):
                reading.notes.append(f"These ABIs are not built: {', '.join(others)}.")
    rust = {"arm": "armeabi-v7a", "arm64": "arm64-v8a"}
    if named := _words(reading, r"cargo(Ndk)?\.targets", "build_abis"):
        abis = [abi for abi in abis if abi in (rust.get(name, name) for name in named)]
    if not abis:
        reading.unsure["build_abis"] = "the scripts name none that can be built"
    return abis or list(ABIS)


def read_prefab(reading: Reading) -> dict[str, str] | None:
    """Each module's folder of headers."""
    if not reading.is_on(r"android\.buildFeatures\.prefabPublishing"):
        return None
    modules = {}
    for name in dict.fromkeys(
        r.path.split(".")[2] for r in reading.records(r"android\.prefab\..+")
    ):
        options = rf"android\.prefab\.{re.escape(name)}\."
        headers = reading.paths("prefab_modules", [reading.last(f"{options}headers")])
        library = likely(reading.last(f"{options}libraryName"))
        if reading.is_on(f"{options}headerOnly"):
            lack = "is only headers"
        elif library not in (None, f"lib{name}") or name == "*":
            lack = "is not named after its library"
        elif not (headers and reading.files.may_hold(headers[0])):
            lack = "has no headers in the source"
        else:
            modules[name] = headers[0]
            continue
        reading.needs_gradle[f"prefab.{name}"] = f"has the prefab module {name}, which {lack}"
    return modules


def read_exclusions(reading: Reading) -> list[str]:
    """The libraries that are not shipped, as globs of file names."""
    found = []
    for value in reading.items(r"android\.packaging\.(jniLibs\.)?excludes?"):
        pattern = reading.take("exclude_libraries", value, str) or ""
        folder, _, name = pattern.rpartition("/")
        if any(abi in folder.split("/") for abi in ABIS):
            reading.needs_gradle[pattern] = f"leaves out {pattern} for one ABI"
        elif name.lstrip("*") == ".so":
            reading.needs_gradle[pattern] = "leaves every library out of jni/"
        elif name.endswith(".so"):
            found.append(name.replace("**", "*"))
    return list(dict.fromkeys(found))

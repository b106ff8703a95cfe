"""The configuration of a Gradle module: by the fast way if that can build it, else by Gradle."""

import posixpath
import re
from pathlib import PurePosixPath
from typing import Any

from agent.config.fields import is_name
from agent.config.pom import Dependency
from agent.gradle.files import Files
from agent.gradle.module import FOLDERS, Module, has_rules, supplied
from agent.gradle.native import names_checkout
from agent.model import ABIS
from agent.setup import native_builds
from agent.setup.guess import Guess, group_from, join, name_from
from agent.setup.java_sources import main_package, needs_jni_headers, sources_in
from agent.setup.native_builds import NativeBuild, cmake_scripts, named, policy_params
from agent.setup.plain_tree import sdk_levels, version_file

# With the gradle recipe, the module's script decides all else.
_FOR_GRADLE = (
    "module",
    "gradle_variant",
    "namespace",
    "group",
    "artifact",
    "version",
    "version_file",
    "pom",
)
_LEVELS = ("android_min_sdk_version", "android_target_sdk_version", "build_abis")
_LOADS = re.compile(r'\bloadLibrary\s*\(\s*"([^"]+)"')
_TYPEDEF = re.compile(r"@(Int|Long|String)Def\b")


def describe_module(files: Files, module: Module, folder_name: str) -> Guess:
    """Blocks."""
    artifact = module.artifact or name_from(module.name or folder_name)
    guess = Guess(
        recipe="gradle",
        name=name_from(artifact),
        kind=f"the Gradle module in {'the top folder' if module.folder == '.' else module.folder}",
        keys={"module": module.folder},
        settings={"build_abis": module.abis, "build_params": []},
        unsure=dict(module.unsure),
        reasons=list(module.needs_gradle.values()),
        notes=list(module.notes),
    )
    guess.settings |= sdk_levels(module.min_sdk or 24, module.target_sdk)
    native = _native_build(files, module, guess)
    guess.keys |= native.keys if native else {}
    sources = sources_in(files, module.folders["java"])
    namespace = module.namespace or main_package(sources)
    guess.keys |= {"group": module.group or group_from(namespace), "artifact": artifact}
    guess.keys |= _version(files, module) | _given(namespace=namespace)
    guess.keys |= _parts(files, module) | _given(pom=module.pom)
    if native and needs_jni_headers(files, sources, native.folder):
        guess.keys["jni_headers"] = True
    if typedef := next((each for each in sources if _TYPEDEF.search(each.text)), None):
        guess.notes.append(
            f"Only the gradle recipe ships annotations.zip, by which an app's lint checks "
            f"the constants of {typedef.path}."
        )
    if native and not guess.reasons:
        _take_fast_way(files, module, native, guess)
    else:
        _leave_to_gradle(files, module, guess)
    return guess


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


def _native_build(files: Files, module: Module, guess: Guess) -> NativeBuild | None:
    if not (own := module.native):
        found = outside_gradle(files, module)
        if not found:
            guess.reasons.append("has no native build that the other recipes can run")
        return found
    keys = _given(**own.keys)
    folder = keys.get("cmake_dir") or keys.get("cargo_dir") or posixpath.dirname(keys["android_mk"])
    scripts = cmake_scripts(files, folder) if own.recipe == "cmake" else ""
    if names_checkout(own.params):
        guess.reasons.append("gives its native build a path that only Gradle knows")
    elif why := module.unsure.get("build_params"):
        guess.reasons.append(f"gives its native build arguments that are not known: {why}")
    for name in module.prefab or ():
        if re.search(rf"(?i)add_library\s*\(\s*{re.escape(name)}\s+(STATIC|INTERFACE)", scripts):
            guess.reasons.append(f"has the prefab module {name}, which is no shared library")
    params = [*own.params, *policy_params(scripts)]
    return NativeBuild(recipe=own.recipe, kind="", folder=folder or ".", keys=keys, params=params)


def outside_gradle(files: Files, module: Module) -> NativeBuild | None:
    """A build whose libraries somebody copies into the module."""
    scripts = named(files, module.folder, "Android.mk") or _loaded_from(files, module)
    found = native_builds.find_ndk_build(files, scripts)
    return found or native_builds.find_cargo(files, named(files, ".", "Cargo.toml"))


def _loaded_from(files: Files, module: Module) -> list[str]:
    """Each Android.mk beside the modules whose last library is one that this module loads."""
    texts = (each.text for each in sources_in(files, module.folders["java"]))
    loaded = {name for text in texts for name in _LOADS.findall(text)}
    paths = [path for path in named(files, ".", "Android.mk") if "/src/main/" not in path]
    builds = (native_builds.find_ndk_build(files, [path]) for path in paths)
    return [each.keys["android_mk"] for each in builds if each and each.name in loaded]


def _version(files: Files, module: Module) -> dict[str, str]:
    read = (path for path, text in files.texts.items() if text.strip() == module.version)
    file = next(read, None) if module.version else version_file(files, [module.folder, "."])
    if file:
        return {"version_file": file}
    return {"version": (module.version or "").removesuffix("-SNAPSHOT") or "0.1.0"}


def _parts(files: Files, module: Module) -> dict[str, Any]:
    keys: dict[str, Any] = {
        key: module.folders[key]
        for key in FOLDERS
        if set(module.folders[key]) != set(supplied(files, module.folder, key))
    }
    is_usual = module.manifest in supplied(files, module.folder, "manifest")
    has_kotlin = any(p.endswith(".kt") for f in module.folders["java"] for p in files.under(f))
    keys |= _given(
        manifest=not is_usual and module.manifest,
        compile_sdk=module.compile_sdk,
        java_release=module.java_release > 8 and module.java_release,
        kotlin_options=has_kotlin and module.kotlin_options,
        dependencies=[_written(each) for each in module.dependencies],
        repositories=module.repositories,
        jars=module.jars,
        proguard=module.proguard,
        keep=has_rules(files, module) and "jni",
        build_config=module.build_config is not None and (module.build_config or True),
        exclude_libraries=module.exclude_libraries,
    )
    if module.prefab or any(name.startswith("prefab.") for name in module.needs_gradle):
        name = module.name if module.name and is_name(module.name) else None
        keys |= _given(prefab=True, prefab_name=name, prefab_modules=module.prefab)
    return keys


def _written(dependency: Dependency) -> str | dict[str, Any]:
    table = dependency.model_dump(mode="json", exclude_defaults=True)
    if "version" in table and table.keys() <= {"group", "artifact", "version"}:
        return str(dependency)
    return table


def _take_fast_way(files: Files, module: Module, native: NativeBuild, guess: Guess) -> None:
    guess.recipe = native.recipe
    guess.settings["build_params"] = native.params
    guess.unsure |= native.unsure
    if module.native:
        return
    guess.settings["build_abis"] = [abi for abi in module.abis if abi in native.abis] or module.abis
    guess.unsure["build_params"] = f"{native.recipe} runs outside Gradle, with unknown arguments"
    if native.recipe == "cargo":
        guess.unsure.setdefault("cargo_dir", "the module's script does not name this crate")
        guess.unsure.setdefault("build_abis", "cargo runs outside Gradle, for unknown targets")
    folders = module.folders["jni_libs"]
    stale = [
        f for f in folders if any(posixpath.basename(p) in native.libraries for p in files.under(f))
    ]
    if stale:
        guess.keys["jni_libs"] = [folder for folder in folders if folder not in stale]
        guess.keys["not_from_module"] = stale
        guess.unsure["jni_libs"] = f"{stale[0]} is left out, since the recipe builds what it holds"


def _leave_to_gradle(files: Files, module: Module, guess: Guess) -> None:
    guess.left_to_gradle = {k: v for k, v in guess.keys.items() if k not in _FOR_GRADLE}
    guess.keys = {key: value for key, value in guess.keys.items() if key in _FOR_GRADLE}
    guess.unsure = {k: why for k, why in guess.unsure.items() if k in (*_FOR_GRADLE, *_LEVELS)}
    guess.notes.clear()
    if not module.native and set(module.abis) == set(ABIS):  # its prebuilt libraries decide
        del guess.settings["build_abis"]
    if module.variant != "release":
        guess.keys["gradle_variant"] = module.variant
        guess.unsure["gradle_variant"] = "the module has flavours, and this is the first"
        for key in module.differs_by_flavour:
            guess.unsure.setdefault(key, "the module's flavours differ in it")
    if not (module.native or module.folders["jni_libs"]):
        guess.unsure["recipe"] = "the script names no native build, so its AAR may lack libraries"
    folders = (module.folder, *map(str, PurePosixPath(module.folder).parents))
    if not any(files.is_file(join(folder, "gradlew")) for folder in folders):
        guess.notes.append(
            "The gradle recipe needs a wrapper. Run `gradle wrapper`, and commit it."
        )

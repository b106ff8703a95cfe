"""Decides what in a tree is the library, and which kind of project that is. Blocks."""

import posixpath
import re
from pathlib import Path

from agent.errors import UsageError
from agent.gradle.build import SCRIPTS
from agent.gradle.files import Files
from agent.gradle.module import Module, read_module
from agent.model import ABIS
from agent.recipes import RECIPES
from agent.setup import native_builds
from agent.setup.gradle_module import describe_module, outside_gradle
from agent.setup.guess import Guess, name_from, parent
from agent.setup.java_sources import sources_in
from agent.setup.native_builds import CMAKE_LISTS, NativeBuild, named
from agent.setup.plain_tree import describe_tree
from agent.source.tree import is_under

_APP = "com.android.application"
_OF_THE_MODULE = ("group", "artifact", "version", "namespace", "dependencies", "proguard")
_SHOWS_OFF = re.compile(r"(?i)sample|demo|example|test$|(^|[-_])test|benchmark")


def recognise(top: Path, paths: list[str], within: str = ".") -> Guess:
    """`within` is the folder that the user named, where its Gradle build begins above it."""
    for name, recipe in RECIPES.items():
        if found := recipe.recognise(top, paths):
            settings: dict[str, object] = {"build_abis": ABIS, "build_params": found[1]}
            return Guess(recipe=name, name=name, kind=found[0], settings=settings)
    files, folder_name = Files.of_folder(top, paths), (top / within).name
    guess = _choose(files, within, folder_name)
    guess.globs_everything = native_builds.globs_everything(files, within)
    return guess


def _choose(files: Files, within: str, folder_name: str) -> Guess:
    """A native library's module; else a native build of no module; else any Android module."""
    folders = dict.fromkeys(map(parent, named(files, within, *SCRIPTS)))
    modules = [m for folder in folders if (m := read_module(files, folder)).is_android]
    libraries = [each for each in modules if _APP not in each.plugins]
    if natives := [each for each in libraries if _is_native(files, each)]:
        return _best_of(files, natives, folder_name)
    apps = [each for each in modules if _APP in each.plugins]
    app_folders = [app.folder for app in apps]
    if native := _plain_build(files, within, app_folders):
        return describe_tree(files, native, folder_name, app_folders)
    if others := [app for app in apps if app.native] or libraries:
        guess = _best_of(files, others, folder_name)
        guess.unsure["module"] = "it is an app" if others[0] in apps else "it has no native code"
        return guess
    if native := native_builds.find_cmake(files, named(files, within, CMAKE_LISTS, foreign=True)):
        return describe_tree(files, native, folder_name, app_folders)
    raise UsageError(
        f"{folder_name} has no Android module, {CMAKE_LISTS}, Android.mk or Cargo.toml of a "
        "cdylib. Name the top of a project. For another build system, write an agent.toml with "
        'command = ["./build.sh"], as in docs/configuration.md.'
    )


def _is_native(files: Files, module: Module) -> bool:
    return bool(
        module.native
        or module.folders["jni_libs"]
        or named(files, module.folder, CMAKE_LISTS)
        or outside_gradle(files, module)
        or any(each.is_native for each in sources_in(files, module.folders["java"]))
    )


def _plain_build(files: Files, within: str, apps: list[str]) -> NativeBuild | None:
    def own(name: str) -> list[str]:
        return [p for p in named(files, within, name) if not any(is_under(p, a) for a in apps)]

    found = (
        native_builds.find_cmake(files, own(CMAKE_LISTS)),
        native_builds.find_ndk_build(files, own("Android.mk")),
        native_builds.find_cargo(files, own("Cargo.toml")),
    )
    return min(filter(None, found), key=lambda each: len(Path(each.folder).parts), default=None)


def _best_of(files: Files, modules: list[Module], folder_name: str) -> Guess:
    def merits(module: Module) -> tuple[bool, ...]:
        is_library = not _SHOWS_OFF.search(posixpath.basename(module.folder))
        builds = bool(module.native or named(files, module.folder, "Android.mk"))
        return module.is_included, is_library, builds, module.is_published

    def is_namesake(module: Module) -> bool:
        return name_from(folder_name) in (module.artifact, name_from(module.name or ""))

    best = max(modules, key=lambda module: (merits(module), is_namesake(module)))
    guess = describe_module(files, best, folder_name)
    if rivals := [each for each in modules if each is not best and merits(each) == merits(best)]:
        others = ", ".join(each.folder for each in rivals)
        guess.unsure["module"] = f"the tree also has {others}; each needs a [[project]] of its own"
        for key in (key for key in _OF_THE_MODULE if key in guess.keys):
            if any(getattr(each, key) != getattr(best, key) for each in rivals):
                guess.unsure.setdefault(key, "it holds only for this `module`")
    return guess

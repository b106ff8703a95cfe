"""The files through which CMake and ndk-build find a package.

Only the build knows its STL, which an Application.mk may compute, so each file has a branch for
every STL. A module that does not fit is left undefined, with a note: most are never asked for.
"""

from collections.abc import Iterator, Mapping

from agent.errors import BuildError
from agent.process.failures import Signature
from agent.recipes.prefab.package import STLS, Library, Module, Package, Platform

# The note is the cause only where the build goes on to miss that very module.
FAILURES = tuple(
    Signature(BuildError, "it cannot use a dependency", pattern)
    for pattern in (
        r"aar-agent: (\S+::\S+) does not fit(?=[\s\S]*?CMake Error.*(\n.*){0,8}?\1(?![\w+-]))",
        r"aar-agent: \S+::(\S+) does not fit(?=[\s\S]*?undefined modules:.* \1(?!\S))",
    )
)

_VERSION_FILE = """\
set(PACKAGE_VERSION {version})
if(PACKAGE_VERSION VERSION_GREATER_EQUAL "${{PACKAGE_FIND_VERSION}}")
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_VERSION VERSION_EQUAL "${{PACKAGE_FIND_VERSION}}")
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"""


def scripts(name: str, packages: Mapping[str, Package], platform: Platform) -> dict[str, str]:
    """By their paths in a folder that holds the package's own files in `prefab/<name>`."""
    package, stem = packages[name], f"lib/cmake/{name}/{name.lower()}-config"
    texts = {
        f"{stem}.cmake": "\n".join([*_cmake(package, platform), ""]),
        f"prefab/{name}/Android.mk": "\n".join([*_makefile(package, packages, platform), ""]),
    }
    if package.version:
        texts[f"{stem}-version.cmake"] = _VERSION_FILE.format(version=package.version)
    return texts


def _note(package: Package, module: Module, reason: str) -> str:
    return f"aar-agent: {package.name}::{module.name} does not fit: {reason}"


def _referred(reference: str, package: Package) -> tuple[str, str] | None:
    """The package and the module, unless it is an argument for the linker."""
    if not reference.startswith((":", "//")):
        return None
    other, _, module = reference.removeprefix("//").partition(":")
    return other or package.name, module


def _cmake(package: Package, platform: Platform) -> Iterator[str]:
    yield from (f"find_package({name} REQUIRED CONFIG)" for name in package.dependencies)
    place = f"${{CMAKE_CURRENT_LIST_DIR}}/../../../prefab/{package.name}"
    yield f'get_filename_component(_aar_prefab "{place}" ABSOLUTE)'
    conditions = (
        'if(ANDROID_STL STREQUAL "c++_shared" OR CMAKE_ANDROID_STL_TYPE STREQUAL "c++_shared")',
        'elseif(ANDROID_NDK AND NOT ANDROID_STL MATCHES "^(none|system)$")',
        "else()",
    )
    for condition, stl in zip(conditions, STLS, strict=True):
        yield condition
        for module in package.modules:
            yield from _target(package, module, module.choose(platform, stl))
    yield "endif()"


def _target(package: Package, module: Module, library: Library | str | None) -> Iterator[str]:
    if isinstance(library, str):
        yield f'  message(STATUS "{_note(package, module, library)}")'
        return
    target = f"{package.name}::{module.name}"
    kind = "INTERFACE" if not library else "STATIC" if library.is_static else "SHARED"
    links = ("::".join(_referred(each, package) or [each]) for each in module.exports)
    properties = {"INTERFACE_LINK_LIBRARIES": ";".join(links)}
    if include := (library or module).include:
        properties["INTERFACE_INCLUDE_DIRECTORIES"] = f"${{_aar_prefab}}/{include}"
    if library:
        properties["IMPORTED_LOCATION"] = f"${{_aar_prefab}}/{library.path}"
    yield f"  if(NOT TARGET {target})"
    yield f"    add_library({target} {kind} IMPORTED)"
    for name, value in properties.items():
        yield f'    set_target_properties({target} PROPERTIES {name} "{value}")'
    yield "  endif()"


def _makefile(
    package: Package, packages: Mapping[str, Package], platform: Platform
) -> Iterator[str]:
    yield "LOCAL_PATH := $(call my-dir)"
    conditions = ("ifeq ($(APP_STL),c++_shared)", "else ifeq ($(APP_STL),c++_static)", "else")
    for condition, stl in zip(conditions, STLS, strict=True):
        yield condition
        chosen = {
            (each.name, module.name): module.choose(platform, stl)
            for each in packages.values()
            for module in each.modules
        }
        for module in package.modules:
            yield from _make_module(package, module, chosen)
    yield "endif"
    yield from (f"$(call import-module,prefab/{name})" for name in package.dependencies)


def _make_module(
    package: Package, module: Module, chosen: Mapping[tuple[str, str], Library | str | None]
) -> Iterator[str]:
    library = chosen[package.name, module.name]
    if isinstance(library, str):
        yield f"$(info {_note(package, module, library)})"
        return
    yield "include $(CLEAR_VARS)"
    yield f"LOCAL_MODULE := {module.name}"
    if include := (library or module).include:
        yield f"LOCAL_EXPORT_C_INCLUDES := $(LOCAL_PATH)/{include}"
    for reference in module.exports:
        if referred := _referred(reference, package):
            yield f"LOCAL_EXPORT_{_kind(chosen.get(referred))}_LIBRARIES += {referred[1]}"
        else:
            yield f"LOCAL_EXPORT_LDLIBS += {reference}"
    if library:
        yield f"LOCAL_SRC_FILES := {library.path}"
    # To ndk-build, headers alone are a static library that has no sources.
    yield f"include $({'PREBUILT' if library else 'BUILD'}_{_kind(library)}_LIBRARY)"


def _kind(library: Library | str | None) -> str:
    return "SHARED" if isinstance(library, Library) and not library.is_static else "STATIC"

"""What the cmake recipe builds and ships, and with which CMake."""

import asyncio

import pytest

from agent.recipes.toolchain import NDK_TOOLCHAIN_FILE, find_cmake, sdk_cmakes
from agent.verify.elf import parse_elf
from tests.native.projects import (
    libraries_of,
    log_of,
    project_of,
    strict_findings,
    symbols_of,
    use_recipe,
)
from tests.support.elf import library
from tests.support.machine import need, sh, write
from tests.support.ndk import hosted_ndk

HEAD = "cmake_minimum_required(VERSION {})\nset(CMAKE_C_COMPILER_FORCED ON)\nproject(tiny C)\n"
LISTS = """
add_library(outside SHARED IMPORTED)
set_target_properties(outside PROPERTIES IMPORTED_LOCATION {root}/liboutside.so)
find_library(LOG log REQUIRED)
add_library(tiny MODULE parallel.c)
target_link_libraries(tiny outside {root}/libOpenCL.so ${{LOG}} -fopenmp)
add_executable(dumper main.c)
set_target_properties(dumper PROPERTIES PREFIX lib SUFFIX .so)
add_executable(unit_test broken.c)
"""
SOURCES = {
    "main.c": "int main(void) { return 0; }",
    "broken.c": "#error a program that is not shipped is not built",
    "parallel.c": """#if !defined(OWN) || !defined(ANDROID)
        #error flags were lost
        #endif
        int omp_get_max_threads(void);
        int threads(void) { return omp_get_max_threads(); }""",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("full")
    write(root, {name: library(soname=name) for name in ("liboutside.so", "libOpenCL.so")})
    lists = "cmake_minimum_required(VERSION 3.22)\nproject(tiny C)" + LISTS.format(root=root)
    project = project_of("cmake", root, SOURCES | {"CMakeLists.txt": lists})
    project.settings(build_params=["-DCMAKE_C_FLAGS=-DOWN"])
    return asyncio.run(project.run())


def test_programs_imported_libraries_and_runtimes_are_shipped_but_no_stubs(run):
    assert set(libraries_of(run)) == {"libtiny.so", "libdumper.so", "liboutside.so", "libomp.so"}


def test_a_module_has_a_soname(run):
    assert parse_elf(libraries_of(run)["libtiny.so"]).soname == "libtiny.so"


def test_a_program_is_stripped_and_passes_the_gate(run):
    assert b".debug_info" not in libraries_of(run)["libdumper.so"]
    assert b".debug_info" in symbols_of(run, "libdumper.so")
    assert [each for each in strict_findings(run) if "dumper" in each] == []


@pytest.mark.heavy
async def test_only_the_named_targets_and_what_they_link_are_shipped(tmp_path):
    lists = """add_library(base SHARED tiny.c)
        add_library(top SHARED tiny.c)
        target_link_libraries(top base)
        add_library(archive STATIC tiny.c)
        add_library(other SHARED broken.c)
        target_link_libraries(other ${CMAKE_SOURCE_DIR}/libpre.so)"""
    files = SOURCES | {"CMakeLists.txt": HEAD.format(3.22) + lists, "libpre.so": library()}
    project = project_of("cmake", tmp_path, files, 'cmake_targets = ["top", "archive"]')
    run = await project.run()
    assert set(libraries_of(run)) == {"libtop.so", "libbase.so"}
    assert "cmake_targets: archive is not shipped, since it makes no lib*.so." in run.warnings
    use_recipe(project, "cmake", 'cmake_targets = "tpo"')
    assert "no target tpo for x86_64" in (await project.run()).error


@pytest.mark.heavy
async def test_own_flags_add_to_an_ndk_whose_flags_are_only_defaults(tmp_path):
    """So it is with r23, and with ANDROID_USE_LEGACY_TOOLCHAIN_FILE=OFF."""
    text = f"include({hosted_ndk() / NDK_TOOLCHAIN_FILE})\nunset(CMAKE_C_FLAGS)\n"
    write(tmp_path / "ndk", {NDK_TOOLCHAIN_FILE: f"{text}set(CMAKE_C_FLAGS_INIT -Done=ndks)"})
    files = {"CMakeLists.txt": HEAD.format(3.22) + "add_library(tiny SHARED tiny.c)"}
    project = project_of("cmake", tmp_path, files | {"tiny.c": "int one, two;"}, ndk="ndk")
    project.settings(build_params=["-DCMAKE_C_FLAGS=-Dtwo=own"])
    tiny = parse_elf(libraries_of(await project.run())["libtiny.so"])
    assert {"ndks", "own"} <= set(tiny.exports)


def test_the_sdks_newest_cmake_3_comes_first_and_one_too_old_never(tmp_path):
    versions = ("3.10.2.4988404", "3.18.1", "3.22.1", "4.1.2", "3.31.6")
    write(tmp_path, {f"cmake/{version}/bin/cmake": "#!/bin/sh" for version in versions})
    assert [path.parts[-3] for path in sdk_cmakes(tmp_path)] == ["3.31.6", "3.22.1", "4.1.2"]


@pytest.mark.heavy
async def test_the_sdks_cmake_builds_unless_the_project_needs_a_newer(tmp_path):
    (sdks := tmp_path / "sdk/cmake/3.22.1/bin/cmake").parent.mkdir(parents=True)
    sdks.symlink_to(need("/usr/bin/cmake"))
    newest = sh(find_cmake(), "--version").split()[2]
    target = "add_library(tiny SHARED tiny.c)"
    files = {"CMakeLists.txt": HEAD.format("3.4.1") + target}  # which CMake 4 refuses
    project = project_of("cmake", tmp_path, files, 'sdk = "sdk"')
    assert f"{sdks} -S" in log_of(project, await project.run())
    project.commit({"CMakeLists.txt": HEAD.format(newest) + target})
    assert set(libraries_of(await project.run())) == {"libtiny.so"}
    project.commit()
    assert str(sdks) not in log_of(project, await project.run())

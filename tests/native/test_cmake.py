"""The cmake recipe, with real CMake, Ninja and compilers. The NDK is the tests' stand-in."""

import zipfile

import pytest

from agent.recipes.toolchain import NDK_TOOLCHAIN_FILE, find_ndk
from tests.support.elf import library
from tests.support.machine import need, sh, write
from tests.support.ndk import ndk_project

LISTS = """cmake_minimum_required(VERSION 3.22)
project(tiny C)
option(BIG "" {default})
file(GLOB sources *.c)
add_library(tiny MODULE ${{sources}})
target_compile_definitions(tiny PRIVATE $<$<BOOL:${{BIG}}>:answer=big_answer>)
add_library(unshipped STATIC tiny.c)
{more}
"""


def cmake_project(root, more="", keys=None):
    files = {"CMakeLists.txt": LISTS.format(default="OFF", more=more)}
    return ndk_project(root, files, keys)


async def libraries(project, *variants):
    run = await project.run(*variants)
    assert run.state == "succeeded", run.error
    with zipfile.ZipFile(run.artifact.path) as aar:
        names = [name for name in aar.namelist() if name.endswith(".so")]
        return {name.rpartition("/")[2]: aar.read(name) for name in names}


async def test_rebuilds_are_incremental_and_never_stale(tmp_path):
    project = cmake_project(tmp_path)
    await libraries(project)
    project.commit({"globbed.c": "int globbed;"})
    assert b"globbed" in (await libraries(project))["libtiny.so"]
    assert "tiny.c.o" not in (project.state / "runs/2/x86_64.1.log").read_text()
    project.commit({"CMakeLists.txt": LISTS.format(default="ON", more="")})
    assert b"big_answer" in (await libraries(project))["libtiny.so"]


async def test_what_cmake_found_or_built_earlier_does_not_linger(tmp_path):
    more = """find_path(FOUND v.h PATHS ${CMAKE_SOURCE_DIR} PATH_SUFFIXES new old
            NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
        include_directories(${FOUND})
        add_subdirectory(more)"""
    project = cmake_project(tmp_path, more)
    extra = "add_library(extra MODULE {} extra.c)"
    project.commit({"tiny.c": '#include "v.h"', "old/v.h": "int old_v;"})
    project.commit({"more/CMakeLists.txt": extra.format(""), "more/extra.c": "int extra;"})
    assert "libextra.so" in await libraries(project)
    project.commit({"new/v.h": "int new_v;"})
    assert b"new_v" in (await libraries(project))["libtiny.so"]
    project.commit({"more/CMakeLists.txt": extra.format("EXCLUDE_FROM_ALL")})
    assert "libextra.so" not in await libraries(project)
    assert any(each.startswith("The AAR lacks extra,") for each in (await project.run()).warnings)


async def test_a_prebuilt_library_of_the_source_is_bundled(tmp_path):
    more = "target_link_directories(tiny PRIVATE pre)\ntarget_link_libraries(tiny foo)"
    project = cmake_project(tmp_path, more)
    project.commit({"pre/libfoo.so": library(soname="libfoo.so")})
    assert set(await libraries(project)) == {"libtiny.so", "libfoo.so"}


async def test_variants_share_compiler_cache_hits_and_give_the_same_bytes(tmp_path):
    project = cmake_project(tmp_path)
    project.settings("other")

    def misses():
        stats = sh(need("ccache"), "-d", project.state / "ccache", "--print-stats")
        return dict(line.split() for line in stats.splitlines())["cache_miss"]

    first, before = await libraries(project, "default"), misses()
    assert (await libraries(project, "other"), misses()) == (first, before)


async def test_ninja_joins_the_pool_and_an_old_make_gets_a_fixed_share(tmp_path):
    more = f"""add_custom_target(flags ALL sh -c "env > {tmp_path}/env" VERBATIM)
        add_custom_target(sub ALL {need("make")} -f /dev/null /dev/null DEPENDS flags)"""
    await libraries(project := cmake_project(tmp_path, more))
    fell_back = "make cannot share jobs" in (project.state / "runs/1/x86_64.1.log").read_text()
    assert fell_back != ("--jobserver-auth=fifo:" in (tmp_path / "env").read_text())


async def test_without_an_ndk_zig_builds_and_says_what_it_cannot(tmp_path):
    project = cmake_project(
        tmp_path, "find_package(JNI REQUIRED)\nadd_executable(t tiny.c)", keys=""
    )
    project.settings(build_params=["-DCMAKE_C_FLAGS=-DOWN"], build_abis=["x86", "x86_64"])
    project.commit({"binding.c": "#include <jni.h>\nJNIEXPORT jlong wide;"})
    run = await project.run()
    assert (run.state, run.abis["x86_64"].toolchain) == ("succeeded", "zig")
    assert "freestanding code only" in run.warnings[0]
    project.commit({"hosted.c": "#include <pthread.h>"})
    assert "freestanding code only" in (await project.run()).error


@pytest.mark.heavy
async def test_zig_builds_desktop_targets_for_other_machines(tmp_path):
    run = await cmake_project(tmp_path, keys='desktop = ["linux-aarch64", "osx-aarch64"]').run()
    assert run.state == "succeeded", run.error
    assert {
        "org/example/tiny/native/linux-aarch64/libtiny.so",
        "org/example/tiny/native/osx-aarch64/libtiny.dylib",
    } <= set(zipfile.ZipFile(run.desktop.path).namelist())


async def test_a_broken_ndk_is_named_at_once(tmp_path):
    project = cmake_project(tmp_path, keys='ndk = "ndk"')
    write(tmp_path / "ndk", {"source.properties": "Pkg.Revision = 27.1.1\n"})
    assert "has no build/cmake/android.toolchain.cmake" in (await project.run()).error


def test_the_ndk_is_the_configured_then_the_named_then_the_newest(tmp_path, monkeypatch):
    for version in ("9.0.1", "27.2.1", "27.10.1"):
        files = {NDK_TOOLCHAIN_FILE: "", "source.properties": f"Pkg.Revision = {version}\n"}
        write(tmp_path / "ndk" / version, files)
    monkeypatch.setenv("ANDROID_HOME", str(tmp_path))
    assert find_ndk(None, None).name == "27.10.1"
    monkeypatch.setenv("ANDROID_NDK_HOME", "/named")
    assert (find_ndk(None, None).name, find_ndk(tmp_path, None)) == ("named", tmp_path)


async def test_neither_the_build_folder_nor_ccache_misses_a_header_that_hides_another(tmp_path):
    project = cmake_project(tmp_path, "include_directories(first second)")
    project.commit({"tiny.c": '#include "v.h"', "second/v.h": "int second_v;"})
    await libraries(project)
    project.commit({"first/v.h": "int first_v;"})
    assert b"first_v" in (await libraries(project))["libtiny.so"]
    log = (project.state / "runs/2/x86_64.1.log").read_text()
    assert "first/v.h changed, and it can change which header a compiler finds" in log

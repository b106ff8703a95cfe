"""The cmake recipe, with real CMake, Ninja and compilers. The NDK is a stand-in around clang."""

import shutil
import zipfile

import pytest

from agent.recipes.toolchain import find_ndk
from tests.support.machine import need, sh, write
from tests.support.project import Project

LISTS = """cmake_minimum_required(VERSION 3.22)
project(tiny C)
option(BIG "" {default})
file(GLOB sources *.c)
add_library(tiny MODULE ${{sources}})
target_compile_definitions(tiny PRIVATE $<$<BOOL:${{BIG}}>:answer=big_answer>)
add_library(unshipped STATIC tiny.c)
{more}
"""
TOOLCHAIN = """set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_COMPILER clang)
set(CMAKE_C_COMPILER_TARGET x86_64-linux-android24)
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-nostdlib -fuse-ld=lld -L{libraries}")
"""


def fake_ndk(folder, version="27.1.1"):
    libraries = folder / "toolchains/llvm/prebuilt/host/sysroot/usr/lib/x86_64-linux-android"
    libraries.mkdir(parents=True)
    flags = "--target=x86_64-linux-android24 -shared -nostdlib -fuse-ld=lld -xc -"
    linking = "-Wl,-soname,libc++_shared.so,-z,max-page-size=16384,-z,common-page-size=16384"
    sh(need("clang"), *flags.split(), linking, "-o", libraries / "libc++_shared.so", input="int s;")
    files = {"build/cmake/android.toolchain.cmake": TOOLCHAIN.format(libraries=libraries)}
    return write(folder, files | {"source.properties": f"Pkg.Revision = {version}\n"})


def cmake_project(root, more="", keys='ndk = "ndk"'):
    fake_ndk(root / "ndk")
    project = Project(root, files={"CMakeLists.txt": LISTS.format(default="OFF", more=more)})
    project.configure(keys)
    text = project.config.read_text().replace('command = ["./build.sh"]', 'recipe = "cmake"')
    project.config.write_text(text)
    return project


async def libraries(project, *variants):
    run = await project.run(*variants)
    assert run.state == "succeeded", run.error
    with zipfile.ZipFile(run.artifact.path) as aar:
        names = [name for name in aar.namelist() if name.endswith(".so")]
        return {name.rpartition("/")[2]: aar.read(name) for name in names}


async def test_the_ndk_builds_aligned_libraries_and_the_stl_is_bundled(tmp_path):
    project = cmake_project(tmp_path, "target_link_libraries(tiny c++_shared)")
    assert set(await libraries(project)) == {"libtiny.so", "libc++_shared.so"}
    log = (project.state / "runs/1/x86_64.1.log").read_text()
    assert "-DANDROID_ABI=x86_64 -DANDROID_PLATFORM=android-24" in log


async def test_rebuilds_are_incremental_and_never_stale(tmp_path):
    project = cmake_project(tmp_path)
    await libraries(project)
    project.commit({"globbed.c": "int globbed;"})
    assert b"globbed" in (await libraries(project))["libtiny.so"]
    assert "tiny.c.o" not in (project.state / "runs/2/x86_64.1.log").read_text()
    project.commit({"CMakeLists.txt": LISTS.format(default="ON", more="")})
    assert b"big_answer" in (await libraries(project))["libtiny.so"]


async def test_what_cmake_found_or_built_earlier_does_not_linger(tmp_path):
    more = """find_path(FOUND v.h PATHS ${CMAKE_SOURCE_DIR} PATH_SUFFIXES new old NO_DEFAULT_PATH)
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


async def test_a_prebuilt_library_of_the_source_is_bundled(tmp_path):
    more = "target_link_directories(tiny PRIVATE pre)\ntarget_link_libraries(tiny foo)"
    project = cmake_project(tmp_path, more)
    library = next(tmp_path.glob("ndk/**/libc++_shared.so")).read_bytes()
    project.commit(
        {"pre/libfoo.so": library.replace(b"libc++_shared.so", b"libfoo.so".ljust(16, b"\0"))}
    )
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
    project = cmake_project(tmp_path)
    shutil.rmtree(tmp_path / "ndk/build")
    assert "has no build/cmake/android.toolchain.cmake" in (await project.run()).error


def test_the_ndk_is_the_configured_then_the_named_then_the_newest(tmp_path, monkeypatch):
    for version in ("9.0.1", "27.2.1", "27.10.1"):
        fake_ndk(tmp_path / "ndk" / version, version)
    monkeypatch.setenv("ANDROID_HOME", str(tmp_path))
    assert find_ndk(None, None).name == "27.10.1"
    monkeypatch.setenv("ANDROID_NDK_HOME", "/named")
    assert (find_ndk(None, None).name, find_ndk(tmp_path, None)) == ("named", tmp_path)

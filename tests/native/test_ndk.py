"""Hosted C and C++ through the cmake recipe, and the NDK's rules that its stand-in must keep."""

import zipfile
from pathlib import Path

import pytest

from agent.recipes.toolchain import NDK_TOOLCHAIN_FILE, find_cmake
from agent.verify.elf import parse_elf, read_elf
from agent.verify.elf_format import PT_LOAD
from agent.verify.gate import verify
from agent.verify.policy import Policy
from tests.support.machine import sh, write
from tests.support.ndk import hosted_ndk, ndk_project

ABIS = ["arm64-v8a", "x86_64"]
LISTS = """cmake_minimum_required(VERSION 3.22)
project(tiny {language})
add_compile_options(-Wall -Werror)
add_library(tiny {kind} {source})
find_library(LOG log REQUIRED)
target_link_libraries(tiny ${{LOG}})
"""
BINDING = """#include <android/log.h>
#include <jni.h>
#include <stdexcept>
#include <string>
#include <thread>

extern "C" JNIEXPORT jint Java_org_example_Tiny_parse(JNIEnv *env, jclass, jstring text) {
  thread_local std::string digits;
  digits = env->GetStringUTFChars(text, nullptr);
  int number = 0;
  std::thread([&, copy = digits] {
    try {
      number = std::stoi(copy);
    } catch (const std::invalid_argument &error) {
      __android_log_print(ANDROID_LOG_WARN, "tiny", "%s", error.what());
    }
  }).join();
  return number;
}
"""
CXX = {
    "CMakeLists.txt": LISTS.format(language="CXX", kind="SHARED", source="tiny.cpp"),
    "tiny.cpp": BINDING,
    "java/org/example/Tiny.java": """package org.example;
        public class Tiny {
            static { System.loadLibrary("tiny"); }
            public static native int parse(String text);
        }""",
}
C = {"CMakeLists.txt": LISTS.format(language="C", kind="MODULE", source="tiny.c")}
NEEDS_28 = "#include <sys/random.h>\nlong fill(char *to) { return getrandom(to, 1, 0); }\n"


def jni_project(root):
    return ndk_project(root, CXX, f'ndk = "{hosted_ndk()}"\njava = "java"')


async def published(project, **settings):
    """The libraries of a new AAR, which passes the strict gate against the NDK's stubs."""
    project.settings(**settings)
    run = await project.run()
    assert run.state == "succeeded", run.error
    assert verify(Path(run.artifact.path), Policy(strict=True, ndk=hosted_ndk())).blocking == []
    with zipfile.ZipFile(run.artifact.path) as aar:
        names = [name for name in aar.namelist() if name.startswith("jni/")]
        return {name.removeprefix("jni/"): parse_elf(aar.read(name)) for name in names}


async def test_a_hosted_jni_library_is_published(tmp_path):
    libraries = await published(jni_project(tmp_path), build_abis=ABIS)
    assert set(libraries) == {f"{abi}/libtiny.so" for abi in ABIS}
    for library in libraries.values():
        assert set(library.needed) == {"liblog.so", "libc.so", "libm.so", "libdl.so"}
        assert (library.api, "Java_org_example_Tiny_parse" in library.exports) == (24, True)


@pytest.mark.heavy
async def test_the_shared_stl_is_shipped_and_lto_links(tmp_path):
    params = ["-DANDROID_STL=c++_shared", "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON"]
    libraries = await published(jni_project(tmp_path), build_abis=ABIS, build_params=params)
    assert set(libraries) == {
        f"{abi}/lib{name}.so" for abi in ABIS for name in ("tiny", "c++_shared")
    }


async def test_a_call_that_is_newer_than_min_sdk_does_not_link(tmp_path):
    project = ndk_project(tmp_path, C | {"tiny.c": NEEDS_28})
    assert "undefined symbol: getrandom" in (await project.run()).error
    assert (await published(project, android_min_sdk_version=28))["x86_64/libtiny.so"].api == 28


async def test_an_abi_that_the_ndk_lacks_is_named(tmp_path):
    project = ndk_project(tmp_path, C)
    project.settings(build_abis=["x86"])
    assert "Invalid Android ABI: 'x86'" in (await project.run()).error


@pytest.mark.parametrize("abi", ABIS)
@pytest.mark.parametrize(("flexible", "page"), [("OFF", 4096), ("ON", 16384)])
def test_by_itself_the_ndk_aligns_to_16_kb_only_when_asked(tmp_path, abi, flexible, page):
    lists = C["CMakeLists.txt"] + "add_executable(program tiny.c)"
    write(tmp_path, {"CMakeLists.txt": lists, "tiny.c": "int main(void) { return 0; }"})
    options = [f"-DANDROID_ABI={abi}", f"-DANDROID_SUPPORT_FLEXIBLE_PAGE_SIZES={flexible}"]
    sh(find_cmake(), "--toolchain", hosted_ndk() / NDK_TOOLCHAIN_FILE, *options, ".", cwd=tmp_path)
    sh(find_cmake(), "--build", tmp_path)
    assert {load.align for load in read_elf(tmp_path / "libtiny.so").segments_of(PT_LOAD)} == {page}

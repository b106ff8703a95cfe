"""A generated CMake project, and a toolchain file that stands in for the NDK's."""

import time

from agent.model import ABIS
from tests.bench.measuring import PAUSE
from tests.support.machine import need, write
from tests.support.project import Project, git

TOOLCHAIN_FILE = "ndk/build/cmake/android.toolchain.cmake"
_TOOLCHAIN = """\
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ANDROID_ABI)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(target-armeabi-v7a armv7a-linux-androideabi24)
set(target-arm64-v8a aarch64-linux-android24)
set(target-x86 i686-linux-android24)
set(target-x86_64 x86_64-linux-android24)
set(CMAKE_C_COMPILER "{clang}")
set(CMAKE_C_COMPILER_TARGET ${{target-${{ANDROID_ABI}}}})
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-nostdlib -fuse-ld=lld")
"""
_CONFIG = """\
[server]
listen = "127.0.0.1:0"

[[project]]
name = "generated"
source = "source"
recipe = "cmake"
ndk = "ndk"
group = "org.example"
"""
_FUNCTION = """\
unsigned mix_{name}(const unsigned *data, int count) {{
  unsigned hash = {seed}u;
  for (int i = 0; i < count; i++) {{
    hash = (hash ^ data[i]) * 16777619u;
    if (hash & {seed}u) hash = hash << 5 | hash >> 27;
  }}
  return hash;
}}
"""
_CLASS = """\
package org.example;

public class Part{number} {{
  public int total(java.util.List<String> words) {{
    return words.stream().mapToInt(String::length).sum() + {edit};
  }}
}}
"""
_KOTLIN = """\
package org.example

class Part{number}(private val words: List<String>) {{
  fun total(): Int = words.filter {{ it.isNotEmpty() }}.sumOf {{ it.length }} + {edit}
}}
"""


def c_file(number, edit=0):
    """Five functions with a loop each."""
    functions = (
        _FUNCTION.format(name=f"{number}_{i}", seed=1 + number * 100 + i + edit) for i in range(5)
    )
    return {f"src/part{number}.c": "".join(functions)}


def java_file(number, edit=0):
    return {f"java/org/example/Part{number}.java": _CLASS.format(number=number, edit=edit)}


def kotlin_file(number, edit=0):
    return {f"java/org/example/Part{number}.kt": _KOTLIN.format(number=number, edit=edit)}


def generated_project(root, c_files, java_files=0, toml=""):
    files = {path: text for number in range(c_files) for path, text in c_file(number).items()}
    lists = "cmake_minimum_required(VERSION 3.22)\nproject(generated C)\n"
    files["CMakeLists.txt"] = f"{lists}add_library(generated SHARED {' '.join(files)})\n"
    for number in range(java_files):
        files |= java_file(number)
    project = Project(root, ABIS, files)
    toolchain = _TOOLCHAIN.format(clang=need("clang"))
    write(root, {"agent.toml": _CONFIG + toml, TOOLCHAIN_FILE: toolchain})
    return project


def timed_commit(folder, files, published):
    """From before `git commit` to the publication."""
    write(folder, files)
    time.sleep(PAUSE)
    start = time.time()
    git(folder, "commit", "-qam", "Change")
    return published() - start

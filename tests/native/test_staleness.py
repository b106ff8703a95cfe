"""What a change spoils, judged from the records that real CMake, Ninja and make have left."""

import os
import random
import re

import pytest

from agent.native.build_graph import graph_in
from agent.native.staleness import LastBuild
from agent.recipes import RECIPES
from agent.source.tree import Difference
from tests.support.machine import need, sh, write

LISTS = """cmake_minimum_required(VERSION 3.22)
set(CMAKE_C_COMPILER_FORCED ON)
project(tiny C)
set(top ${CMAKE_SOURCE_DIR})
add_library(tiny SHARED a.c "with space.c")
target_include_directories(tiny PRIVATE first include ${CMAKE_BINARY_DIR})
target_link_options(tiny PRIVATE -Wl,--version-script=${top}/exports.map)
"""
FILES = {
    "a.c": '#include "a.h"\n#if __has_include("maybe.h")\n#endif\n',
    "with space.c": "int b;",
    "include/a.h": "int a;",
    "exports.map": "{ global: *; };",
    "data.bin": "1",
    "flags.rsp": "-DX",
    "generate": '#!/bin/sh\ncat "$(dirname "$0")/include/a.h" > "$1"\n',
}


def built(root, more="", files=None, generator="Ninja"):
    source = write(root / "the source", FILES | {"CMakeLists.txt": LISTS + more} | (files or {}))
    sh(need("cmake"), "-S", source, "-B", root / "build", "-G", generator)
    sh("cmake", "--build", root / "build")

    def verdict(path, *, new=False, link=False, recipe="cmake"):
        """`wipe`, or the names of the files to remove."""
        left = set(map(str, (root / "build").rglob("*")))
        last = LastBuild(graph_in(root / "build"), source, RECIPES[recipe](), left)
        if new:
            write(source, {path: ""})
        found = last.judge([Difference(path, not new, link)])
        return "wipe" if found.wipe_because else " ".join(path.name for path in found.remove)

    return verdict


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return built(tmp_path_factory.mktemp("plain"))


RECONFIGURE = "libtiny.so CMakeCache.txt"


def test_a_plain_project_keeps_its_objects_wherever_that_is_safe(plain):
    assert [plain(path) for path in ("a.c", "with space.c", "include/a.h")] == ["", "", ""]
    for path in ("exports.map", "CMakeLists.txt", "README.md"):
        assert plain(path) == RECONFIGURE, path
    for path in ("b.c", "other/a.c", "include/new.h"):
        assert plain(path, new=True) == RECONFIGURE, path
    assert plain("first/a.h", new=True) == "wipe"
    assert plain("include/maybe.h", new=True) == "wipe"
    assert plain("include/a.h", link=True) == "wipe"


def test_a_script_is_trusted_only_with_what_its_build_tool_tracks(plain):
    assert plain("a.c", recipe="command") == ""
    for path in ("exports.map", "CMakeLists.txt", "build.sh"):
        assert plain(path, recipe="command") == "wipe", path


def test_onnx_runtimes_own_commands_are_trusted_except_with_its_patches(tmp_path):
    verdict = built(tmp_path, "execute_process(COMMAND true)")
    assert verdict("cmake/patches/fix.patch", recipe="onnxruntime") == "wipe"
    assert verdict("other.py", recipe="onnxruntime") == "libtiny.so"
    assert verdict("unused/a.h", new=True, recipe="onnxruntime") == "libtiny.so"
    assert verdict("CMakeLists.txt", recipe="onnxruntime") == RECONFIGURE
    assert verdict("other.py") == "wipe"
    assert verdict("include/a.h") == "CMakeCache.txt"


def test_a_script_runs_again_after_any_edit_and_a_program_if_it_is_pointed_to_the_file(tmp_path):
    commands = """add_custom_command(OUTPUT made.h COMMAND ${top}/generate made.h)
        add_custom_command(OUTPUT listed.h COMMAND ls ${top}/include > listed.h)
        target_sources(tiny PRIVATE made.h listed.h)"""
    verdict = built(tmp_path, commands)
    assert verdict("data.bin") == "wipe"
    assert verdict("a.c") == "made.h"
    assert set(verdict("include/a.h").split()) == {"made.h", "listed.h"}


def test_an_assembler_or_a_file_of_flags_may_read_anything(tmp_path):
    embedding = {"with space.c": f'__asm__(".incbin \\"{tmp_path}/1/the source/data.bin\\"");'}
    assert built(tmp_path / "1", files=embedding)("data.bin") == "wipe"
    flags = "target_compile_options(tiny PRIVATE @${top}/flags.rsp)"
    assert built(tmp_path / "2", flags)("nested.rsp") == "wipe"


def test_generated_headers_neither_linger_nor_hide_others(tmp_path):
    generate = "configure_file(data.bin config.h)"
    verdict = built(tmp_path / "1", generate, {"a.c": 'int a =\n#include "config.h"\n;'})
    write(tmp_path / "1/the source", {"CMakeLists.txt": LISTS})
    assert verdict("CMakeLists.txt") == "wipe"
    verdict = built(tmp_path / "2")
    write(tmp_path / "2/the source", {"CMakeLists.txt": LISTS + generate})
    assert verdict("CMakeLists.txt") == "wipe"


def test_makefiles_are_trusted_with_what_their_compilers_report(tmp_path):
    verdict = built(tmp_path, generator="Unix Makefiles")
    assert [verdict(path) for path in ("with space.c", "include/a.h")] == ["", ""]
    assert verdict("exports.map") == "wipe"


@pytest.mark.parametrize("seed", range(3))
def test_the_log_of_dependencies_is_read_as_ninja_reads_it(tmp_path, seed):
    chance = random.Random(seed)
    names = {"".join(chance.choices("abé_.-", k=length)) + "h" for length in range(1, 30)}
    edges = [f"build {n}.o: cc\n  read = {' '.join(chance.sample(sorted(names), 5))}" for n in "ab"]
    rule = "rule cc\n  command = echo $out: $read >$out.d\n  depfile = $out.d\n  deps = gcc"
    write(tmp_path, {"build.ninja": "\n".join([rule, *edges, ""])})
    sh(need("ninja"), "-C", tmp_path)
    listed = re.findall(r"(?m)^    (.+)", sh("ninja", "-C", tmp_path, "-t", "deps"))
    whole = graph_in(tmp_path).compiled
    assert {os.path.basename(path) for path in whole} == {*listed, "a.o", "b.o"}

    log = tmp_path / ".ninja_deps"
    for size in sorted(chance.sample(range(log.stat().st_size), 20), reverse=True):
        os.truncate(log, size)
        assert graph_in(tmp_path).compiled <= whole

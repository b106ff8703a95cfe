"""CMake is configured again whenever that could change anything, and only then."""

import pytest

from agent.recipes.cmake_settled import not_plain_in
from tests.native.projects import libraries_of, log_of, project_of

LISTS = """cmake_minimum_required(VERSION 3.22)
set(CMAKE_C_COMPILER_FORCED ON)
project(tiny C)
file(GLOB sources *.c)
add_library(tiny SHARED ${sources})
"""
READS_A_SOURCE = """set(path tiny.c)
file(STRINGS ${path} line REGEX "int named_")
string(REGEX MATCH "named_[a-z]+" word "${line}")
target_compile_definitions(tiny PRIVATE seen=seen_${word})
"""


async def test_an_edit_is_only_compiled(tmp_path):
    project = project_of("cmake", tmp_path, {"CMakeLists.txt": LISTS, "tiny.h": ""})

    async def after(files):
        project.commit(files)
        run = await project.run()
        return "Configuring done" in log_of(project, run), libraries_of(run)["libtiny.so"]

    await project.run()
    for edit in ({"tiny.c": '#include "tiny.h"\nint edited;'}, {"tiny.h": "int in_header;"}):
        configured, library = await after(edit)
        assert not configured
    assert (b"edited" in library, b"in_header" in library) == (True, True)
    configured, library = await after({"new.c": "int seen;"})
    assert (configured, b"seen" in library) == (True, True)

    await after({"CMakeLists.txt": LISTS + READS_A_SOURCE, "tiny.c": "int named_before;"})
    configured, library = await after({"tiny.c": "int named_after;"})
    assert (configured, b"seen_named_after" in library) == (True, True)


FINDS_A_VERSION = """set(ZLIB_INCLUDE_DIR ${CMAKE_SOURCE_DIR})
set(ZLIB_LIBRARY z)
find_package(ZLIB)
target_compile_definitions(tiny PRIVATE seen=seen_${ZLIB_VERSION_MINOR})
"""
AFTER_A_MARK = """\ufeffexecute_process(COMMAND cut -d. -f2 ${header} OUTPUT_VARIABLE minor
  OUTPUT_STRIP_TRAILING_WHITESPACE)
target_compile_definitions(tiny PRIVATE seen=seen_${minor})
"""


@pytest.mark.parametrize("text", [FINDS_A_VERSION, AFTER_A_MARK], ids=["find", "byte order mark"])
async def test_a_header_that_is_read_out_of_sight_is_read_again(tmp_path, text):
    lists = LISTS + "set(header ${CMAKE_SOURCE_DIR}/zlib.h)\ninclude(more.cmake)\n"
    files = {"CMakeLists.txt": lists, "more.cmake": text, "tiny.c": '#include "zlib.h"\nint seen;'}
    project = project_of("cmake", tmp_path, files)
    for minor in (2, 3):
        project.commit({"zlib.h": f'#define ZLIB_VERSION "1.{minor}.1"\n'})
        assert f"seen_{minor}".encode() in libraries_of(run := await project.run())["libtiny.so"]
    assert "every build configures, since the CMake files use" in log_of(project, run)


@pytest.mark.parametrize(
    "text",
    [
        "EXECUTE_PROCESS (COMMAND git describe)",
        "configure_file(a.in ${CMAKE_SOURCE_DIR}/a.h)",
        "generate_export_header(tiny)",
        "FetchContent_MakeAvailable(zlib)",
        "try_compile(works SOURCES ${probe})",
        "cmake_language(CALL ${anything})",
        "file(\n  READ ${path} text)",
        "string(TIMESTAMP now)",
        "string(${mode} now)",
        "set(build $ENV{BUILD_NUMBER})",
        "function(stamp)\n  exec_program(date)\nendfunction()",
    ],
)
def test_what_could_come_out_otherwise_is_not_plain(text):
    plain = f"{LISTS}macro(Own)\n  find_library(log log)\nendmacro()\nown()\n"
    assert not not_plain_in(plain + "# A file (random.c) seeds them.\nadd_library(more uuid.c)")
    assert not_plain_in(plain + text)

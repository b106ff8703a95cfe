"""The one error finder: which lines it takes for errors, and what a log does with them."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import redact
from agent.errors import BuildError, OutOfMemory, TransientBuildError
from agent.process import finder
from agent.process.failures import diagnose
from agent.process.marks import errors_of, failure_of
from agent.process.output import BuildLog

HARMLESS = [
    b"[3/9] Building CXX object error.cc.o",
    b"clang -Werror -Wno-error=unused -c src/error:1.c",
    b"clang -DWHY='a.c:1:2: error: no' -c a.c",
    b"-- Performing Test HAVE_strerror: Success",
    b"fatal: not a git repository (or any of the parent directories): .git",
    b"a.c:1:2: warning: unused variable 'error' \xff",
    b"src/error.c:1:2: warning: b.c:3:4: error: No space left on device [-W#warnings]",
    b"\x1b[1ma.c:1:2: \x1b[0;1;35mwarning: \x1b[0m'f' is deprecated: error: use g",
    b"a.c:1:2: note: undefined reference to `f' is expected",
    b"    7 | #warning b.c:3:4: error: Could not resolve host",
    b'    puts("b.c:3:4: error: no");',
    b"$ ./build.sh error: none",
    b"",
]
ERRORS = [
    b"a.c:1:2: error: expected ';'",
    b"\x1b[1ma.c:1:2: \x1b[0m\x1b[0;1;31merror: \x1b[0mexpected ';'",
    b"/home/o'brien/my lib/a.c:1:10: fatal error: a.h: No such file or directory",
    b"/home/me/lib -copy/a.c:1:2: error: expected ';'",
    b"error[E0425]: cannot find value",
    b"\x1b[1m\x1b[91merror\x1b[0m\x1b[1m: expected `;`",
    b"e: file:///A.kt:3:1 Unresolved reference 'b'",
    b"CMake Error at CMakeLists.txt:3 (project):",
    b"CMake Error in CMakeLists.txt:",
    b"a.o: undefined reference to `f'",
    b"LLVM ERROR: out of memory",
    b"curl: (6) Could not resolve host: example.org",
    b"cp: error writing 'a': No space left on device",
    b"ModuleNotFoundError: No module named 'numpy'",
    b"Android.mk:3: *** missing separator.  Stop.",
]
FILLER = b"[1/2] Building C object a.c.o\n"


def line_at(path, offset):
    return path.read_bytes()[offset:].splitlines()[0]


def fail(path, *chunks, cap=10**9):
    """Log a command that prints those and fails."""
    with closing(BuildLog(path, cap)) as log:
        log.begin("make")
        for chunk in chunks:
            log.write(chunk)
        log.flush()
        log.conclude(error := diagnose(1, log.excerpt()))
    return error


@given(
    st.lists(st.sampled_from(HARMLESS + ERRORS)),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.integers(1, 300),
)
def test_the_same_errors_are_found_wherever_the_chunks_end(lines, ending, size):
    text, search = ending.join(lines), finder.Finder(7)
    marks = [m for at in range(0, len(text), size) for m in search.feed(text[at : at + size])]
    found = [text[mark.offset - 7 :].splitlines()[0] for mark in marks + search.finish()]
    assert found == [line for line in lines if line in ERRORS]
    assert list(search.lines().values()) == list(filter(None, lines))


@given(st.lists(st.binary(max_size=40) | st.sampled_from([*ERRORS, b"\n", FILLER * 20])))
def test_any_output_leaves_a_capped_log_whose_marks_lie_within_it(tmp_path, chunks):
    (path := tmp_path / "a.1.log").unlink(missing_ok=True)
    path.with_suffix(".marks").unlink(missing_ok=True)
    fail(path, *chunks, cap=1000)
    assert path.stat().st_size < 1100
    assert all(0 <= offset < path.stat().st_size for offset in errors_of(path).errors)


@pytest.mark.parametrize("line", HARMLESS)
def test_a_harmless_line_decides_nothing(line):
    error = diagnose(1, f"{line.decode(errors='replace')}\nsomething odd")
    assert type(error) is TransientBuildError
    assert str(error).split("\n")[0] == "The build failed (exit 1): something odd"


@pytest.mark.parametrize("cap", [10**9, 100_000, 1000])
def test_an_error_in_the_middle_is_the_cause_even_where_the_cap_drops_it(tmp_path, cap):
    noise, path = FILLER * 40_000, tmp_path / "a.1.log"
    said = b"a.c:1:2: error: expected ';'\n    1 | int x\n      |      ^\n"
    error = fail(path, noise, b"test: error: as expected\n" * 150, noise, said, noise, cap=cap)
    assert type(error) is BuildError
    assert str(error).endswith("expected ';'\n        1 | int x\n          |      ^")
    assert path.read_bytes()[errors_of(path).first :].startswith(said)
    assert failure_of(path).reason == str(error).split("\n")[0]
    assert path.stat().st_size < cap + 100
    assert all(b"error: " in line_at(path, at) for at in errors_of(path).errors)


@pytest.mark.parametrize("message", [b"a.c:1:2: error: no", b"protoc: cannot parse a.proto"])
def test_a_long_command_line_does_not_hide_the_message(tmp_path, message):
    noise, path = FILLER * 40_000, tmp_path / "a.1.log"
    command = b"FAILED: a.o\ncc " + b"-Ia " * 75_000 + b"\n"
    assert message.decode() in str(fail(path, noise, command, message + b"\n", noise))


def test_a_log_opens_at_the_cause_though_that_does_not_call_itself_an_error(tmp_path):
    fail(path := tmp_path / "a.1.log", b"error: ignored\nRunning as root is not allowed.\nbye\n")
    assert line_at(path, errors_of(path).first) == b"Running as root is not allowed."


@pytest.mark.parametrize("size", [1, 1000])
def test_a_line_above_a_caret_is_source_whatever_it_says(size):
    text, search = b"a.c:1:2: warning: odd\n// b.c:1:2: error: no\n   ^~\n", finder.Finder()
    marks = [m for at in range(0, len(text), size) for m in search.feed(text[at : at + size])]
    assert marks + search.finish() == []


def test_a_flood_of_errors_is_marked_and_quoted_within_bounds(tmp_path):
    error = fail(path := tmp_path / "a.1.log", b"a.c:1:2: error: no\n" * 50_000)
    assert len(errors_of(path).errors) == 2000
    assert len(str(error).split("\n")) == 11


def test_only_the_newest_command_is_diagnosed(tmp_path):
    with closing(BuildLog(tmp_path / "a.1.log", 1000)) as log:
        log.write(b"probe.c:1:1: error: no\n" + FILLER * 100)
        log.begin("make")
        log.write(b"something odd\n")
        assert log.excerpt() == "something odd"


def test_a_log_of_an_earlier_release_opens_at_its_first_error(tmp_path):
    (path := tmp_path / "a.1.log").write_bytes(b"\n".join([*HARMLESS, b"FAILED: a.o", *ERRORS]))
    found = errors_of(path)
    assert line_at(path, found.first) == ERRORS[0]
    assert [line_at(path, offset) for offset in found.errors] == ERRORS
    assert [line_at(path, offset) for offset in found.summaries] == [b"FAILED: a.o"]


def test_no_secret_reaches_the_error_or_the_files_beside_the_log(tmp_path):
    redact.register("hunter2h")
    error = fail(tmp_path / "a.1.log", FILLER * 99, b"a.c:1:2: error: hun", b"ter2h\n", cap=1000)
    assert str(error).endswith("error: ***")
    assert not any(b"hunter2h" in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (b"virtual memory exhausted: Cannot allocate memory", OutOfMemory),
        (b"cc1plus: out of memory allocating 65536 bytes", OutOfMemory),
        (b"cp: cannot create regular file 'x': Disk quota exceeded", BuildError),
        (b"sha256sum: WARNING: 1 computed checksum did NOT match", BuildError),
        (b"ld.lld: error: duplicate symbol: f", BuildError),
    ],
)
def test_a_cause_in_the_middle_decides_even_after_many_lesser_errors(tmp_path, line, kind):
    noise, lesser = FILLER * 20_000, b"test: error: as expected\n" * 150
    error = fail(tmp_path / "a.1.log", noise, lesser, noise, line + b"\n", noise)
    assert (type(error), error.line) == (kind, line.decode())


@pytest.mark.parametrize(
    "output",
    [
        "e: Daemon compilation failed\nCould not GET 'https://example.org/the cause'.",
        "10:00:00 build [ERROR] - the cause\n" + "[INFO] done\n" * 9,
    ],
)
def test_what_is_no_compilers_error_is_quoted_and_tried_again(output):
    error = diagnose(1, output)
    assert (type(error), "the cause" in error.line) == (TransientBuildError, True)

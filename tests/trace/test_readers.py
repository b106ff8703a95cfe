"""Our readers of backtraces and of ELF notes."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.trace.backtrace import Frame, frames_in, lines_of
from agent.verify.elf_notes import build_id, code_ranges, comments
from tests.support.elf import PLAIN, library, patched
from tests.support.machine import sh

ID = "0123456789abcdef"
APP = "/data/app/~~Zz==/org.example-Yy=="


@pytest.mark.parametrize(
    ("line", "frame"),
    [
        (
            f"    #00 pc 0000a1c8  {APP}/lib/arm/libx.so",
            Frame(0xA1C8, "libx.so", abi="armeabi-v7a"),
        ),
        (
            f"F/DEBUG ( 71): #12 pc 000000000000a1c8  {APP}/split_config.arm64_v8a.apk!libx.so "
            f"(offset 0x8000) (ns::f(int (*)(char))+8) (BuildId: {ID})",
            Frame(0xA1C8, "libx.so", ID, "arm64-v8a"),
        ),
        (
            f"#01  pc 0x000000000000a1c8  {APP}/base.apk (offset 0x8000) (BuildId: {ID})",
            Frame(0xA1C8, "base.apk", ID),
        ),
        (
            f"  native: #02 pc 0000a1c8  {APP}/base.apk!/lib/x86_64/libx.so (f+8)",
            Frame(0xA1C8, "libx.so", abi="x86_64"),
        ),
        (f"#3 0x7b5ea1c8  (/data/libx.so+0xa1c8) (BuildId: {ID})", Frame(0xA1C8, "libx.so", ID)),
        (r'"message": "  #00 pc 0000a1c8  \/data\/libx.so",', Frame(0xA1C8, "libx.so")),
        ("    lr 0000007b5ea1c8  sp 0000007fd1e0  pc 0000007b5ea1c8  pst 0060001000", None),
        (f"    7b5e0000-7b5effff r-x 0 1000  /data/libx.so (BuildId: {ID})", None),
    ],
)
def test_the_forms_of_a_frame(line, frame):
    assert list(frames_in([line])) == [frame]


def frames_of(text):
    return [(f.pc, f.library, f.build_id) for f in frames_in(lines_of(text)) if f]


@pytest.mark.parametrize("gap", [r"\n", r"\r\n  ", " "])
def test_each_frame_of_one_line_has_its_own_build_id(gap):
    frames = ["#00 pc 0a /liba.so (BuildId: aa)", "#01 pc 0b /libb.so", "#02 pc 0c /libc.so"]
    text = f'{{"{"x" * 30_000}": "{gap.join(frames)} (BuildId: cc)"}}'
    assert frames_of(text) == [(10, "liba.so", "aa"), (11, "libb.so", None), (12, "libc.so", "cc")]


def test_a_wrapped_build_id_counts_and_another_files_does_not():
    head, tail = "#00 pc 0a /liba.so ", f"(f(int)+8) (BuildId: {ID})"
    for cut in range(len(tail)):
        assert frames_of(f"{head}{tail[:cut]}\n  {tail[cut:]}") == [(10, "liba.so", ID)]
    assert frames_of(f"{head}\n7b5e-7b5f r-x /libb.so (BuildId: {ID})") == [(10, "liba.so", None)]


WORDS = st.text("ab ():+<>*,01", max_size=20)


@given(
    prefix=WORDS,
    pc=st.integers(0, 2**64 - 1),
    container=st.sampled_from(["", "base.apk!"]),
    symbol=WORDS,
    own_id=st.none() | st.binary(min_size=8, max_size=20).map(bytes.hex),
)
def test_any_frame_is_read_back(prefix, pc, container, symbol, own_id):
    tail = f" (BuildId: {own_id})" if own_id else ""
    line = f"{prefix}#07 pc {pc:08x}  {APP}/{container}libc++_x.so ({symbol}+4){tail}"
    _, frame = frames_in(["F DEBUG : ABI: 'x86'", line])
    assert frame == Frame(pc, "libc++_x.so", own_id, "x86")


@given(st.lists(st.sampled_from(["#0", " ", "pc", "0x", "f", "(", ")", "+", "!", "/", "ABI: '"])))
def test_no_line_breaks_the_reader(words):
    (frame,) = frames_in([line := "".join(words)])
    assert frame is None or f"{frame.pc:x}" in line


def sample(abi="x86_64"):
    return library(PLAIN, f"-Wl,--build-id=0x{ID}", abi=abi)


@pytest.mark.parametrize("abi", ["armeabi-v7a", "x86_64"])
def test_the_build_id_and_the_compiler_of_a_library(abi):
    assert build_id(io.BytesIO(sample(abi))) == ID
    compiler = sh("clang", "--version").splitlines()[0]
    assert compiler in comments(io.BytesIO(sample(abi)))


@pytest.mark.parametrize("abi", ["armeabi-v7a", "x86_64"])
def test_where_the_code_of_a_library_is(abi, tmp_path):
    (path := tmp_path / "libx.so").write_bytes(sample(abi))
    words = sh("llvm-readelf", "-S", path).partition(" .text ")[2].split()
    start, size = int(words[1], 16), int(words[3], 16)
    assert code_ranges(io.BytesIO(sample(abi))) == [range(start, start + size)]


def test_a_library_need_not_have_a_build_id():
    assert build_id(io.BytesIO(library(PLAIN, "-Wl,--build-id=none"))) is None


@given(st.integers(0, 700), st.integers(0, 2**64 - 1), st.integers(0, 3000))
def test_no_damage_breaks_the_readers_of_notes(offset, value, length):
    for data in (patched(sample(), offset, "Q", value), sample()[:length]):
        found = build_id(io.BytesIO(data))
        assert found is None or bytes.fromhex(found) in data
        assert all(line.encode() in data for line in comments(io.BytesIO(data)) if line.isascii())

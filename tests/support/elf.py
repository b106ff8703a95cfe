"""Android libraries compiled on the spot, sound or faulty, and AARs to put them in."""

import io
import struct
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from agent.verify.elf import parse_elf
from agent.verify.elf_format import PT_DYNAMIC
from tests.support.machine import need, sh, write

TRIPLES = {
    "armeabi-v7a": "armv7a-linux-androideabi",
    "arm64-v8a": "aarch64-linux-android",
    "x86": "i686-linux-android",
    "x86_64": "x86_64-linux-android",
}
PLAIN = "int plain(void) { return 1; }"
SOUND = "-z,max-page-size=16384,--hash-style=both,--pack-dyn-relocs=none"
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9000\n"


@cache
def library(source=PLAIN, *flags, abi="x86_64", soname="libx.so", needs=(), script=None):
    """The bytes of a freestanding library. `needs` holds libraries, or SONAMEs of empty ones."""
    need("ld.lld")
    with tempfile.TemporaryDirectory() as folder:
        needed = {
            f"needed{index}.so": library("", abi=abi, soname=one) if isinstance(one, str) else one
            for index, one in enumerate(needs)
        }
        write(folder, {"x.c": source, "versions": script or "", **needed})
        sh(
            *(need("clang"), f"--target={TRIPLES[abi]}29", "-fuse-ld=lld", "-shared", "-fPIC"),
            *("-nostdlibinc", "-nostdlib", "-fno-builtin", "-w", f"-Wl,{SOUND}", *flags),
            *([f"-Wl,-soname,{soname}"] if soname else []),
            *(["-Wl,--version-script=versions"] if script else []),
            *("x.c", "-x", "none", *needed, "-o", "x.so"),
            cwd=folder,
        )
        return Path(folder, "x.so").read_bytes()


def calling(*names, weak=False):
    """Source that imports these functions."""
    attribute = "__attribute__((weak))" if weak else ""
    declarations = "".join(f"{attribute} void {name}(void);" for name in names)
    return f"{declarations} void caller(void) {{ {''.join(f'{name}();' for name in names)} }}"


def defining(*names):
    return "".join(f"void {name}(void) {{}}" for name in names)


def patched(data, offset, layout, *values):
    data = bytearray(data)
    struct.pack_into(f"<{layout}", data, offset, *values)
    return bytes(data)


def retagged(data, old, new, value=None):
    """A 64-bit library with one dynamic tag turned into another."""
    elf = parse_elf(data)
    at = elf.segments_of(PT_DYNAMIC)[0].offset
    while struct.unpack_from("<Q", data, at)[0] != old:
        at += 16
    return patched(data, at, "QQ", new, elf.tags[old] if value is None else value)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            if content is not None:
                archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def manifest(min_sdk=24, extra=""):
    return (
        '<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="t">'
        f'<uses-sdk android:minSdkVersion="{min_sdk}"/>{extra}</manifest>'
    )


def make_aar(path, files, min_sdk=24):
    """An AAR with a manifest. An entry whose content is None is left out."""
    path.write_bytes(zipped({"AndroidManifest.xml": manifest(min_sdk), **files}))
    return path

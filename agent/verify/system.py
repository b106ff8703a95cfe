"""What a device brings: its ABIs, its libraries, and the API level of their symbols."""

import re
from collections.abc import Collection
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from agent.errors import UsageError
from agent.model import ABIS
from agent.verify.elf import ElfError, read_elf


class Target(NamedTuple):
    bits: int
    machine: int
    triple: str
    first_api: int


TARGETS = {
    "armeabi-v7a": Target(32, 40, "arm-linux-androideabi", 1),
    "arm64-v8a": Target(64, 183, "aarch64-linux-android", 21),
    "x86": Target(32, 3, "i686-linux-android", 1),
    "x86_64": Target(64, 62, "x86_64-linux-android", 21),
    "riscv64": Target(64, 243, "riscv64-linux-android", 35),
}
RETIRED_ABIS = ("armeabi", "mips", "mips64")
MACHINES = {3: "EM_386", 8: "EM_MIPS", 40: "EM_ARM", 62: "EM_X86_64", 183: "EM_AARCH64"}
MACHINES |= {164: "EM_QDSP6", 243: "EM_RISCV"}


def _files(names: str) -> tuple[str, ...]:
    return tuple(f"lib{name}.so" for name in names.split())


BIONIC = _files("c m dl")
PUBLIC = {
    file: level
    for level, names in {
        1: "c m dl stdc++ android",
        3: "log z",
        4: "GLESv1_CM",
        5: "GLESv2",
        8: "jnigraphics",
        9: "EGL OpenSLES",
        14: "OpenMAXAL",
        18: "GLESv3",
        21: "mediandk",
        24: "camera2ndk vulkan",
        26: "aaudio nativewindow sync",
        27: "neuralnetworks",
        29: "amidi binder_ndk",
        31: "icu nativehelper",
    }.items()
    for file in _files(names)
}
PRIVATE = _files("cutils utils android_runtime binder gui ui media stagefright")
PRIVATE_OR_BUNDLED = _files("ssl crypto sqlite expat")  # another AAR may well bring its own
VENDOR = re.compile(r"lib(OpenCL(-\w+)?|[acms]dsprpc|GLES_mali|PVROCL)\.so")
GLIBC = re.compile(
    r"lib(c|m|stdc\+\+)\.so\.6|lib(dl|resolv)\.so\.2|libpthread\.so\.0"
    r"|lib(rt|util|gcc_s)\.so\.1|ld-linux.*"
)
LAST_LISTED_API = 31  # for the libraries other than bionic

# How the exports of each library begin. The first match counts.
_NAMING = {
    _files(libraries): re.compile(pattern)
    for libraries, pattern in {
        "log": r"_*android_log",
        "z": r"(de|in)flate[A-Z]|gz[a-z0-9_]+$|(crc|adler)32_|(un)?compress\d|zlib[A-Z]",
        "GLESv1_CM GLESv2 GLESv3": r"gl[A-Z]",
        "EGL": r"egl[A-Z]",
        "vulkan": r"vk[A-Z]",
        "OpenSLES": r"sl[A-Z]|SL_IID_",
        "OpenMAXAL": r"xa[A-Z]|XA_IID_",
        "aaudio": r"AAudio",
        "amidi": r"AMidi",
        "binder_ndk": r"A(I?Binder|Parcel|Status|PersistableBundle|ServiceManager)",
        "camera2ndk": r"A(Camera|Capture)",
        "icu": r"u[a-z0-9]*_[a-z]",
        "jnigraphics": r"AndroidBitmap_|AImageDecoder",
        "mediandk": r"A(Media|MEDIA|Image|Codec)",
        "nativehelper": r"AFileDescriptor_|JNI_[CG]|jni[A-Z]",
        "nativewindow android": r"A(NativeWindow|HardwareBuffer)",
        "neuralnetworks": r"ANeuralNetworks",
        "sync": r"sync_",
        "android": r"A[A-Z][a-z]\w*_[a-z]|android_(res_|get|set|tag|untag)",
    }.items()
}


def named_like(symbol: str) -> tuple[str, ...]:
    """The public libraries whose exports have names like this one."""
    return next((files for files, naming in _NAMING.items() if naming.match(symbol)), ())


@cache
def _blocks() -> list[tuple[list[str], str]]:
    """The headings, and their names still as one text, which takes the daemon least memory."""
    blocks = Path(__file__).with_name("system_symbols.txt").read_text().split("\n= ")[1:]
    return [(heading.split(), names) for heading, _, names in (b.partition("\n") for b in blocks)]


def _built_in_table(abi: str, library: str) -> dict[str, int]:
    column = ABIS.index(abi if abi in ABIS else "arm64-v8a")
    table: dict[str, int] = {}
    for (file, *levels), names in _blocks():
        if file == library and (level := levels[column]) != "-":
            table |= dict.fromkeys(names.split(), 1 if level == "21" else int(level))
    return table


def _stub_folders(ndk: Path, abi: str) -> dict[int, Path]:
    pattern = f"toolchains/llvm/prebuilt/*/sysroot/usr/lib/{TARGETS[abi].triple}/*"
    return dict(sorted((int(p.name), p) for p in ndk.glob(pattern) if p.name.isdecimal()))


def has_stubs(ndk: Path) -> bool:
    return any(_stub_folders(ndk, abi) for abi in TARGETS)


@lru_cache(maxsize=64)
def _stub_table(folders: tuple[tuple[int, Path], ...], library: str) -> dict[str, int]:
    levels: dict[str, int] = {}
    for level, folder in reversed(folders):
        if (stub := folder / library).is_file():
            try:
                exports = read_elf(stub).exports
            except ElfError as error:
                raise UsageError(f"the NDK's {stub} {error}; install the NDK again") from None
            # An NDK knows nothing of the levels below its lowest.
            levels |= dict.fromkeys(exports, 1 if level == folders[0][0] else level)
    return levels


class System:
    """The public libraries of one ABI. An NDK's stubs correct and extend the built-in tables."""

    def __init__(self, abi: str, ndk: Path | None) -> None:
        self._abi = abi
        self._folders = tuple(_stub_folders(ndk, abi).items()) if ndk else ()
        self._tables: dict[str, dict[str, int]] = {}

    def library_level(self, name: str) -> int | None:
        """The first API level with this public library; None if it is not one."""
        if name in PUBLIC or not re.fullmatch(r"lib\w+\.so", name):
            return PUBLIC.get(name)
        return next((level for level, at in self._folders if (at / name).is_file()), None)

    def symbols_of(self, library: str) -> dict[str, int]:
        """The first API level of each export."""
        if library not in self._tables:
            # On a device, libGLESv2.so and libGLESv3.so are the same library.
            twin = self.symbols_of("libGLESv3.so") if library == "libGLESv2.so" else {}
            # Stubs leave out the private symbols that devices resolve all the same.
            built_in = _built_in_table(self._abi, library)
            self._tables[library] = twin | built_in | _stub_table(self._folders, library)
        return self._tables[library]

    def providers(self, symbol: str, libraries: Collection[str] = PUBLIC) -> dict[str, int]:
        """Those of the libraries that export the symbol, each with the level from which it does."""
        tables = ((library, self.symbols_of(library)) for library in libraries)
        return {library: table[symbol] for library, table in tables if symbol in table}

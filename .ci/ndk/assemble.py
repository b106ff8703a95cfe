"""Lays out the test NDK from LLVM's programs and the packages that `.ci/test-ndk` unpacked."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import ziglang

NDK, LLVM_BIN, WORK = map(Path, sys.argv[1:])
HERE = Path(__file__).resolve().parent
LLVM = WORK / "llvm"
BIN = NDK / "toolchains/llvm/prebuilt/linux-x86_64/bin"
USR = BIN.parent / "sysroot/usr"

# Each architecture's column in system_symbols.txt, and its name among the kernel's headers.
ARCHES = {"aarch64": (1, "aarch64"), "x86_64": (3, "x86")}
LEVELS = range(21, 36)
PROGRAMS = "addr2line ar cxxfilt dwarfdump nm objcopy objdump ranlib readelf size strings strip"
INCLUDED_MAKEFILES = """CLEAR_VARS BUILD_SHARED_LIBRARY BUILD_STATIC_LIBRARY BUILD_EXECUTABLE
PREBUILT_SHARED_LIBRARY PREBUILT_STATIC_LIBRARY"""
PROPERTIES = """Pkg.Desc = Test stand-in for the Android NDK; never run or ship its output
Pkg.Revision = 27.0.0
"""
CLANG_CONFIG = """-fuse-ld=lld -rtlib=compiler-rt -unwindlib=libunwind
# Upstream's clang aligns to 16 KB by itself, which that of r27 does not.
-Wl,-z,max-page-size=4096
"""
BIONIC = ("libc.so", "libm.so", "libdl.so")
LIBRARIES = (*BIONIC, "liblog.so", "libandroid.so")
LIBCXX = [
    *("-std=c++23", "-D_LIBCPP_BUILDING_LIBRARY", "-D_LIBCXXABI_BUILDING_LIBRARY"),
    *("-DLIBCXX_BUILDING_LIBCXXABI", "-fvisibility-inlines-hidden", f"-I{LLVM}/libcxx/src"),
]
HIDDEN = ["-fvisibility=hidden", "-DVISIBILITY_HIDDEN", "-D_LIBUNWIND_HIDE_SYMBOLS"]
UNWIND = [*HIDDEN, "-fno-exceptions", "-fno-rtti", "-funwind-tables", "-D_LIBUNWIND_IS_NATIVE_ONLY"]


def run(*argv, text=None):
    subprocess.run(argv, input=text, text=True, check=True)


def clang(arch, level, *args, text=None):
    run(BIN / "clang", f"--target={arch}-linux-android{level}", "-fPIC", "-w", *args, text=text)


def in_parallel(function, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def install_programs():
    BIN.mkdir(parents=True)
    # Clang looks for its settings and the sysroot beside its real file, so a link would not do.
    shutil.copy(LLVM_BIN / "clang", BIN)
    (BIN / "clang++").symlink_to("clang")
    for name in ("ld.lld", *(f"llvm-{name}" for name in PROGRAMS.split())):
        (BIN / name).symlink_to(LLVM_BIN / name)
    for name in ("clang", "clang++"):
        (BIN / f"{name}.cfg").write_text(CLANG_CONFIG)
    shutil.copytree(resources(LLVM_BIN) / "include", resources(BIN) / "include")


def install_build_systems():
    for folder in ("build/cmake", "build/core", "meta"):
        (NDK / folder).mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "android.toolchain.cmake", NDK / "build/cmake")
    shutil.copy(HERE / "ndk-build", NDK)
    shutil.copy(HERE / "build-local.mk", NDK / "build/core")
    for name in INCLUDED_MAKEFILES.split():
        (NDK / f"build/core/{name}.mk").write_text(f"$({name}.action)\n")
    platforms = {"min": LEVELS[0], "max": LEVELS[-1], "aliases": {"25": 24}}
    (NDK / "meta/platforms.json").write_text(json.dumps(platforms))
    (NDK / "source.properties").write_text(PROPERTIES)


def resources(folder):
    return Path(subprocess.check_output([folder / "clang", "-print-resource-dir"], text=True)[:-1])


def install_headers():
    zig, include = Path(ziglang.__file__).parent / "lib/libc/include", USR / "include"
    folders = [(zig / "any-linux-any", ""), (zig / "generic-musl", ""), (HERE / "include", "")]
    folders += [(LLVM / name / "include", "c++/v1") for name in ("libcxx", "libcxxabi")]
    for arch, (_, kernel) in ARCHES.items():
        for name in (f"{kernel}-linux-any", f"{arch}-linux-musl"):
            folders.append((zig / name, f"{arch}-linux-android"))
    for source, place in folders:
        shutil.copytree(source, include / place, dirs_exist_ok=True)
    handler = LLVM / "libcxx/vendor/llvm/default_assertion_handler.in"
    shutil.copy(handler, include / "c++/v1/__assertion_handler")
    # Debian's releases put these two in different folders.
    for name in ("jni.h", "android/log.h"):
        shutil.copy(next((WORK / "android").rglob(name)), include / name)
    # All of musl's headers include this one.
    with (include / "features.h").open("a") as features:
        features.write("\n#include <sys/cdefs.h>\n")


def system_libraries(arch):
    """{library: {symbol: first API level}}"""
    libraries = {library: {} for library in LIBRARIES}
    table = (HERE.parents[1] / "agent/verify/system_symbols.txt").read_text()
    for block in table.split("\n= ")[1:]:
        heading, _, names = block.partition("\n")
        library, *levels = heading.split()
        if library in libraries and (level := levels[ARCHES[arch][0]]) != "-":
            libraries[library] |= dict.fromkeys(names.split(), int(level))
    return libraries


def install_level(arch, level):
    """The stub libraries and start files of one API level."""
    folder = USR / f"lib/{arch}-linux-android/{level}"
    folder.mkdir(parents=True)
    for library, symbols in system_libraries(arch).items():
        names = (name for name, first in symbols.items() if first <= level)
        text = "".join(f".globl {name}\n.type {name},%function\n{name}: nop\n" for name in names)
        flags = ["-shared", "-nostdlib", f"-Wl,-soname,{library}"]
        if library in BIONIC:
            flags.append(f"-Wl,--version-script={WORK}/bionic.map")
        clang(arch, level, *flags, "-xassembler", "-", "-o", folder / library, text=text)
    for name, flags in (("so", []), ("dynamic", ["-DPROGRAM"])):
        start = folder / f"crtbegin_{name}.o"
        clang(arch, level, *flags, "-ffunction-sections", "-c", HERE / "crtbegin.c", "-o", start)
    clang(arch, level, "-c", "-xassembler", os.devnull, "-o", folder / "crtend_so.o")
    shutil.copy(folder / "crtend_so.o", folder / "crtend_android.o")


def archive(arch, path, patterns, flags, without=""):
    """Compiles LLVM's sources for the lowest level, and unoptimised, because that is quickest."""

    def compiled(source):
        output = f"{source}.{arch}.o"
        common = [
            "-DNDEBUG",
            "-ffunction-sections",
            "-fdata-sections",
            f"-ffile-prefix-map={WORK}=",
        ]
        clang(arch, LEVELS[0], *common, *flags, "-c", source, "-o", output)
        return output

    sources = {source for pattern in patterns.split() for source in LLVM.glob(pattern)}
    wanted = sorted(source for source in sources if not re.fullmatch(without, source.stem))
    path.parent.mkdir(parents=True, exist_ok=True)
    run(BIN / "llvm-ar", "qc", path, *in_parallel(compiled, wanted))


def install_builtins(arch):
    folder = "compiler-rt/lib/builtins"
    names = "*t[fi]*.c *[sd]c3.c *[hb]f*.c powi*.c emutls.c clear_cache.c int_util.c fp_mode.c"
    names += " cpu_model/x86.c" if arch == "x86_64" else " cpu_model/aarch64.c atomic-*.S"
    # One source gives each of arm64's outlined atomics, according to its macros.
    operations = ("cas", "swp", "ldadd", "ldclr", "ldeor", "ldset")
    for name, size, model in product(operations, (1, 2, 4, 8, 16), range(1, 6)):
        if size < 16 or name == "cas":
            macros = f"#define L_{name}\n#define SIZE {size}\n#define MODEL {model}\n"
            source = LLVM / folder / f"atomic-{name}-{size}-{model}.S"
            source.write_text(f'{macros}#include "aarch64/lse.S"\n')
    path = resources(BIN) / f"lib/linux/libclang_rt.builtins-{arch}-android.a"
    flags = [*HIDDEN, "-DDISABLE_AARCH64_FMV", "-DHAS_ASM_LSE", f"-I{LLVM / folder}"]
    archive(arch, path, " ".join(f"{folder}/{n}" for n in names.split()), flags, without=".*xf.*")


def install_runtimes(arch):
    folder = USR / f"lib/{arch}-linux-android"
    archive(arch, folder / "libatomic.a", "compiler-rt/lib/builtins/atomic.c", HIDDEN)
    sources = "libunwind/src/*.[cS] libunwind/src/libunwind.cpp"
    archive(arch, folder / "libunwind.a", sources, [*UNWIND, f"-I{LLVM}/libunwind/include"])
    static, shared = folder / "libc++_static.a", folder / "libc++_shared.so"
    sources = (
        "libcxx/src/*.cpp libcxx/src/filesystem/*.cpp libcxx/src/ryu/*.cpp libcxxabi/src/*.cpp"
    )
    archive(arch, static, sources, LIBCXX, without="new|cxa_noexception|int128_builtins")
    linking = f"-soname,{shared.name},-z,max-page-size=16384,--no-undefined,--build-id=sha1"
    whole = ["-Wl,--whole-archive", static, "-Wl,--no-whole-archive"]
    clang(arch, LEVELS[0], "-shared", f"-Wl,{linking}", *whole, "-lm", "-o", shared)
    for level in LEVELS:
        (folder / f"{level}/libc++.a").write_text("INPUT(-lc++_static)\n")
        (folder / f"{level}/libc++.so").write_text("INPUT(-lc++_shared)\n")


def install_openmp(arch):
    """One function of it, in the place where the real one lies."""
    path = resources(BIN) / f"lib/linux/{arch}/libomp.so"
    path.parent.mkdir(exist_ok=True)
    flags = ["-shared", "-Wl,-soname,libomp.so,-z,max-page-size=16384,-z,common-page-size=16384"]
    source = "int omp_get_max_threads(void) { return 1; }"
    clang(arch, LEVELS[0], *flags, "-xc", "-", "-o", path, text=source)


if __name__ == "__main__":
    install_programs()
    install_build_systems()
    install_headers()
    (WORK / "bionic.map").write_text("LIBC { global: *; };\n")
    in_parallel(lambda pair: install_level(*pair), product(ARCHES, LEVELS))
    for arch in ARCHES:
        install_builtins(arch)
        install_runtimes(arch)
        install_openmp(arch)

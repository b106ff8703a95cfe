"""For every rule: a fault that trips it, and a near miss that does not."""

import json
import struct

import pytest

from agent.verify.elf import parse_elf
from agent.verify.elf_format import PT_PHDR, SHT_DYNAMIC, Tag
from agent.verify.rules import rule_ids
from tests.support.elf import (
    LFS,
    PLAIN,
    calling,
    defining,
    library,
    manifest,
    patched,
    retagged,
)
from tests.verify.sdk import SDK

X, DEP = "jni/x86_64/libx.so", "jni/x86_64/libdep.so"
JNI = defining("Java_t_Natives_compute")
TLS = "__thread int counter; int next(void) { return ++counter; }"
POINTERS = "static int a; int *const fixed = &a; int *moving = &a;" + calling("getpid")
TEXT_RELOCATION = '__asm__(".text\\n.quad plain");' + PLAIN
DT_DEBUG = 21
LIBC = ("libc.so",)


def x(*args, **options):
    return {X: library(*args, **options)}


def x86(*args, **options):
    return {"jni/x86/libx.so": library(*args, abi="x86", **options)} | x()


def section_patched(field, layout, value):
    data = library()
    index = [section.type for section in parse_elf(data).sections].index(SHT_DYNAMIC)
    table = struct.unpack_from("<Q", data, 40)[0]
    return {X: patched(data, table + 64 * index + field, layout, value)}


def table_moved(field, count_field, entry_size, distance):
    """A copy of the program or section headers at the file's end, a little past a word's start."""
    data = library(JNI)
    (start,), (count,) = (
        struct.unpack_from(f, data, at) for f, at in (("<Q", field), ("<H", count_field))
    )
    padded = data + bytes(-len(data) % 8 + distance)
    return {X: patched(padded + data[start : start + count * entry_size], field, "Q", len(padded))}


def phdr_unloaded():
    data = library(JNI)
    assert parse_elf(data).segments[0].type == PT_PHDR
    return {X: patched(data, 64 + 16, "Q", 1 << 30)}


def relocation_typed(kind):
    data = library("extern int far; int *near = &far;")
    elf = parse_elf(data)
    return {X: patched(data, elf.offset_of(elf.tags[Tag.RELA]) + 8, "I", kind)}


def noted(api):
    note = f'.long 8, 4, 1\\n.asciz \\"Android\\"\\n.long {api}'
    return x(f'__asm__(".section .note.android.ident,\\"a\\",@note\\n.balign 4\\n{note}");')


def versioned(version, soname="libdep.so"):
    return library(defining("api"), soname=soname, script=f"{version} {{ global: api; }};")


def user(version="V1", **options):
    return x(calling("api"), needs=(versioned(version),), **options)


def prefab(version="1.0", so=None, **about):
    folder = "prefab/modules/x/libs/android.x86_64"
    package = {"schema_version": 2, "name": "x", "dependencies": [], "version": version}
    about = {"abi": "x86_64", "api": 24, "ndk": 27, "stl": "none"} | about
    return {
        "prefab/prefab.json": json.dumps(package),
        "prefab/modules/headers_only/include/x.h": "",
        f"{folder}/abi.json": json.dumps(about),
        f"{folder}/libx.so": so or library(),
    }


def ort_header(version):
    return {"headers/onnxruntime_c_api.h": f"#define ORT_API_VERSION {version}\n"}


def case(rule, expected, text, fault, miss, **options):
    """`fault` and `miss` make an AAR's files; a dict as `miss` gives other options instead."""
    return pytest.param(rule, expected, text, fault, miss, options, id=f"{rule}-{text}")


E, W = "error", "warning"
DECLARED = '<application><uses-native-library android:name="libOpenCL.so"/></application>'
# fmt: off
CASES = [
    case("AAR-SHAPE", E, "no AndroidManifest", lambda j: {"AndroidManifest.xml": None},
         lambda j: {}),
    case("AAR-SHAPE", E, "not readable XML", lambda j: {"AndroidManifest.xml": "<manifest"},
         lambda j: {"AndroidManifest.xml": "<manifest/>"}),
    case("AAR-SHAPE", E, "outside", lambda j: {"res/../../a": ""}, lambda j: {"res/a..b": ""}),
    case("ABI-DIR", E, "arm64 is not an ABI", lambda j: {"jni/arm64/libx.so": library()},
         lambda j: {"jni/arm64/": "", "jni/docs/README": "text"}),
    case("ABI-DIR", W, "retired", lambda j: {"jni/mips/libx.so": library()}, lambda j: x()),
    case("ABI-SET", W, "no x86_64", lambda j: x86() | {X: None}, lambda j: x86()),
    case("ABI-SET", W, "libdep.so", lambda j: x86() | {DEP: library()}, lambda j: x86()),
    case("ABI-SET", E, 'couldn\'t find "libdep.so"',
         lambda j: x86() | {DEP: library(), "classes.jar": j("Ordered")},
         lambda j: x86() | {"classes.jar": j("Direct")}),
    case("LIB-NAME", E, '"libx.so.1" not found', lambda j: {f"{X}.1": library(JNI)},
         lambda j: x(JNI)),
    case("LIB-NAME", W, "only lib*.so", lambda j: {"jni/x86_64/tool": library()},
         lambda j: {"jni/x86_64/README": "text"}),
    case("STL-SHARED", W, "2 files found", lambda j: {"jni/x86_64/libc++_shared.so": library()},
         lambda j: x()),
    case("SIZE-BUDGET", E, "over its size budget", lambda j: x(), {"size_budget": 10**5},
         size_budget=100),
    case("ELF-HEADER", E, "Git LFS pointer", lambda j: {X: LFS}, lambda j: x()),
    case("ELF-HEADER", E, "truncated", lambda j: {X: library()[:700], "classes.jar": j("Direct")},
         lambda j: x()),
    case("ELF-HEADER", E, "too small", lambda j: {X: b"", "classes.jar": j("Direct")},
         lambda j: x()),
    case("ELF-HEADER", E, "e_type", lambda j: {X: patched(library(JNI), 16, "H", 2)},
         lambda j: x(JNI)),
    case("ELF-HEADER", E, "e_version: 0", lambda j: {X: patched(library(JNI), 20, "I", 0)},
         lambda j: x(JNI)),
    case("ELF-HEADER", E, "invalid phdr offset", lambda j: table_moved(32, 56, 56, 4),
         lambda j: table_moved(32, 56, 56, 0)),
    case("ELF-HEADER", E, "not in loadable segment", lambda j: phdr_unloaded(), lambda j: x(JNI)),
    case("ELF-HEADER", E, "DT_SYMENT: 16",
         lambda j: {X: retagged(library(JNI), Tag.SYMENT, Tag.SYMENT, 16)},
         lambda j: {X: retagged(library(JNI), Tag.SYMENT, DT_DEBUG)}),
    case("ELF-HEADER", W, "bad ELF magic", lambda j: {X: bytes(100)}, lambda j: x()),
    case("ELF-ABI", E, "32-bit instead of 64-bit", lambda j: x(JNI, abi="x86"), lambda j: x(JNI)),
    case("ELF-ABI", W, "EM_AARCH64 (183) instead of EM_X86_64", lambda j: x(abi="arm64-v8a"),
         lambda j: x()),
    case("ELF-SHDR", E, "no section headers", lambda j: {X: patched(library(), 60, "H", 0)},
         lambda j: x(PLAIN, "-s")),
    case("ELF-SHDR", E, "was not found", lambda j: section_patched(4, "I", 1), lambda j: x()),
    case("ELF-SHDR", E, "invalid shdr offset", lambda j: table_moved(40, 60, 64, 4),
         lambda j: table_moved(40, 60, 64, 0)),
    case("ELF-SHDR", E, "sh_link", lambda j: section_patched(40, "I", 0), lambda j: x()),
    case("ELF-SHDR-VALID", E, "e_shentsize", lambda j: {X: patched(library(), 58, "H", 0)},
         lambda j: x()),
    case("ELF-SHDR-VALID", E, "e_shstrndx", lambda j: {X: patched(library(), 62, "H", 0)},
         lambda j: x()),
    case("ELF-SHDR-VALID", E, "invalid offset", lambda j: section_patched(24, "Q", 8),
         lambda j: x(PLAIN, "-s")),
    case("TEXTREL", E, "has text relocations", lambda j: x(TEXT_RELOCATION, "-Wl,-z,notext"),
         lambda j: x(PLAIN, "-Wl,-z,now")),
    case("WX-SEGMENT", E, "writable and executable",
         lambda j: x('__asm__(".section .wx,\\"awx\\"\\n.byte 1");'),
         lambda j: x('__asm__(".section .wx,\\"aw\\"\\n.byte 1");')),
    case("HASH-STYLE", E, "hash-style=gnu", lambda j: x(PLAIN, "-Wl,--hash-style=gnu"),
         {"min_sdk": 23}, min_sdk=22),
    case("HASH-STYLE", E, "DT_HASH/DT_GNU_HASH",
         lambda j: {X: retagged(retagged(library(), Tag.HASH, DT_DEBUG), Tag.GNU_HASH, DT_DEBUG)},
         lambda j: {X: retagged(library(), Tag.GNU_HASH, DT_DEBUG)}),
    case("RELOC-FORMAT", E, "DT_ANDROID_RELA",
         lambda j: x(POINTERS, "-Wl,--pack-dyn-relocs=android"), {"min_sdk": 23}, min_sdk=22),
    case("RELOC-FORMAT", E, "DT_ANDROID_RELR",
         lambda j: x(POINTERS, "-Wl,--pack-dyn-relocs=relr,--use-android-relr-tags"),
         {"min_sdk": 28}, min_sdk=27),
    case("RELOC-FORMAT", E, "DT_RELR",
         lambda j: x(POINTERS, "-Wl,--pack-dyn-relocs=relr,--no-use-android-relr-tags"),
         {"min_sdk": 30}, min_sdk=29),
    case("RELOC-FORMAT", E, "unsupported DT_REL", lambda j: x(POINTERS, "-Wl,-z,rel"),
         lambda j: x86(POINTERS, "-Wl,-z,rel")),
    case("RELOC-FORMAT", E, "unsupported DT_RELA", lambda j: x86(POINTERS, "-Wl,-z,rela"),
         lambda j: x(POINTERS, "-Wl,-z,rela")),
    case("RELOC-FORMAT", E, "expected DT_RELA", lambda j: x(calling("getpid"), "-Wl,-z,rel"),
         lambda j: x(calling("getpid"))),
    case("RELOC-FORMAT", E, "COPY relocations", lambda j: relocation_typed(5),
         lambda j: relocation_typed(6)),
    case("RELOC-FORMAT", E, "unknown reloc type 36",
         lambda j: relocation_typed(36),
         lambda j: relocation_typed(2)),
    case("ELF-TLS", E, "unknown reloc type", lambda j: x(TLS, "-fno-emulated-tls"),
         {"min_sdk": 29}, min_sdk=28),
    case("ELF-TLS", E, "IE access model",
         lambda j: x(TLS, "-fno-emulated-tls", "-ftls-model=initial-exec"),
         lambda j: x(TLS, "-fno-emulated-tls"), min_sdk=29),
    case("PAGE-ALIGN", E, "program alignment (4096)",
         lambda j: x(PLAIN, "-Wl,-z,max-page-size=4096"),
         lambda j: x86(PLAIN, "-Wl,-z,max-page-size=4096")
         | x(PLAIN, "-Wl,-z,max-page-size=65536")),
    case("PAGE-RELRO", E, "SEGV_ACCERR", lambda j: x(POINTERS, "-Wl,-z,max-page-size=4096"),
         lambda j: x(POINTERS)),
    case("NOTE-API", W, "API 25", lambda j: noted(25), lambda j: noted(21), min_sdk=16),
    case("NEEDED-PATH", E, '"C:/out/libdep.so" not found',
         lambda j: x(needs=("C:/out/libdep.so",)), lambda j: x(needs=("libdep.so",))),
    case("NEEDED-GLIBC", E, '"libdl.so.2" not found', lambda j: x(needs=("libdl.so.2",)),
         lambda j: x(needs=("libdl.so",))),
    case("NEEDED-GLIBC", E, "GLIBC_",
         lambda j: x(calling("api"), needs=(versioned("GLIBC_2.17", "libc.so"),)),
         lambda j: x(calling("api"), needs=(versioned("LIBC", "libc.so"),))),
    case("NEEDED-MISSING", E, '"libdep.so" not found', lambda j: x(needs=("libdep.so",)),
         lambda j: x(needs=("libdep.so", "liblog.so")) | {DEP: library()}, strict=True),
    case("NEEDED-PRIVATE", E, "not accessible", lambda j: x(needs=("libutils.so",)),
         lambda j: x(needs=("libutils.so",)) | {"jni/x86_64/libutils.so": library()}),
    case("NEEDED-PRIVATE", W, "libssl.so", lambda j: x(needs=("libssl.so",)), lambda j: x()),
    case("NEEDED-VENDOR", W, "libOpenCL.so", lambda j: x(needs=("libOpenCL.so",)),
         lambda j: x(needs=("libOpenCL.so",)) | {"AndroidManifest.xml": manifest(24, DECLARED)}),
    case("NEEDED-API", E, "older than API 26", lambda j: x(needs=("libaaudio.so",)),
         {"min_sdk": 26}, min_sdk=25),
    case("SONAME", W, "no SONAME", lambda j: x(soname=None), lambda j: x()),
    case("SONAME", E, '"libdep.so.1" not found',
         lambda j: x(needs=("libdep.so.1",)) | {DEP: library(soname="libdep.so.1")},
         lambda j: x(needs=("libdep.so",)) | {DEP: library(soname="libdep.so")}),
    case("SONAME", E, "verneed", lambda j: user() | {DEP: versioned("V1", None)},
         lambda j: user() | {DEP: versioned("V1")}),
    case("SYM-API", E, 'symbol "getrandom"', lambda j: x(calling("getrandom"), needs=LIBC),
         {"min_sdk": 28}, min_sdk=27),
    case("SYM-API", E, 'symbol "glob"', lambda j: x(calling("glob"), needs=LIBC),
         lambda j: x(calling("glob", weak=True), needs=LIBC)),
    case("SYM-API", E, 'symbol "ASharedMemory_create"',
         lambda j: x(calling("ASharedMemory_create"), needs=("libandroid.so",)), {"min_sdk": 26}),
    case("SYM-API", W, "unless libdep.so",
         lambda j: x(calling("glob"), needs=(*LIBC, "libdep.so")),
         lambda j: x(calling("glob"), needs=(*LIBC, "libdep.so"))
         | {DEP: library(defining("glob"))}),
    case("SYM-API", W, "not be checked whether libandroid.so has",
         lambda j: x(calling("APerformanceHint_getManager"), needs=("libandroid.so",)),
         lambda j: x(calling("ATrace_isEnabled"), needs=("libandroid.so",)), strict=True),
    case("SYM-UNDEF", E, 'symbol "gone"', lambda j: x(calling("gone"), needs=("liblog.so",)),
         lambda j: x(calling("__android_log_print"), needs=("liblog.so",)), strict=True),
    case("SYM-UNDEF", E, "-lm.", lambda j: x(calling("cos"), needs=LIBC),
         lambda j: x(calling("cos", "ldexp", "strtoq"), needs=(*LIBC, "libm.so")), strict=True),
    case("SYM-UNDEF", E, 'symbol "packed"',
         lambda j: x("extern int packed; int *p = &packed;", "-Wl,--pack-dyn-relocs=android"),
         lambda j: x('__asm__(".globl unused");', "-Wl,-u,unused"), strict=True),
    case("SYM-VERSION", E, "wants version V1, but libdep.so has V2",
         lambda j: user() | {DEP: versioned("V2")},
         lambda j: user() | {DEP: library(defining("api"), soname="libdep.so")}),
    case("LIB-SHADOWED", W, "Android has a libz.so",
         lambda j: {"jni/x86_64/libz.so": library(soname="libz.so")},
         lambda j: {"jni/x86_64/libzng.so": library(soname="libzng.so")}),
    case("LOAD-NAME", E, 'couldn\'t find "libx.so"',
         lambda j: {DEP: library(), "classes.jar": j("Direct")},
         lambda j: x() | {"classes.jar": j("Direct", "Computed", "Platform")}, strict=True),
    case("JNI-MISSING", E, "tried Java_t_Natives_compute",
         lambda j: x('char name[] = "compute";') | {"libs/more.jar": j("Natives")},
         lambda j: x(JNI) | {"libs/more.jar": j("Natives")}, strict=True),
    case("JNI-MISSING", W, "No implementation found",
         lambda j: x(JNI, "-x", "c++") | {"classes.jar": j("Natives")},
         lambda j: x(defining("Java_t_Natives_compute__I")) | {"classes.jar": j("Natives")}),
    case("JAVA-API", E, "uses java.io.File.toPath", lambda j: {"classes.jar": j("TooNew")},
         {"min_sdk": 26}, sdk=SDK),
    case("KEEP-RULES", W, "t.Callback",
         lambda j: x('char c[] = "t/Callback";') | {"classes.jar": j("Callback")},
         lambda j: x('char c[] = "t/Callback";')
         | {"classes.jar": j("Callback"), "proguard.txt": "-keep class t.** { *; }"}),
    case("ASSET-COMPRESSED", W, 'noCompress += "onnx"',
         lambda j: {"classes.jar": j("Opener"), "assets/m.onnx": "m"},
         lambda j: {"classes.jar": j("Opener"), "assets/m.TFLITE": "m"}),
    case("ASSET-COMPRESSED", W, "probably compressed",
         lambda j: {"classes.jar": j("Opener"), "assets/m.ort": "m"},
         lambda j: {"classes.jar": j("Direct"), "assets/m.ort": "m"}),
    case("ORT-API", E, "API version 23", lambda j: {"classes.jar": j("Portable")} | ort_header(22),
         lambda j: {"classes.jar": j("Portable")} | ort_header(23)),
    case("ORT-API", E, "ORT_API_VERSION 9",
         lambda j: {"classes.jar": j("Portable")} | ort_header(9),
         lambda j: {"classes.jar": j("Portable")} | ort_header(23)),
    case("PREFAB", E, "built for 26", lambda j: prefab(api=26), lambda j: prefab(), own=True),
    case("PREFAB", W, "version is not", lambda j: prefab("1.0-rc"), lambda j: prefab(None)),
    case("PREFAB", W, "libx.a is not", lambda j: prefab(static=True), lambda j: prefab()),
    case("PREFAB", W, "not built for x86", lambda j: prefab(abi="x86"), lambda j: prefab()),
    case("PREFAB", W, "not a JSON object", lambda j: prefab() | {"prefab/prefab.json": "{"},
         lambda j: prefab()),
    case("PREFAB", W, "needs libc++_shared.so",
         lambda j: prefab(so=library(needs=("libc++_shared.so",))),
         lambda j: prefab(so=library(needs=("libc++_shared.so",)), stl="c++_shared")),
]
# fmt: on


@pytest.mark.parametrize(("rule", "severity", "text", "fault", "miss", "options"), CASES)
def test_fault_and_near_miss(check, jar, rule, severity, text, fault, miss, options):
    [finding] = [f for f in check(fault(jar), **options).findings if f.rule == rule]
    assert finding.severity == severity
    assert text in f"{finding.message} {finding.fix}"

    passing = check(miss(jar), **options) if callable(miss) else check(fault(jar), **options | miss)
    assert rule not in {finding.rule for finding in passing.findings}


def test_every_rule_has_a_case():
    assert {case.values[0] for case in CASES} == set(rule_ids())

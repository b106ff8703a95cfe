"""For every rule: a fault that trips it, and a near miss that does not."""

import json
import struct

import pytest

from agent.verify.elf import parse_elf
from agent.verify.elf_format import SHT_DYNAMIC, Tag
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
from tests.support.ndk import hosted_ndk

X, DEP = "jni/x86_64/libx.so", "jni/x86_64/libdep.so"
JNI = defining("Java_t_Natives_compute")
TLS = "__thread int counter; int next(void) { return ++counter; }"
POINTERS = "static int a; int *const fixed = &a; int *moving = &a;" + calling("getpid")
TEXT_RELOCATION = '__asm__(".text\\n.quad plain");' + PLAIN
DT_DEBUG = 21


def x(*args, **options):
    return {X: library(*args, **options)}


def x86(*args, **options):
    return {"jni/x86/libx.so": library(*args, abi="x86", **options)} | x()


def section_patched(field, layout, value):
    data = library()
    index = [section.type for section in parse_elf(data).sections].index(SHT_DYNAMIC)
    table = struct.unpack_from("<Q", data, 40)[0]
    return {X: patched(data, table + 64 * index + field, layout, value)}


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
    case("ELF-HEADER", W, "bad ELF magic", lambda j: {X: bytes(100)}, lambda j: x()),
    case("ELF-ABI", E, "32-bit instead of 64-bit", lambda j: x(JNI, abi="x86"), lambda j: x(JNI)),
    case("ELF-ABI", W, "EM_AARCH64 (183) instead of EM_X86_64", lambda j: x(abi="arm64-v8a"),
         lambda j: x()),
    case("ELF-SHDR", E, "no section headers", lambda j: {X: patched(library(), 60, "H", 0)},
         lambda j: x(PLAIN, "-s")),
    case("ELF-SHDR", E, "was not found", lambda j: section_patched(4, "I", 1), lambda j: x()),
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
    case("SYM-API", E, 'symbol "getrandom"',
         lambda j: x(calling("getrandom"), needs=("liblog.so",)), {"min_sdk": 28}, min_sdk=27),
    case("SYM-API", E, 'symbol "glob"', lambda j: x(calling("glob")),
         lambda j: x(calling("glob", weak=True))),
    case("SYM-API", W, "unless libdep.so", lambda j: x(calling("glob"), needs=("libdep.so",)),
         lambda j: x(calling("glob"), needs=("libdep.so",)) | {DEP: library(defining("glob"))}),
    case("SYM-UNDEF", E, 'symbol "gone"', lambda j: x(calling("gone")),
         lambda j: x(calling("malloc", "cos", "dlopen")), strict=True),
    case("SYM-UNDEF", E, 'symbol "packed"',
         lambda j: x("extern int packed; int *p = &packed;", "-Wl,--pack-dyn-relocs=android"),
         lambda j: x('__asm__(".globl unused");', "-Wl,-u,unused"), strict=True),
    case("SYM-UNDEF", W, "unless liblog.so", lambda j: x(calling("gone"), needs=("liblog.so",)),
         lambda j: x(calling("__android_log_print"), needs=("liblog.so",)), strict=True),
    case("SYM-VERSION", E, "wants version V1, but libdep.so has V2",
         lambda j: user() | {DEP: versioned("V2")},
         lambda j: user() | {DEP: library(defining("api"), soname="libdep.so")}),
    case("LOAD-NAME", E, 'couldn\'t find "libx.so"',
         lambda j: {DEP: library(), "classes.jar": j("Direct")},
         lambda j: x() | {"classes.jar": j("Direct", "Computed", "Platform")}, strict=True),
    case("JNI-MISSING", E, "tried Java_t_Natives_compute",
         lambda j: x(defining("JNI_OnLoad")) | {"libs/more.jar": j("Natives")},
         lambda j: x('char names[] = "xcomputey";') | {"libs/more.jar": j("Natives")}, strict=True),
    case("JNI-MISSING", W, "No implementation found",
         lambda j: x(JNI, "-x", "c++") | {"classes.jar": j("Natives")},
         lambda j: x(defining("Java_t_Natives_compute__I")) | {"classes.jar": j("Natives")}),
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


def verdicts(report):
    return {finding.rule: finding.severity for finding in report.findings}


@pytest.mark.parametrize(
    ("policy", "severity"),
    [({}, W), ({"strict": True}, E), ({"strict": True, "has_dependencies": True}, W)],
)
def test_an_absent_library_and_its_symbols(check, jar, policy, severity):
    files = x(calling("gone"), needs=("libdep.so",)) | {"classes.jar": jar("Ordered", "Natives")}
    rules = ("NEEDED-MISSING", "SYM-UNDEF", "LOAD-NAME", "JNI-MISSING")
    assert verdicts(check(files, **policy)) == dict.fromkeys(rules, severity)


def test_dependencies_excuse_nothing_when_no_library_is_absent(check, jar):
    files = x(calling("gone")) | {"classes.jar": jar("Natives")}
    report = check(files, strict=True, has_dependencies=True)
    assert verdicts(report) == {"SYM-UNDEF": E, "JNI-MISSING": E}


def test_a_dependency_sees_the_symbols_of_what_needs_it(check):
    dependency = library(calling("hook"), soname="libdep.so")
    files = x(defining("hook"), needs=(dependency,)) | {DEP: dependency}
    assert check(files, strict=True).findings == []
    assert verdicts(check(x(defining("hook")) | {DEP: dependency}, strict=True)) == {"SYM-UNDEF": E}


def test_a_soname_is_found_once_java_has_loaded_its_file(check, jar):
    files = x(needs=("libdep.so.1",)) | {DEP: library(soname="libdep.so.1")}
    assert verdicts(check(files | {"classes.jar": jar("Ordered")}, strict=True)) == {"SONAME": W}


def test_other_aars_supply_needs(check):
    assert check(user(), others=[{DEP: versioned("V1")}], strict=True).findings == []
    assert verdicts(check(user(), others=[{DEP: versioned("V2")}])) == {"SYM-VERSION": E}


def test_two_copies_of_a_library(check):
    ours = user() | {DEP: versioned("V1")}
    [same] = check(ours, others=[{DEP: versioned("V1")}]).findings
    assert (same.rule, "identical copy" in same.message) == ("STL-SHARED", True)

    theirs = {"jni/x86_64/liby.so": user("V2", soname="liby.so")[X], DEP: versioned("V2")}
    first, second, copy = check(ours, others=[theirs]).findings
    assert "libx.so wants version V1, but libdep.so of other1.aar has V2" in first.message
    assert "liby.so of other1.aar wants version V2, but libdep.so has V1" in second.message
    assert "other1.aar has a different copy" in copy.message


def test_an_ndk_gives_the_levels_of_every_system_library(check):
    calls = calling("__android_log_write", "__android_log_is_loggable", "gone", "malloc")
    files = x(calls, needs=("liblog.so",))
    assert check(files, strict=True).ok
    found = {f.rule: f.symbols for f in check(files, strict=True, ndk=hosted_ndk()).blocking}
    assert found == {"SYM-API": ("__android_log_is_loggable",), "SYM-UNDEF": ("gone",)}

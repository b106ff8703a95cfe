"""Which library supplies which symbol, as Android's linker decides it."""

import pytest

from agent.verify.policy import Allowance
from tests.support.elf import calling, defining, library
from tests.support.ndk import hosted_ndk
from tests.verify.test_rules import DEP, JNI, LIBC, E, W, X, user, versioned, x

Y, ZLIB = "jni/x86_64/liby.so", "jni/x86_64/libz.so"


def verdicts(report):
    found = [(finding.rule, finding.severity) for finding in report.findings]
    assert len(found) == len(dict(found)), report.findings
    return dict(found)


@pytest.mark.parametrize(
    ("policy", "severity"),
    [({}, W), ({"strict": True}, E), ({"strict": True, "has_unread_dependencies": True}, W)],
)
def test_an_absent_library_is_one_finding_and_its_symbols_are_unchecked(check, policy, severity):
    report = check(x(calling("gone", "lost"), needs=("libdep.so",)), **policy)
    assert verdicts(report) == {"NEEDED-MISSING": severity}
    assert report.unchecked == (
        "2 imported symbols that libdep.so may supply, if another AAR brings that.",
    )


def test_dependencies_excuse_nothing_when_no_library_is_absent(check, jar):
    files = x(calling("gone")) | {"classes.jar": jar("Natives")}
    report = check(files, strict=True, has_unread_dependencies=True)
    assert verdicts(report) == {"SYM-UNDEF": E, "JNI-MISSING": E}


@pytest.mark.parametrize(
    ("symbol", "needed", "expected"),
    [
        ("AMediaCodec_start", "libmediandk.so", {}),
        ("AMediaCodec_start", "libandroid.so", {"SYM-UNDEF": E}),
        ("AMediaCodec_unheardOf", "libmediandk.so", {"SYM-API": W}),
        ("AMediaCodec_unheardOf", "libandroid.so", {"SYM-UNDEF": E}),
        ("AES_encrypt", "libandroid.so", {"SYM-UNDEF": E}),
        ("compress_frame", "libz.so", {"SYM-UNDEF": E}),
        ("crc32_z", "libz.so", {"SYM-API": E}),
        ("glBindVertexArray", "libGLESv2.so", {}),
        ("glMatrixMode", "libGLESv2.so", {"SYM-UNDEF": E}),
        ("glBindFramebufferOES", "libGLESv2.so", {"SYM-API": W}),
        ("AAudioStream_close", "libaaudio.so", {"NEEDED-API": E}),
        ("dlopen", "libc.so", {"SYM-UNDEF": E}),
        ("malloc", "liblog.so", {"SYM-UNDEF": E}),
        ("getrandom", "liblog.so", {"SYM-UNDEF": E, "SYM-API": E}),
    ],
)
def test_a_system_symbol_comes_only_from_its_own_library(check, symbol, needed, expected):
    assert verdicts(check(x(calling(symbol), needs=(needed,)), strict=True)) == expected


def test_the_resolvers_functions_were_there_at_api_21(check):
    files = {"jni/x86/libx.so": library(calling("__ns_get16"), abi="x86", needs=LIBC)} | x()
    assert check(files, min_sdk=21, strict=True).findings == []


def test_a_forgotten_libm_may_be_found_behind_another_system_library(check):
    neighbour = {Y: library(soname="liby.so", needs=("libm.so",))}
    forgetful = x(calling("cos"), needs=(*LIBC, "liblog.so"))
    assert verdicts(check(forgetful | neighbour, strict=True)) == {"SYM-UNDEF": W}
    plain = x(calling("cos"), needs=LIBC)
    assert verdicts(check(plain | neighbour, strict=True)) == {"SYM-UNDEF": E}


def test_a_dependencys_own_dependency_is_searched_from_api_23(check):
    dependency = library(soname="libdep.so", needs=("libm.so",))
    files = x(calling("cos"), needs=(dependency,)) | {DEP: dependency}
    assert verdicts(check(files, min_sdk=23, strict=True)) == {}
    assert verdicts(check(files, min_sdk=22, strict=True)) == {"SYM-UNDEF": W}


def test_an_ndk_corrects_the_table(check, tmp_path):
    stubs = tmp_path / "ndk/toolchains/llvm/prebuilt/host/sysroot/usr/lib/x86_64-linux-android"
    for level, names in {21: [], 33: ["APerformanceHint_getManager"]}.items():
        (stubs / str(level)).mkdir(parents=True)
        (stubs / f"{level}/libandroid.so").write_bytes(library(defining(*names)))
    files = x(calling("APerformanceHint_getManager"), needs=("libandroid.so",))
    assert verdicts(check(files, min_sdk=32, ndk=tmp_path / "ndk")) == {"SYM-API": E}
    assert verdicts(check(files, min_sdk=33, ndk=tmp_path / "ndk")) == {}


def test_an_ndks_stubs_agree_with_the_table(check):
    calls = calling("__android_log_write", "__android_log_set_logger", "gone", "malloc")
    files = x(calls, needs=(*LIBC, "liblog.so"))
    report = check(files, strict=True, ndk=hosted_ndk())
    assert report.findings == check(files, strict=True).findings
    found = {finding.rule: finding.symbols for finding in report.blocking}
    assert found == {"SYM-API": ("__android_log_set_logger",), "SYM-UNDEF": ("gone",)}


@pytest.mark.parametrize(
    ("loaders", "expected"),
    [
        ([], {}),
        (["Direct"], {}),
        (["Reversed"], {}),
        (["Ordered"], {"SYM-UNDEF": E}),
        (["ByHelpers"], {"SYM-UNDEF": E}),
        (["DepAlone"], {"SYM-UNDEF": E}),
        (["Direct", "AfterDirect"], {}),
        (["Direct", "DepAlone"], {"SYM-UNDEF": W}),
    ],
)
def test_a_dependency_sees_its_dependant_if_that_is_loaded_first(check, jar, loaders, expected):
    dependency = library(calling("hook"), soname="libdep.so")
    files = x(defining("hook"), needs=(dependency,)) | {DEP: dependency}
    assert verdicts(check(files | {"classes.jar": jar(*loaders)}, strict=True)) == expected


@pytest.mark.parametrize(
    ("flags", "loader", "expected"),
    [
        ((), "Ordered", {"SYM-UNDEF": E}),
        (("-Wl,-z,global",), "Ordered", {}),
        (("-Wl,-z,global",), "Reversed", {"SYM-UNDEF": E}),
    ],
)
def test_an_earlier_library_is_seen_only_if_it_is_global(check, jar, flags, loader, expected):
    files = x(calling("api")) | {DEP: library(defining("api"), *flags, soname="libdep.so")}
    assert verdicts(check(files | {"classes.jar": jar(loader)}, strict=True)) == expected


@pytest.mark.parametrize(("loader", "severity"), [("Ordered", W), ("Reversed", E)])
def test_a_soname_is_found_once_java_has_loaded_its_file(check, jar, loader, severity):
    files = x(needs=("libdep.so.1",)) | {DEP: library(soname="libdep.so.1")}
    report = check(files | {"classes.jar": jar(loader)}, strict=True)
    assert verdicts(report) == {"SONAME": severity}


@pytest.mark.parametrize(
    ("loader", "ok"), [("Direct", False), ("Vouched", False), ("FromOreo", True)]
)
def test_a_library_need_load_only_where_java_loads_it(check, jar, loader, ok):
    files = x(calling("AAudioStream_close"), needs=("libaaudio.so",))
    assert check(files | {"classes.jar": jar(loader)}).ok is ok


def test_a_check_of_the_level_must_be_high_enough(check, jar):
    files = x(calling("glob"), needs=LIBC) | {"classes.jar": jar("FromOreo")}
    assert verdicts(check(files)) == {"SYM-API": E}


OLD_API = 'void old(void) {} __asm__(".symver old,api@V1");'


@pytest.mark.parametrize(
    ("wanted", "source", "script", "expected"),
    [
        ("V1", OLD_API, "V1 {};", {}),
        (None, OLD_API, "V1 {};", {"SYM-VERSION": E}),
        (None, defining("api"), "V1 { global: api; };", {}),
        ("V1", defining("api", "other"), "V2 { global: other; };", {}),
        ("V1", defining("api", "other"), "V1 { global: other; };", {"SYM-VERSION": E}),
    ],
)
def test_symbol_versions(check, wanted, source, script, expected):
    importer = user(wanted) if wanted else x(calling("api"), needs=("libdep.so",))
    provider = library(source, soname="libdep.so", script=script)
    assert verdicts(check(importer | {DEP: provider}, strict=True)) == expected


def test_androids_own_library_wins_over_a_bundled_one(check):
    ours = library(defining("deflate", "zng_extra"), soname="libz.so")
    assert verdicts(check(x(calling("deflate"), needs=(ours,)) | {ZLIB: ours})) == {
        "LIB-SHADOWED": W
    }
    [finding] = check(x(calling("deflate", "zng_extra"), needs=(ours,)) | {ZLIB: ours}).findings
    assert (finding.rule, finding.severity) == ("LIB-SHADOWED", E)
    assert finding.symbols == ("zng_extra",)


def test_other_aars_supply_needs(check):
    assert check(user(), others=[{DEP: versioned("V1")}], strict=True).findings == []
    assert verdicts(check(user(), others=[{DEP: versioned("V2")}])) == {"SYM-VERSION": E}
    assert verdicts(check({DEP: versioned("V2")}, others=[user()])) == {"SYM-VERSION": E}


def test_two_copies_with_different_versions(check):
    ours = user() | {DEP: versioned("V1")}
    [same] = check(ours, others=[{DEP: versioned("V1")}]).findings
    assert same.rule == "STL-SHARED"
    assert "identical copy" in same.message

    theirs = {Y: user("V2", soname="liby.so")[X], DEP: versioned("V2")}
    first, second, copy = check(ours, others=[theirs]).findings
    assert "liby.so of other1.aar wants version V2, but libdep.so has V1" in first.message
    assert "libx.so wants version V1, but libdep.so of other1.aar has V2" in second.message
    assert "other1.aar has a different copy" in copy.message


def test_every_copy_must_have_what_is_imported(check):
    old, new = (library(defining("a", *more), soname="libdep.so") for more in ([], ["b"]))
    ours = x(calling("a", "b"), needs=(new,)) | {DEP: new}
    [finding] = check(ours, others=[{DEP: old}]).blocking
    assert finding.symbols == ("b",)
    assert "if the app picks libdep.so of other0.aar" in finding.message

    content = x(calling("a"), needs=(old,)) | {DEP: old}
    assert check(content, others=[{DEP: new}]).ok
    theirs = {Y: library(calling("b"), soname="liby.so", needs=(new,)), DEP: new}
    [finding] = check(content, others=[theirs]).blocking
    assert finding.message.startswith("liby.so of other2.aar imports b")


def arm64(source, name, **options):
    return {f"jni/arm64-v8a/{name}": library(source, abi="arm64-v8a", soname=name, **options)}


def test_a_stray_folder_is_one_finding_that_says_to_drop_it(check, jar):
    files = arm64(JNI, "libx.so", needs=("libdep.so",)) | arm64("", "libdep.so")
    files |= {"jni/x86/libleft.so": library(calling("gone"), abi="x86", needs=("libgone.so",))}
    report = check(files | {"classes.jar": jar("Ordered", "Natives")}, strict=True)
    [finding] = report.findings
    assert finding.paths == ("jni/x86/libdep.so", "jni/x86/libx.so")
    assert finding.fix == "Drop the folder jni/x86, or build every library for it."
    assert "The libraries in jni/x86, since the folder is incomplete." in report.unchecked


@pytest.mark.parametrize(("strict", "severity"), [(False, W), (True, E)])
def test_a_folder_without_the_natives_is_stray_even_if_the_load_is_unknown(
    check, jar, strict, severity
):
    files = arm64(JNI, "libx.so") | arm64("", "libdep.so") | {DEP: library(soname="libdep.so")}
    report = check(files | {"classes.jar": jar("Natives")}, strict=strict)
    assert verdicts(report) == {"ABI-SET": severity}


def test_allowing_a_stray_folder_has_it_checked(check, jar):
    files = arm64(JNI, "libx.so") | {DEP: library(calling("gone"), soname="libdep.so")}
    report = check(
        files | {"classes.jar": jar("Direct")}, strict=True, allow=(Allowance("ABI-SET"),)
    )
    assert [finding.rule for finding in report.blocking] == ["SYM-UNDEF"]


def test_an_abis_natives_may_be_allowed_to_be_absent(check, jar):
    files = arm64(JNI, "libx.so") | arm64("", "libdep.so") | {DEP: library(soname="libdep.so")}
    allow = (Allowance("JNI-MISSING", "jni/x86_64"),)
    assert check(files | {"classes.jar": jar("Natives")}, strict=True, allow=allow).ok


@pytest.mark.parametrize(
    ("name", "rule"), [("libx.so.1", "LIB-NAME"), ("libx.sodium.so", "LOAD-NAME")]
)
def test_only_a_misnamed_file_stands_for_the_library_that_is_loaded(check, jar, name, rule):
    files = {f"jni/x86_64/{name}": library(soname=name), "classes.jar": jar("Direct")}
    assert verdicts(check(files, strict=True)) == {rule: E}


def test_a_misnamed_folder_is_one_finding(check, jar):
    files = {"jni/amd64/libx.so": library(JNI), "classes.jar": jar("Direct", "Natives")}
    assert verdicts(check(files, strict=True)) == {"ABI-DIR": E}


def test_a_dependency_that_one_abi_lacks_is_one_finding(check):
    files = arm64("", "libx.so") | arm64("", "libdep.so") | x(calling("api"), needs=("libdep.so",))
    assert verdicts(check(files, strict=True)) == {"ABI-SET": E}


def test_each_abi_may_have_the_natives_in_a_library_of_its_own(check, jar):
    files = arm64(JNI, "libneon.so") | x(JNI) | {"classes.jar": jar("Natives")}
    assert check(files, strict=True).ok

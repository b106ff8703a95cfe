"""Whatever the bytes: a finding or a clear error, and never a traceback."""

import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.verify import aar, archive
from agent.verify.elf import ElfError, parse_elf
from agent.verify.gate import verify
from agent.verify.manifest import Manifest, parse_manifest
from agent.verify.policy import Policy
from tests.support.elf import LFS, calling, defining, library, manifest, patched, zipped
from tests.verify.sdk import SDK

X = "jni/x86_64/libx.so"
EDITS = st.lists(
    st.tuples(st.integers(0, 1 << 20), st.binary(min_size=1, max_size=2) | st.just(b"\xff" * 8)),
    min_size=1,
    max_size=6,
)


def mutated(data, edits):
    data = bytearray(data)
    for at, new in edits:
        at = at * 7919 % len(data)  # spreads the small numbers that hypothesis favours
        data[at : at + len(new)] = new
    return bytes(data)


def sound(files, method=zipfile.ZIP_DEFLATED):
    return zipped({"AndroidManifest.xml": manifest(), **files}, method)


def judge(folder, data):
    (folder / "x.aar").write_bytes(data)
    report = verify(folder / "x.aar", Policy(strict=True, sdk=SDK))
    assert all(f.message and f.fix and f.message.isprintable() for f in report.findings)
    return report


def claiming(size, count=1):
    """An AAR whose last entries say that they unpack to `size` bytes."""
    data = sound({f"assets/{index}": "" for index in range(count)})
    at = len(data)
    for _ in range(count):
        at = data.rindex(b"PK\1\2", 0, at)
        data = patched(data, at + 24, "I", size)
    return data


def understated():
    data = sound({"assets/zeros": bytes(8 << 20)})
    return patched(data, data.rindex(b"PK\1\2") + 24, "I", 1 << 20)


def nested(depth):
    return zipped({"inner.jar": nested(depth - 1)} if depth else {"a": ""})


BAD = {
    "is empty": lambda: b"",
    "is not a zip file": lambda: b"plain text",
    "HTML": lambda: b"<html>404</html>",
    "Git LFS pointer": lambda: LFS,
    "truncated": lambda: sound({X: library()})[:-40],
    "CRC": lambda: sound({"assets/a": "abcd"}, zipfile.ZIP_STORED).replace(b"abcd", b"abce"),
    "wrong size": understated,
    "other than deflate": lambda: sound({}, zipfile.ZIP_BZIP2),
    "classes.jar is a Git LFS pointer": lambda: sound({"classes.jar": LFS}),
    "more than 1024 MiB": lambda: claiming(2 << 30),
    "more than 4 GiB": lambda: claiming(1 << 30, 5),
    "more than 4 MiB": lambda: sound({"proguard.txt": bytes(5 << 20)}),
    "too many entries": lambda: sound({f"{i}{'a' * 60000}": "" for i in range(150)}),
    "2,000 native files": lambda: sound({f"jni/x86/lib{i}.so": "" for i in range(2001)}),
    "nested more than 3 deep": lambda: sound({"classes.jar": nested(2)}),
    "declares an entity": lambda: sound(
        {"AndroidManifest.xml": '<!DOCTYPE m [<!ENTITY a "b">]><manifest/>'}
    ),
}


@pytest.mark.parametrize("text", BAD)
def test_a_bad_archive_is_named_as_such(tmp_path, text):
    [finding] = judge(tmp_path, BAD[text]()).blocking
    assert finding.rule == "AAR-SHAPE"
    assert text in finding.message


def test_entries_are_counted_over_the_jars_too(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_ENTRIES", 4)
    assert judge(tmp_path, sound({"classes.jar": nested(1)})).ok
    refused = judge(tmp_path, sound({"classes.jar": nested(1), "R.txt": ""}))
    assert "more than 4 entries" in refused.summary()


@pytest.mark.parametrize(
    ("limit", "excess"),
    [
        ("MAX_LIBRARIES", "more than 0 native files"),
        ("MAX_TOTAL_SYMBOLS", "more than 0 dynamic symbols"),
        ("MAX_DOCUMENT_BYTES", "more than 0 MiB of metadata"),
        ("MAX_CLASS_BYTES", "more than 0 MiB of classes"),
    ],
)
def test_each_limit_is_named(tmp_path, monkeypatch, limit, excess):
    monkeypatch.setattr(aar, limit, 0)
    files = {X: rich_library("x86_64"), "classes.jar": zipped({"A.class": "junk"})}
    assert f"x.aar is past the gate's limit: {excess}." in judge(tmp_path, sound(files)).summary()


def test_a_manifest_that_declares_no_namespace_is_read():
    text = b'<!DOCTYPE manifest><manifest><uses-sdk android:minSdkVersion="26"/></manifest>'
    assert parse_manifest(text) == Manifest(min_sdk=26)


def test_an_unreadable_class_only_warns(tmp_path):
    [finding] = judge(tmp_path, sound({"classes.jar": zipped({"A.class": "junk"})})).findings
    assert (finding.severity, finding.symbols) == ("warning", ("A.class",))


def rich_library(abi):
    dependency = library(defining("api"), abi=abi, soname="libd.so", script="V1 { global: *; };")
    source = calling("api", "glob") + "__thread int t; int *f(void) { return &t; } void *p = f;"
    source += 'const void *table[] = {"compute", "(I)I", f, "other", "()V", f};'
    flags = ("-s", "-Wl,--pack-dyn-relocs=android,--hash-style=gnu")
    return library(source, *flags, abi=abi, needs=(dependency,), script="V2 { global: *; };")


@pytest.mark.parametrize("abi", ["x86_64", "armeabi-v7a"])
def test_symbols_are_found_without_section_headers(abi):
    data = rich_library(abi)
    bare = parse_elf(patched(data, 60 if abi == "x86_64" else 48, "H", 0))
    assert not bare.sections
    assert (bare.imports, bare.exports) == (parse_elf(data).imports, parse_elf(data).exports)
    assert ("api", "V1", False, True) in bare.imports
    assert bare.exports["f"] == ("V2",)


@settings(max_examples=200)
@given(abi=st.sampled_from(["x86_64", "armeabi-v7a"]), edits=EDITS)
def test_mutated_libraries(tmp_path, jar, abi, edits):
    data = mutated(rich_library(abi), edits)
    files = {f"jni/{abi}/libx.so": data, "classes.jar": jar("Direct", "Natives", "Callback")}
    report = judge(tmp_path, sound(files))
    try:
        parse_elf(data)
    except ElfError:
        assert "ELF-HEADER" in {finding.rule for finding in report.blocking}


@settings(max_examples=200)
@given(name=st.sampled_from(["Busy", "Portable", "Helper", "Odd_Names", "TooNew"]), edits=EDITS)
def test_mutated_classes(tmp_path, classes, name, edits):
    files = {f"t/{one}.class": classes[f"t/{one}.class"] for one in (name, "Task")}
    files[f"t/{name}.class"] = mutated(files[f"t/{name}.class"], edits)
    report = judge(tmp_path, sound({"classes.jar": zipped(files), X: library()}))
    assert {finding.rule for finding in report.blocking} <= {"LOAD-NAME", "JNI-MISSING", "JAVA-API"}


@settings(max_examples=200)
@given(edits=EDITS, inner=st.booleans())
def test_mutated_archives(tmp_path, jar, edits, inner):
    classes = mutated(jar("Direct"), edits) if inner else jar("Direct")
    data = sound({"classes.jar": classes, X: library()})
    report = judge(tmp_path, data if inner else mutated(data, edits))
    assert report.ok or report.summary().startswith("The gate refused the AAR. ")

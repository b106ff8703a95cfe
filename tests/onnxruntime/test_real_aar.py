"""Packages the libraries, headers and classes of a published ONNX Runtime, and compares."""

import zipfile

import pytest

from agent.model import ABIS
from tests.onnxruntime.test_differential import facts_of, sections_of, unzipped
from tests.support.machine import real_aar, write

# The classes exist only compiled, so this "compiles" by copying them to javac's -d folder.
JAVAC = """#!/usr/bin/env python3
import shlex, sys, zipfile
arguments = shlex.split(open(sys.argv[-1][1:]).read())
zipfile.ZipFile("{jar}").extractall(arguments[arguments.index("-d") + 1])
"""
BUILD = """
if point == "done":
    shutil.copytree(f"{real}/jni/{{abi}}", out, dirs_exist_ok=True)
    shutil.rmtree(out / "android/headers")
    shutil.copytree("{real}/headers", out / "android/headers")
"""


@pytest.mark.heavy
def test_the_real_parts_make_the_real_aar(ort):
    real = ort.root / "real"
    with zipfile.ZipFile(real_aar("ort")) as archive:
        archive.extractall(real)
    jdk = {"bin/javac": JAVAC.format(jar=real / "classes.jar"), "bin/javadoc": "#!/bin/false\n"}
    write(ort.root / "jdk", jdk | {"release": 'JAVA_VERSION="17"\n'})
    ort.hook(BUILD.format(real=real))
    ort.settings(build_abis=list(ABIS))

    run = ort.packaged(env={"JAVA_HOME": str(ort.root / "jdk")})

    expected = unzipped(real_aar("ort").read_bytes())
    with open(run["artifact"]["path"], "rb") as file:
        ours = unzipped(file.read())
    assert ours.keys() == expected.keys()
    differing = {name for name in ours if ours[name] != expected[name]}
    stripped = {f"jni/{abi}/libonnxruntime4j_jni.so" for abi in ABIS}
    assert differing == {"AndroidManifest.xml", "classes.jar", "proguard.txt", *stripped}
    for name in stripped:
        loaded = (ort.root, ".text", ".rodata", ".dynstr", ".dynamic")
        assert sections_of(ours[name], *loaded) == sections_of(expected[name], *loaded)
    assert unzipped(ours["classes.jar"]) == unzipped(expected["classes.jar"])
    # Theirs keeps only some classes of that package, and has no targetSdkVersion.
    assert b"-keep,includedescriptorclasses class ai.onnxruntime.** { *; }" in ours["proguard.txt"]
    manifest = ours["AndroidManifest.xml"].replace(b'android:targetSdkVersion="34"', b"")
    theirs = facts_of(expected["AndroidManifest.xml"])
    assert facts_of(manifest) == [fact for fact in theirs if fact[0] != "/manifest/application"]
    assert not [finding for finding in run["findings"] if finding["severity"] == "error"]

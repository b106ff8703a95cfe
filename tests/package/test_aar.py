import io
import json
import os
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from agent.errors import PackageError
from agent.store.cache import Cache
from tests.package.samples import aar, entries, jar, library, result, sample
from tests.support.machine import need, real_aar, sh

ANDROID = "{http://schemas.android.com/apk/res/android}"
METADATA = "META-INF/com/android/build/gradle/aar-metadata.properties"
FILES = {
    "java/com/example/demo/Demo.java": "package com.example.demo; class Demo { native int f(); }",
    "java/org/other/Result.java": "package org.other; class Result {}",
    "java/Bare.java": "class Bare {}",
    "include/demo/demo.h": "int demo(void);",
    "assets/models/é.bin": b"\0\1",
    "assets/.gitkeep": "",
    "rules.pro": "\ufeff-dontwarn a.**\r\n",
}
FIELDS = {
    "java": ("java",),
    "headers": "include",
    "assets": ("assets",),
    "proguard": ("rules.pro",),
}


def two_abis(cache):
    return [
        result(cache, "x86", {"liba.so": b"x86" * 999}, headers={"config.h": b"first"}),
        result(cache, "arm64-v8a", {"liba.so": b"arm"}, headers={"config.h": b"second"}),
    ]


async def test_an_aar_holds_every_part_and_repeats_byte_for_byte(tmp_path, cache):
    plan = sample(tmp_path / "one", FILES, jars=("libs/extra.jar",), **FIELDS)
    extra = jar(plan.tree / "libs/extra.jar", {"io/extra/E.class": b"", "module-info.class": b""})
    first = await aar(plan, cache, two_abis(cache))

    found = entries(first)
    assert list(found) == [
        *("AndroidManifest.xml", METADATA, "R.txt", "assets/models/é.bin", "classes.jar"),
        *("headers/config.h", "headers/demo/demo.h", "jni/arm64-v8a/liba.so", "jni/x86/liba.so"),
        *("libs/extra.jar", "proguard.txt"),
    ]
    assert (found["jni/x86/liba.so"], found["headers/config.h"]) == (b"x86" * 999, b"first")
    assert "com/example/demo/Demo.class" in entries(io.BytesIO(found["classes.jar"]))
    assert found["proguard.txt"].decode().split("\n")[1:] == [
        "-keep,includedescriptorclasses class Bare { *; }",
        "-keep,includedescriptorclasses class com.example.demo.** { *; }",
        "-keep,includedescriptorclasses class io.extra.* { *; }",
        "-keep,includedescriptorclasses class org.other.* { *; }",
        *("", "-dontwarn a.**", ""),
    ]

    moved = FILES | {"libs/extra.jar": extra.read_bytes()}
    again = sample(tmp_path / "two", moved, "2.0", jars=plan.keys["jars"], **FIELDS)
    for path in again.tree.rglob("*"):
        os.utime(path, (1e9, 1e9))
        path.chmod(0o700)
    other = Cache(tmp_path / "other")
    assert (await aar(again, other, two_abis(other))).read_bytes() == first.read_bytes()


async def manifest_of(tmp_path, cache, text):
    plan = sample(tmp_path / "src", {"m.xml": text or ""}, manifest="m.xml" if text else None)
    return entries(await aar(plan, cache))["AndroidManifest.xml"]


@pytest.mark.parametrize(
    "text",
    [
        None,
        "<manifest/>",
        f'<manifest xmlns:a="{ANDROID[1:-1]}"><uses-sdk a:minSdkVersion="9"/></manifest>',
        '<?xml version="1.0" encoding="utf-16"?><manifest><!-- é --></manifest>'.encode("utf-16"),
    ],
)
async def test_the_manifest_gets_the_namespace_and_the_settings_levels(tmp_path, cache, text):
    root = ElementTree.fromstring(await manifest_of(tmp_path, cache, text))
    assert root.get("package") == "com.example.demo"
    assert [each.attrib for each in root.iter("uses-sdk")] == [
        {f"{ANDROID}minSdkVersion": "24", f"{ANDROID}targetSdkVersion": "34"}
    ]


async def test_the_projects_manifest_keeps_what_it_says(tmp_path, cache):
    provider = '<provider android:authorities="${applicationId}.x" tools:node="merge"/>'
    text = f"""<manifest xmlns:android="{ANDROID[1:-1]}" package="org.mine"
        xmlns:tools="http://schemas.android.com/tools">{provider}</manifest>"""
    written = (await manifest_of(tmp_path, cache, text)).decode()
    assert provider in written
    assert 'package="org.mine"' in written


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"java": ("gone",)}, "`java` names gone, which is not in the source"),
        ({"headers": "gone"}, "`headers` names gone, which is not in the source"),
        ({"assets": ("a/x.jar",)}, "`assets` names a/x.jar, which is no folder"),
        ({"proguard": ("a",)}, "`proguard` names a, which is no file"),
        ({"proguard": ("latin.pro",)}, "latin.pro is not UTF-8"),
        ({"manifest": "latin.pro"}, "latin.pro is not well-formed XML: .*line 1"),
        ({"manifest": "layout.xml"}, "layout.xml is no Android manifest"),
        ({"jars": ("a/x.jar",)}, "x.jar is not a jar"),
        ({"jars": ("a/x.jar", "b/x.jar")}, "two files called x.jar"),
        ({"assets": ("..",)}, "leads outside"),
        ({"assets": ("odd",)}, "is not UTF-8. Rename"),
    ],
)
async def test_bad_input_is_named(tmp_path, cache, fields, message):
    files = {"a/x.jar": "x", "b/x.jar": "x", "latin.pro": b"\xe9", "layout.xml": "<a/>"}
    plan = sample(tmp_path / "src", files | {"odd/\udce9": ""}, **fields)
    with pytest.raises(PackageError, match=message):
        await aar(plan, cache, two_abis(cache))
    assert not list(tmp_path.glob("out-*/*library*")) and not list(tmp_path.glob("out-*/.*"))


async def test_links_are_followed_inside_the_source_only(tmp_path, cache):
    plan = sample(tmp_path / "src", {"assets/a": "a", "models/m": "m"}, assets=("assets",))
    (plan.tree / "assets/models").symlink_to("../models")
    (plan.tree / "assets/loop").symlink_to(".")
    found = entries(await aar(plan, cache))
    assert [name for name in found if "assets" in name] == ["assets/a", "assets/models/m"]

    (tmp_path / "private").write_text("not for publication")
    (plan.tree / "assets/out").symlink_to(tmp_path / "private")
    with pytest.raises(PackageError, match="The link assets/out leads outside"):
        await aar(plan, cache)


async def test_debug_symbols_are_zipped_by_abi(tmp_path, cache):
    plan = sample(tmp_path / "src")
    assert (
        "debug-symbols.zip"
        not in (await plan.finished(cache, two_abis(cache))).contents.attachments
    )
    built = result(cache, "x86", {}, debug={"liba.so.debug": b"dwarf"})
    symbols = (await plan.finished(cache, [built])).contents.attachments["debug-symbols.zip"]
    assert entries(symbols) == {"x86/liba.so": b"dwarf"}


async def test_prefab_describes_each_library(tmp_path, cache):
    results = []
    for abi in ("x86", "arm64-v8a"):
        stl = library(tmp_path / abi / "libc++_shared.so", "int stl;", abi=abi)
        core = library(tmp_path / abi / "libcore.so", "int core;", abi=abi)
        top = library(tmp_path / abi / "libtop.so", "int top;", core, stl, abi=abi)
        libraries = {path.name: path for path in (stl, core, top)}
        results.append(result(cache, abi, libraries, "27.2.1", headers={"abi.h": abi.encode()}))
    plan = sample(tmp_path / "src", FILES, headers="include", prefab=True, min_sdk=19)
    found = entries(await aar(plan, cache, results))

    def read(name):
        return json.loads(found[f"prefab/{name}.json"])

    package = {"schema_version": 2, "name": "demo", "dependencies": []}
    assert read("prefab") == package | {"version": "1.2.0"}
    assert {name.split("/")[2] for name in found if "/modules/" in name} == {"core", "top"}
    assert read("modules/top/module") == {"export_libraries": [":core"]}
    x86 = {"abi": "x86", "api": 19, "ndk": 27, "stl": "none", "static": False}
    assert read("modules/core/libs/android.x86/abi") == x86
    arm = x86 | {"abi": "arm64-v8a", "api": 21, "stl": "c++_shared"}
    assert read("modules/top/libs/android.arm64-v8a/abi") == arm
    assert found["prefab/modules/top/libs/android.x86/libtop.so"] == found["jni/x86/libtop.so"]
    assert found["prefab/modules/top/include/abi.h"] == b"x86"
    assert found["prefab/modules/top/libs/android.arm64-v8a/include/abi.h"] == b"arm64-v8a"
    assert "prefab/modules/top/libs/android.arm64-v8a/include/demo/demo.h" in found

    branch = plan.changed(
        coordinates=replace(plan.identity.coordinates, version="branch-x-SNAPSHOT")
    )
    found = entries(await aar(branch, cache, results))
    assert read("prefab") == package


@pytest.mark.heavy
async def test_onnx_runtimes_parts_make_its_aar_again(tmp_path, cache):
    real = {name: data for name, data in entries(real_aar("ort")).items() if name[-1] != "/"}

    def under(folder):
        return {name[len(folder) :]: real[name] for name in real if name.startswith(folder)}

    abis = ("armeabi-v7a", "arm64-v8a", "x86", "x86_64")
    results = [result(cache, abi, under(f"jni/{abi}/"), headers=under("headers/")) for abi in abis]
    out = await aar(sample(tmp_path / "src", namespace="ai.onnxruntime"), cache, results)
    ours = entries(out)
    assert ours.keys() == real.keys()
    differing = {name for name in real if ours[name] != real[name]}
    assert differing == {"AndroidManifest.xml", "classes.jar", "proguard.txt"}
    assert out.stat().st_size < 1.12 * real_aar("ort").stat().st_size


async def test_aapt2_reads_the_manifest(tmp_path, cache):
    (tmp_path / "m.xml").write_bytes(await manifest_of(tmp_path, cache, None))
    framework = need("/usr/share/android-framework-res/framework-res.apk")
    apk = tmp_path / "app.apk"
    sh(need("aapt2"), "link", "--manifest", tmp_path / "m.xml", "-I", framework, "-o", apk)
    badging = sh(need("aapt2"), "dump", "badging", apk)
    assert "package: name='com.example.demo'" in badging
    assert "dkVersion:'24'\ntargetSdkVersion:'34'" in badging

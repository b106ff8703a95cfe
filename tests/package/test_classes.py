import asyncio
import os

import pytest

from agent.errors import PackageError
from agent.package import javac
from agent.package.android_api import AndroidApi, find_android_jar
from agent.package.jdk import Jdk, find_jdk
from agent.package.parts.base import Contents
from agent.package.parts.java import Java
from agent.package.parts.platform import Platform
from agent.store.cache import Cache
from tests.package.samples import compile_java, entries, jar, sample
from tests.support.machine import android_sdk, need, sh, write

DEMO = "java/com/example/demo/Demo.java"
SOURCE = {DEMO: "package com.example.demo; /** Café. */ public class Demo { native int f(); }"}


def gather(plan):
    draft = plan.draft(Cache(plan.tree.with_name("cache")))
    platform, java = (part for part in draft.plan.parts if isinstance(part, Platform | Java))
    jars = tuple(plan.tree / name for name in plan.keys.get("jars", ()))
    earlier = Contents(jars=jars, platform=platform.find(plan.identity))
    return java.gather(draft.assembly, earlier)[0]


async def javadoc_jar(plan, cache):
    return await javac.javadoc_jar(gather(plan), plan.draft(cache).assembly)


@pytest.fixture
def calls(monkeypatch):
    """The JDK programs that ran."""
    names, run = [], Jdk.run
    monkeypatch.setattr(Jdk, "run", lambda *a, **k: names.append(a[2]) or run(*a, **k))
    return names


async def test_the_same_sources_compile_once_unless_fresh(tmp_path, cache, calls):
    plan = sample(tmp_path / "one", SOURCE, java=("java",))
    moved = sample(tmp_path / "two", SOURCE | {"java/x.c": ""}, "9.0", java=("java",))
    first, second = await asyncio.gather(compile_java(plan, cache), compile_java(moved, cache))
    assert first == second == await compile_java(plan, cache, desktop=True)
    assert calls == ["javac"]
    assert entries(first.jar)["com/example/demo/Demo.class"][6:8] == bytes([0, 52])
    assert list(entries(first.sources)) == ["com/example/demo/Demo.java"]
    header = (first.jni_headers / "com_example_demo_Demo.h").read_text()
    assert "Java_com_example_demo_Demo_f" in header

    whole = first.jar.read_bytes()
    assert (await compile_java(plan, cache, fresh=True)).jar.read_bytes() == whole
    first.jar.write_bytes(b"")
    assert (await compile_java(plan, cache)).jar.read_bytes() == whole
    assert calls == ["javac"] * 3


def test_each_input_changes_the_key(tmp_path, monkeypatch):
    plan = sample(tmp_path / "src", SOURCE, java=("java",))
    keys = []

    def record(**changes):
        nonlocal plan
        plan = plan.changed(**changes)
        keys.append(gather(plan).key(()))

    record()
    record(tree=write(plan.tree, {DEMO: "class Demo {}"}))
    (plan.tree / DEMO).rename(plan.tree / "java/Demo.java")
    record()
    record(java_release=11)
    record(loader=True)
    record(namespace="org.other")
    for content in ("a", "bb"):
        jar(plan.tree / "x.jar", {"x": content})
        record(jars=("x.jar",))
        record(android_jar=jar(tmp_path / "android.jar", {"x": content}))
    monkeypatch.setenv("JAVA_HOME", str(write(tmp_path / "jdk", {"bin/javac": "#!/bin/sh"})))
    record()
    assert len(set(keys)) == len(keys)


async def test_odd_paths_and_prebuilt_jars(tmp_path, monkeypatch):
    cache = Cache(tmp_path / 'a "cache" #1')
    base = sample(tmp_path / "base", {"B.java": "public class B {}"}, java=(".",))
    files = {
        "b.jar": (await compile_java(base, cache)).jar.read_bytes(),
        "-a b\\c/Größe.java": "class Größe extends B {}",
        "-a b\\c/module-info.java": "module m {}",
        "android/Broken.java": "not java",
    }
    roots = {"java": ("-a b\\c",)}
    plan = sample(tmp_path / "é 'src'", files, jars=("b.jar",), java_release=11, **roots)
    monkeypatch.setenv("LC_ALL", "C")
    classes = entries((await compile_java(plan, cache, desktop=True)).jar)
    assert {name: data[7] for name, data in classes.items()} == {"Größe.class": 55}


@pytest.mark.parametrize(
    ("text", "release", "expected"),
    [
        ("class A {\n  Gone g;\n}", 8, ["java/A.java:2: error: cannot find", "class Gone"]),
        ("import android.util.Log;", 8, ["package android.util", "need android.jar. Set"]),
        ("class A { Object o = java.util.List.of(); }", 8, ["method of()"]),
        ("class A {" + "Gone g;\n" * 12 + "}", 8, ["2 more errors"]),
        ("class A { int a = BuildConfig.A; }", 8, ["Set `build_config = true`."]),
        ("class A { int a = R.id.a; }", 8, ["resources in `res`"]),
        ("import androidx.core.Gone;", 8, ["its library to `dependencies`"]),
        ("class A {}", 99, ["cannot compile for Java 99. Change `java_release`"]),
    ],
)
async def test_javacs_errors_are_quoted(tmp_path, cache, text, release, expected):
    plan = sample(tmp_path / "src", {"java/A.java": text}, java=("java",), java_release=release)
    with pytest.raises(PackageError) as raised:
        await compile_java(plan, cache)
    assert [part for part in expected if part not in str(raised.value)] == []
    assert str(tmp_path) not in str(raised.value)
    assert not any((cache.root / "scratch").iterdir())


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"java": ("a", "b")}, r"NativeLoader.java is in two of the Java roots \(a, b\)"),
        ({"java": ("a",), "loader": True}, "has its own com/example/demo/NativeLoader.java"),
    ],
)
async def test_a_class_comes_from_one_place(tmp_path, cache, fields, message):
    files = {f"{root}/com/example/demo/NativeLoader.java": "" for root in "ab"}
    with pytest.raises(PackageError, match=message):
        await compile_java(sample(tmp_path / "src", files, **fields), cache)


async def test_only_java_needs_a_jdk(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.delenv("JAVA_HOME", raising=False)
    classes = await compile_java(sample(tmp_path / "src"), cache)
    assert entries(classes.jar) == entries(classes.sources) == {}
    assert classes.jni_headers.is_dir()
    with pytest.raises(PackageError, match="No JDK was found"):
        find_jdk()


def test_which_android_jar_is_used(tmp_path):
    levels = ("9", "33", "35", "Preview")
    sdk = write(tmp_path / "sdk", {f"platforms/android-{n}/android.jar": "" for n in levels})
    newest = sdk / "platforms/android-35/android.jar"
    assert find_android_jar(None, sdk, 34) == newest
    assert find_android_jar(None, sdk, 33).parent.name == "android-33"
    assert find_android_jar(None, tmp_path / "gone", 34) is None
    named = sdk / "platforms/android-9/android.jar"
    assert find_android_jar(named, sdk, 34) == named
    with pytest.raises(PackageError, match=r"`android_jar` names .*gone"):
        find_android_jar(tmp_path / "gone", sdk, 34)

    plan = sample(tmp_path / "src", SOURCE, java=("java",), sdk=sdk, compile_sdk=33)
    chosen = jar(sdk / "platforms/android-33/android.jar", {})
    assert gather(plan).platform == AndroidApi(chosen, has_java=False)
    jar(newest, {})
    advice = gather(plan.changed(compile_sdk=36)).platform.advice
    assert advice.startswith("The SDK lacks the platform of API 36, so android-35 was used.")


async def test_javadoc_repeats_byte_for_byte(tmp_path, cache, calls):
    plan = sample(tmp_path / "one", SOURCE, java=("java",))
    first = await javadoc_jar(plan, cache)
    assert "Café." in entries(first)["com/example/demo/Demo.html"].decode()
    assert await javadoc_jar(plan, cache) == first
    assert calls == ["javadoc"]
    moved = sample(tmp_path / "two", SOURCE, java=("java",))
    assert (await javadoc_jar(moved, Cache(tmp_path / "other"))).read_bytes() == first.read_bytes()


async def test_a_javadoc_failure_still_gives_a_jar(tmp_path, cache):
    plan = sample(tmp_path / "src", {"java/A.java": "class NotPublic {}"}, java=("java",))
    assert list(entries(await javadoc_jar(plan, cache))) == ["README.txt"]


MAP = """public class A {
    enum Kind { ONE }
    class Inner {}
    Object keys(java.util.concurrent.ConcurrentHashMap<String, String> map) {
        Runnable print = () -> System.out.println("keys: " + map);
        return map.keySet();
    }
}"""


def on_android(tmp_path, text, **keys):
    keys = {"java": ("java",), "sdk": android_sdk()} | keys
    return sample(tmp_path / "src", {"java/A.java": text}, **keys)


@pytest.mark.heavy
@pytest.mark.parametrize("release", [8, 11])
async def test_java_classes_come_from_android_jar(tmp_path, cache, release):
    plan = on_android(tmp_path, MAP, java_release=release, version="1.0")
    made = (await plan.finished(cache, [])).contents
    compiled = entries(made.jars[0])["A.class"]
    assert b"KeySetView" not in compiled
    assert b"StringConcatFactory" not in compiled
    assert compiled[7] == 44 + release
    assert "A.html" in entries(made.attachments["javadoc.jar"])
    with pytest.raises(PackageError, match=r'(?s)java.awt does not exist.*java_api = "jdk"'):
        await compile_java(on_android(tmp_path, "import java.awt.Color;", **plan.keys), cache)


@pytest.mark.heavy
async def test_java_classes_come_from_the_jdk_on_request_and_on_the_desktop(tmp_path, cache):
    asked = await compile_java(on_android(tmp_path, MAP, java_api="jdk"), cache)
    assert b"KeySetView" in entries(asked.jar)["A.class"]
    desktop = await compile_java(on_android(tmp_path, MAP), cache, desktop=True)
    assert b"KeySetView" in entries(desktop.jar)["A.class"]


async def test_every_parameter_has_a_name(tmp_path, cache):
    classes = await compile_java(sample(tmp_path, {"java/A.java": MAP}, java=("java",)), cache)
    listing = sh(need("javap"), "-v", "-p", "-cp", classes.jar, "A$Kind", "A$Inner")
    assert "MethodParameters" in listing
    assert "<no name>" not in listing

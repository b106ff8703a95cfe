import re
from pathlib import Path

import pytest

import agent
from agent.verify.java.classfile import read_class
from agent.verify.java.jni import jni_names
from agent.verify.java.keep import KeepRules
from tests.support.elf import library, zipped
from tests.support.machine import need, sh, write


@pytest.mark.parametrize(
    ("names", "loads", "unknown", "ok"),
    [
        (["Portable"], ("x",), (), True),
        (["Helper", "Task"], ("task_jni",), (), False),
        (["Helper"], (), ("t.Helper.create",), True),
        (["Computed"], (), ("t.Computed.go",), True),
        (["Helper", "Caught"], ("extra",), ("t.Helper.create",), True),
        (["Choice"], ("one", "two"), (), True),
        (["Ancient"], (), (), True),
        (["ByClass"], ("x",), (), True),
        (["Busy"], ("busy",), (), False),
        (["Recursive"], ("deep",), (), False),
    ],
)
def test_names_that_reach_load_library(check, jar, names, loads, unknown, ok):
    report = check({"jni/x86_64/libx.so": library(), "classes.jar": jar(*names)}, strict=True)
    assert (report.loads, report.unknown_loads, report.ok) == (loads, unknown, ok)


def test_the_helper_may_be_in_another_aar(check, jar):
    report = check({"classes.jar": jar("Task")}, others=[{"classes.jar": jar("Helper", "Direct")}])
    assert report.loads == ("task_jni",)


def test_a_load_that_depends_on_the_cpu_may_be_absent_for_others(check, jar):
    files = {
        "jni/x86_64/libx.so": library(),
        "jni/arm64-v8a/liby.so": library(abi="arm64-v8a", soname="liby.so"),
    }
    assert check(files | {"classes.jar": jar("PerDevice")}, strict=True).ok
    assert not check(files | {"classes.jar": jar("Direct")}, strict=True).ok


def test_our_own_loader_is_followed(check, tmp_path):
    template = Path(agent.__file__).with_name("package") / "java/NativeLoader.java"
    caller = """package t; class A {
        static { NativeLoader.load("x"); NativeLoader.extractProvider("gpu"); } }"""
    loader = template.read_text().replace("__NAMESPACE__", "t")
    write(tmp_path, {"t/NativeLoader.java": loader, "t/A.java": caller})
    sh(need("javac"), "-J-XX:TieredStopAtLevel=1", *tmp_path.glob("t/*.java"))
    jar = zipped({f"t/{path.name}": path.read_bytes() for path in tmp_path.glob("t/*.class")})
    report = check({"classes.jar": jar}, strict=True)
    assert (report.loads, report.unknown_loads) == (("x",), ())
    assert [finding.rule for finding in report.blocking] == ["LOAD-NAME"]


def test_jni_names_are_those_of_javac(classes):
    expected = set(re.findall(r"Java_t_Odd\w+", classes["headers"]))
    odd = [read_class(data, "") for name, data in classes.items() if name.startswith("t/Odd")]
    names = [jni_names(method) for java_class in odd for method in java_class.natives]
    assert len(expected) == 4
    assert {short if short in expected else long for short, long in names} == expected


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ("-keep class t.Callback", True),
        ("-keepnames public class a.B, t.* {\n *;\n}", True),
        ("-keep class * extends java.lang.Object", True),
        ("-keep class * extends a.B", False),
        ("-keep class !t.Callback, t.**", False),
        ("-keep class *.*.Callback", False),
        ("# -keep class t.Callback", False),
        ("-keep,allowobfuscation class t.Callback", False),
        ("-keepclassmembers class t.Callback { *; }", False),
        ("-keep @a.Marked class *", False),
        ("-keepclasseswithmembernames class * { native <methods>; }", False),
    ],
)
def test_keep_rules(classes, rules, kept):
    assert KeepRules(rules, {}).keep(read_class(classes["t/Callback.class"], "")) is kept

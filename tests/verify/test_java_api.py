"""Uses of Android's API that the oldest supported device lacks."""

from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.errors import UsageError
from agent.verify.aar import METADATA
from agent.verify.java.control import leads_to, unavoidable_before
from tests.support.elf import library
from tests.support.machine import write
from tests.verify.compiling import compiled, jar_of
from tests.verify.sdk import SDK
from tests.verify.test_rules import E, W, X

# In these, USE needs API 26 and LOAD loads the library. minSdkVersion is 23.
CASES = {
    "BeforeTheLoad": (E, "static { USE; LOAD; }"),
    "InAHelper": (E, "static void prepare() { USE; } static { prepare(); LOAD; }"),
    "InAVirtualHelper": (E, "void prepare() { USE; } void load() { prepare(); LOAD; }"),
    "InTheCaller": (E, "static void load() { LOAD; } static void start() { USE; load(); }"),
    "InAnInitialiser": (E, "static class A { static { USE; } } static { new A(); LOAD; }"),
    "InItsOwnInitialiser": (E, "static { USE; } static void load() { LOAD; }"),
    "AfterAnEarlyReturn": (E, "static void load(boolean done) { if (done) return; USE; LOAD; }"),
    "CaughtWrongly": (E, "static { try { USE; } catch (Exception e) {} LOAD; }"),
    "WeakCheck": (E, "static { if (SDK_INT >= 24) USE; LOAD; }"),
    "WrongBranch": (E, "static { if (SDK_INT >= 26) {} else USE; LOAD; }"),
    "AnnotatedButCalled": (E, "@RequiresApi(26) static void f() { USE; } static { f(); LOAD; }"),
    "AbsentClass": (E, "static { ProcessHandle.current(); LOAD; }"),
    "AbsentOverride": (E, "static void go(java.nio.ByteBuffer b) { b.flip(); LOAD; }"),
    "NewField": (E, "static { Object model = android.os.Build.SOC_MODEL; LOAD; }"),
    "NewLambdaType": (E, "static { Supplier<String> name = () -> null; LOAD; }"),
    "NewClassLiteral": (E, "static { Object type = java.nio.file.Path.class; LOAD; }"),
    "MinorLevel": (E, "static { Math.fma(1, 2, 3); LOAD; }"),
    "Inherited": (E, 'static class F extends File { F() { super(""); } } '
                     "static { new F().toPath(); LOAD; }"),
    "NewSupertype": (E, "static class S implements Supplier<String> { "
                        "public String get() { return null; } static { LOAD; } }"),
    "Elsewhere": (W, "static { LOAD; } void other() { USE; }"),
    "AfterTheLoad": (W, "static void load() { LOAD; USE; }"),
    "Sometimes": (W, "static void load(boolean copy) { if (copy) USE; LOAD; }"),
    "OneOfTwoWays": (W, "static void load() { LOAD; } void a() { USE; load(); } "
                        "void b() { load(); }"),
    "CaughtWithAll": (W, "static { try { USE; LOAD; } catch (Throwable e) {} }"),
    "InOneBranch": (W, 'static { if (new File("f").exists()) { USE; LOAD; } else LOAD; }'),
    "AfterAThrowingCheck": (W, "static void check() { if (SDK_INT < 26) throw null; } "
                               "static void load() { check(); USE; LOAD; }"),
    "AfterAnUnclearCheck": (W, "int n = SDK_INT; void f() { if (n < 26) return; USE; LOAD; }"),
    "WeakAnnotation": (W, "@RequiresApi(24) void f() { USE; }"),
    "InALambda": (W, "Runnable f() { return () -> USE; }"),
    "Checked": (None, "static { if (SDK_INT >= 26) USE; LOAD; }"),
    "CheckedByReturning": (None, "void f() { if (26 > SDK_INT) return; USE; }"),
    "CheckedByAField": (None, "static final boolean O = SDK_INT > 25; void f() { if (O) USE; }"),
    "CheckedByAHelper": (None, "static boolean from(int level) { return SDK_INT >= level; } "
                               "void f(boolean b) { if (b && from(26)) USE; }"),
    "CheckedByTheCaller": (None, "private void g() { USE; } void f() { if (SDK_INT >= 26) g(); }"),
    "CheckedAroundALambda": (None, "void f() { if (SDK_INT >= 26) { Runnable r = () -> USE; } }"),
    "CheckedAroundAClass": (None, "void f() { if (SDK_INT >= 26) new Runnable() { "
                                  "public void run() { USE; } }; }"),
    "Probed": (None, "static { try { USE; } catch (NoSuchMethodError e) {} LOAD; }"),
    "ProbedAroundALock": (None, "static { try { synchronized (File.class) { USE; } } "
                                "catch (NoSuchMethodError e) {} LOAD; }"),
    "Annotated": (None, "@RequiresApi(api = 26) void f() { USE; }"),
    "InAnAnnotatedClass": (None, "@RequiresApi(26) static class A { static { USE; LOAD; } "
                                 "class B { void f() { USE; } } }"),
    "Suppressed": (None, '@SuppressLint({"Other", "NewApi"}) void f() { USE; }'),
    "Backported": (None, "static { Math.multiplyHigh(1, 2); LOAD; }"),
    "InheritedFromAndroid": (None, "static void go(File f) { f.toString(); LOAD; }"),
    "Overridden": (None, 'static class F extends File { F() { super(""); } public '
                         "java.nio.file.Path toPath() { return null; } } { new F().toPath(); }"),
    "OnlyOnADesktop": (None, 'static { if (System.getProperty("os.name") == null) USE; LOAD; }'),
}  # fmt: skip
IMPORTS = """package t; import static android.os.Build.VERSION.SDK_INT;
    import android.annotation.*; import androidx.annotation.*;
    import java.io.File; import java.util.function.Supplier;"""
SOURCES = {
    f"t/{name}": f"{IMPORTS} public class {name} {{ {body} }}".replace(
        "USE", 'new File("f").toPath()'
    ).replace("LOAD", 'System.loadLibrary("x")')
    for name, (_, body) in CASES.items()
} | {
    "android/os/Build": """package android.os; public class Build { public static String SOC_MODEL;
        public static class VERSION { public static int SDK_INT; } }""",
    "android/annotation/SuppressLint": """package android.annotation;
        public @interface SuppressLint { String[] value(); }""",
    "androidx/annotation/RequiresApi": """package androidx.annotation;
        public @interface RequiresApi { int value() default 1; int api() default 1; }""",
}


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    return partial(jar_of, compiled(tmp_path_factory.mktemp("java"), SOURCES))


@pytest.fixture
def report_on(check, jar):
    def report(*names, more=None, min_sdk=23, sdk=SDK):
        return check({X: library(), "classes.jar": jar(*names), **(more or {})}, min_sdk, sdk=sdk)

    return report


@pytest.mark.parametrize("name", CASES)
def test_severity(report_on, name):
    found = [(finding.rule, finding.severity) for finding in report_on(name).findings]
    assert found == ([("JAVA-API", CASES[name][0])] if CASES[name][0] else [])


def test_the_messages(report_on):
    first, second, third = report_on("AbsentClass", "InAHelper", "Elsewhere").findings
    assert first.message == (
        "On the way to loading a library, <clinit> of t.AbsentClass (AbsentClass.java) uses "
        "java.lang.ProcessHandle.current. On every device up to API 34, the SDK's newest: "
        "NoClassDefFoundError"
    )
    assert "prepare of t.InAHelper (InAHelper.java) uses java.io.File.toPath" in second.message
    assert third.message == (
        "java.io.File.toPath is used in t.Elsewhere (Elsewhere.java). On devices older than API 26 "
        "(minSdkVersion is 23): NoSuchMethodError"
    )


def test_one_api_in_many_classes_is_one_warning(report_on):
    names = ("Elsewhere", "AfterTheLoad", "Sometimes", "InALambda")
    [finding] = report_on(*names).findings
    assert "and perhaps elsewhere" in finding.message


def test_core_library_desugaring_supplies_more(report_on):
    more = {METADATA: "coreLibraryDesugaringEnabled=true\n"}
    assert report_on("BeforeTheLoad", more=more).findings == []
    assert not report_on("AbsentClass", more=more).ok


def test_an_sdk_older_than_the_oldest_device_judges_nothing(report_on):
    report = report_on("AbsentClass", min_sdk=35)
    assert report.findings == []
    assert "API 34, is older than minSdkVersion" in report.unchecked[0]


def test_the_newest_platform_counts(report_on, tmp_path):
    table = '<api><class name="java/lang/Object"><method name="&lt;init>()V"/></class></api>'
    real = next(SDK.rglob("api-versions.xml")).read_text()
    files = {"android-9/data/api-versions.xml": table, "android-34/data/api-versions.xml": real}
    write(tmp_path / "sdk/platforms", files)
    assert report_on("Checked", sdk=tmp_path / "sdk").findings == []


@pytest.mark.parametrize(
    "text", ["", "<api><class name='a'>", "<api><class name='java/io/File'></api>"]
)
def test_a_damaged_table_is_named(report_on, tmp_path, text):
    write(tmp_path, {"sdk/platforms/android-34/data/api-versions.xml": text})
    with pytest.raises(UsageError, match="install that SDK platform again"):
        report_on("BeforeTheLoad", sdk=tmp_path / "sdk")


NODES = st.integers(0, 7)


@given(graph=st.dictionaries(NODES, st.sets(NODES, max_size=3)), goal=st.integers(1, 7))
def test_an_instruction_is_unavoidable_if_no_path_is_left_without_it(graph, goal):
    expected = {
        node
        for node in graph.keys() - {goal}
        if leads_to(graph, 0, goal) and not leads_to(graph | {node: set()}, 0, goal)
    }
    assert set(unavoidable_before(graph, goal)) == expected

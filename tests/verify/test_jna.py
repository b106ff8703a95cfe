"""JNA's ways to load and to bind. Its classes here only have the real ones' signatures."""

from functools import partial

import pytest

from tests.support.elf import defining, library
from tests.verify.compiling import compiled, jar_of
from tests.verify.test_rules import E, W, X

COUNT = "static native int count();"
API = "interface Base extends Library { int count(); } interface Api extends Base {}"
_BODIES = {
    "Registered": f'static {{ Native.register(Registered.class, "x"); }} {COUNT}',
    "ByCaller": f'static class Init {{ static {{ Native.register("x"); }} }} {COUNT}',
    "ByFileName": f'static {{ Native.register("libx.so"); }} {COUNT}',
    "ByInstance": f'static {{ Native.register(NativeLibrary.getInstance("x")); }} {COUNT}',
    "Proxy": f'{API} static Api api = Native.load("x", Api.class);',
    "OldProxy": f'{API} static Object api = Native.loadLibrary("x", Api.class);',
    "Generated": f"""{API}
        private static String name(String component) {{
          String chosen = System.getProperty("uniffi.component." + component + ".libraryOverride");
          return chosen != null ? chosen : "x";
        }}
        static <T extends Library> T open(String component, Class<T> type) {{
          return Native.load(name(component), type);
        }}
        static Api api = open("tokens", Api.class);""",
    "AnyClass": f'static void go(Class<?>[] all) {{ Native.register(all[0], "x"); }} {COUNT}',
    "Two": """
        interface First extends Library { int count(); }
        interface Second extends Library { int getpid(); }
        static <T extends Library> T open(String n, Class<T> type) { return Native.load(n, type); }
        static { open("x", First.class); open("c", Second.class); }""",
    "PerSystem": f"""{API} static Api api =
        Platform.isWindows() ? Native.load("x32", Api.class) : Native.load("x", Api.class);""",
    "Renamer": "FunctionMapper mapper = (library, method) -> null;",
    "Bystander": COUNT,
}
SOURCES = {
    f"t/{name}": f"package t; import com.sun.jna.*; class {name} {{ {body} }}"
    for name, body in _BODIES.items()
} | {
    f"com/sun/jna/{name}": f"package com.sun.jna; public {text}"
    for name, text in {
        "Platform": "class Platform { public static boolean isWindows() { return true; } }",
        "Library": "interface Library {}",
        "FunctionMapper": """interface FunctionMapper {
            String getFunctionName(NativeLibrary library, java.lang.reflect.Method method); }""",
        "NativeLibrary": """class NativeLibrary {
            public static NativeLibrary getInstance(String name) { return null; } }""",
        "Native": """class Native {
            public static <T extends Library> T load(String name, Class<T> type) { return null; }
            public static <T> T loadLibrary(String name, Class<T> type) { return null; }
            public static void register(String name) {}
            public static void register(NativeLibrary library) {}
            public static void register(Class<?> type, String name) {} }""",
    }.items()
}
WAYS = ["Registered", "ByCaller", "ByInstance", "Proxy", "OldProxy", "Generated", "Two"]


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    return partial(jar_of, compiled(tmp_path_factory.mktemp("java"), SOURCES))


@pytest.mark.parametrize("way", [*WAYS, "AnyClass", "PerSystem"])
def test_plain_functions_are_enough(check, jar, way):
    report = check({X: library(defining("count")), "classes.jar": jar(way)}, strict=True)
    assert report.findings == []
    assert report.loads[0] == "x"


@pytest.mark.parametrize("way", WAYS)
def test_an_absent_function(check, jar, way):
    [finding] = check({X: library(), "classes.jar": jar(way)}, strict=True).findings
    assert (finding.rule, finding.severity) == ("JNI-MISSING", E)
    assert "Error looking up function 'count'" in finding.message


@pytest.mark.parametrize("way", WAYS)
def test_an_absent_library(check, jar, way):
    files = {"jni/x86_64/liby.so": library(defining("count"), soname="liby.so")}
    [finding] = check(files | {"classes.jar": jar(way)}, strict=True).findings
    assert (finding.rule, finding.severity) == ("LOAD-NAME", E)


def test_a_function_may_be_in_a_needed_library_but_in_no_other(check, jar):
    dependency = library(defining("count"), soname="libdep.so")
    files = {"jni/x86_64/libdep.so": dependency, "classes.jar": jar("Registered")}
    assert check(files | {X: library(needs=(dependency,))}, strict=True).ok
    assert not check(files | {X: library()}, strict=True).ok


def test_on_android_a_files_name_gets_a_second_prefix(check, jar):
    files = {X: library(defining("count")), "classes.jar": jar("ByFileName")}
    [finding] = check(files, strict=True).findings
    assert (finding.severity, finding.symbols) == (W, ("liblibx.so.so",))


def test_jnas_own_library_must_come_from_somewhere(check, jar):
    files = {X: library(defining("count")), "classes.jar": jar("Proxy")}
    assert "libjnidispatch.so" in check(files).unchecked[0]
    [finding] = check(files, own=True).findings
    assert "JNA's AAR, not its JAR" in finding.fix
    jna = {"jni/x86_64/libjnidispatch.so": library(soname="libjnidispatch.so")}
    assert check(files, own=True, others=[jna]).findings == []


def test_a_mapper_may_rename_every_function(check, jar):
    [finding] = check({X: library(), "classes.jar": jar("Proxy", "Renamer")}, strict=True).findings
    assert finding.severity == W


def test_a_class_that_jna_does_not_register_needs_jni(check, jar):
    files = {X: library(defining("count")), "classes.jar": jar("Registered", "Bystander")}
    [finding] = check(files, strict=True).blocking
    assert finding.symbols == ("Java_t_Bystander_count",)

"""Binding `native` methods by symbol and by table, with a real JVM as the judge where it can be."""

import subprocess
from functools import partial

import pytest

from tests.support.elf import TRIPLES, defining, library
from tests.support.machine import need, write
from tests.verify.compiling import compiled, jar_of
from tests.verify.test_rules import E, W, X

SOURCES = {
    "t/Dict": """package t; class Dict {
        static { System.loadLibrary("x"); }
        static native int open(String path, long version);
        static native void close();
        static native int size();
        public static void main(String[] all) { open("", 1); close(); size(); } }""",
    "t/Sibling": "package t; class Sibling { static native void close(); native long seek(); }",
    "t/Outer": "package t; class Outer { static class Inner { native void join(Inner other); } }",
    "t/Twin": "package t; class Twin { static native void close(); }",
}
OPEN, CLOSE, SIZE = ("open", "(Ljava/lang/String;J)I"), ("close", "()V"), ("size", "()I")
# The numbers are those of GetEnv, FindClass and RegisterNatives among JNI's functions.
ON_LOAD = """
#define CALL(object, index) ((long (*)(void *, ...))(*object)[index])
int JNI_OnLoad(void ***vm) {
  void ***env;
  CALL(vm, 6)(vm, &env, 0x10006);
  long type = CALL(env, 6)(env, "%s");
  if (!type) return -1;
  return (int)CALL(env, 215)(env, type, table, sizeof table / sizeof *table) ? -1 : 0x10006;
}"""
EXPORTS = defining("Java_t_Dict_open", "Java_t_Dict_close", "Java_t_Dict_size")
KEEP = {"proguard.txt": "-keep class t.**"}


def registering(*entries, owner="t/Dict", more="", function="static int f(void) { return 0; }"):
    rows = "".join(f'{{"{name}", "{descriptor}", f}},' for name, descriptor in entries)
    table = f"static const struct {{ const char *a, *b; void *f; }} table[] = {{{rows}}};"
    return f"{function} {table} {more} {ON_LOAD % owner}"


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    return partial(jar_of, compiled(tmp_path_factory.mktemp("java"), SOURCES))


@pytest.fixture
def findings(check, jar):
    def of(data, *classes):
        return check({X: data, "classes.jar": jar("Dict", *classes)} | KEEP, strict=True).findings

    return of


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        (registering(OPEN, CLOSE, SIZE), None),
        (registering(OPEN, CLOSE, more=defining("Java_t_Dict_size")), None),
        (registering(OPEN, CLOSE), "Nothing implements a native method of t.Dict (Dict.java)"),
        (registering(OPEN, CLOSE, more='char s[] = "bad size";'), "tried Java_t_Dict_size"),
        (registering(OPEN, CLOSE, ("size", "()J")), "size()I, but the library registers size()J"),
        (registering(("open", "(Ljava/lang/String,J)I"), CLOSE, SIZE), "Java_t_Dict_open"),
        (registering(("open", "(Ljava/lang/StringJ)I"), CLOSE, SIZE), "registers open(Ljava"),
        (registering(OPEN, ("gone", "()V"), CLOSE, SIZE), "register gone()V, which t.Dict"),
        (registering(OPEN, CLOSE, SIZE, ("gone", "()V")), "register gone()V, which t.Dict"),
        (registering(OPEN, CLOSE, SIZE, owner="old/Dict"), "names the class old/Dict"),
        (registering(OPEN, CLOSE, ("sise", "()I")), "size()I, but the library registers sise()I"),
        (registering(OPEN, CLOSE, SIZE).replace("JNI_OnLoad", "JNI_Onload"), "no JNI_OnLoad"),
        (registering(("size", "()J"), more=EXPORTS), "register size()J, which t.Dict"),
        (defining("JNI_Unrelated", "Java_t_Dict_open", "Java_t_Dict_close"), "Java_t_Dict_size"),
    ],
    ids=lambda value: "" if value and "void" in value else value,
)
def test_the_gate_refuses_what_a_jvm_cannot_bind(tmp_path, jar, findings, source, problem):
    write(tmp_path, {"libx.so": library(source), "classes.jar": jar("Dict")})
    java = (need("java"), "-Xshare:auto", "-Xint", "-Djava.library.path=.", "-cp", "classes.jar")
    done = subprocess.run([*java, "t.Dict"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode == 0) is (problem is None), done.stderr

    found = findings(library(source))
    assert [finding.severity for finding in found] == ([E] if problem else [])
    assert all(problem in finding.message for finding in found)


@pytest.mark.parametrize("abi", TRIPLES)
@pytest.mark.parametrize("packing", ["none", "android", "relr"])
def test_tables_are_read_in_every_form_of_relocation(check, jar, abi, packing):
    # An exported name or function is reached through its symbol, and the others directly.
    source = registering(OPEN, CLOSE, ("size", "()J"), function="int f(void) { return 0; }")
    source = 'const char shared[] = "close";' + source.replace('"close"', "shared")
    data = library(source, f"-Wl,--pack-dyn-relocs={packing}", abi=abi)
    report = check({f"jni/{abi}/libx.so": data, "classes.jar": jar("Dict")}, 30, strict=True)
    [finding] = report.blocking
    assert "the library registers size()J" in finding.message


def test_a_class_that_is_bound_invisibly_only_warns(findings):
    [hidden] = findings(library(defining("JNI_OnLoad")))
    assert hidden.severity == W
    assert "Nothing visibly binds the native methods of t.Dict (Dict.java)" in hidden.message
    [absent] = findings(library(defining("other")))
    assert absent.severity == E
    [partly] = findings(library(defining("JNI_OnLoad", "Java_t_Dict_open")))
    assert partly.severity == E


def test_a_dependencys_on_load_excuses_nothing(check, jar):
    other = {"jni/x86_64/libdep.so": library(defining("JNI_OnLoad"), soname="libdep.so")}
    report = check({X: library(), "classes.jar": jar("Dict")}, others=[other], strict=True)
    assert [finding.rule for finding in report.blocking] == ["JNI-MISSING"]


def test_a_table_that_code_fills_in_could_not_be_checked(findings):
    more = 'void fill(const char **entry) { entry[0] = "size"; entry[1] = "()I"; }'
    [finding] = findings(library(registering(OPEN, CLOSE, more=more)))
    assert finding.severity == W
    assert "could not be checked" in finding.message


def test_names_and_descriptors_for_calls_into_java_are_no_table(findings):
    more = 'struct { const char *a, *b; void *id; } calls[] = {{"size", "()J"}, {"run", "()V"}};'
    assert findings(library(registering(OPEN, CLOSE, SIZE, more=more))) == []


def test_a_table_does_not_bind_a_class_that_the_library_never_names(findings):
    [finding] = findings(library(registering(OPEN, CLOSE, SIZE)), "Twin")
    assert finding.symbols == ("Java_t_Twin_close",)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (registering(OPEN, CLOSE, SIZE, owner="t/Dictionary"), "names the class t/Dictionary"),
        (registering(OPEN, CLOSE, SIZE, owner="t.Dict"), "names the class t.Dict"),
        (
            registering(OPEN, CLOSE, ("dump", "()V"), SIZE, more='char s[] = "debug/Inspector";'),
            "seems to register dump()V",
        ),
    ],
    ids=["neighbour", "dots", "optional class"],
)
def test_what_may_be_meant_for_another_class_only_warns(findings, source, text):
    [finding] = findings(library(source))
    assert finding.severity == W
    assert text in finding.message


@pytest.mark.parametrize(("owner", "ok"), [("t/Outer$Inner", True), ("t/Outer/Inner", False)])
def test_a_nested_class_is_named_with_a_dollar(check, jar, owner, ok):
    source = registering(("join", "(Lt/Outer$Inner;)V"), owner=owner)
    assert check({X: library(source), "classes.jar": jar("Outer")}, strict=True).ok is ok


def test_a_name_may_get_its_package_at_run_time(findings):
    more = 'char other[] = "android/view/Dict";'
    assert findings(library(registering(OPEN, CLOSE, SIZE, owner="Dict", more=more))) == []


def test_two_tables_need_two_entries_for_like_methods(findings):
    entries, more = (OPEN, CLOSE, SIZE, ("seek", "()J")), 'char name[] = "t/Sibling";'
    [finding] = findings(library(registering(*entries, more=more)), "Sibling")
    assert (finding.severity, finding.symbols) == (W, ("close()V",))
    assert findings(library(registering(*entries, CLOSE, more=more)), "Sibling") == []


def test_an_export_counts_only_in_a_library_that_is_loaded(check, jar):
    other = library(EXPORTS, soname="libdep.so")
    files = {"jni/x86_64/libdep.so": other, "classes.jar": jar("Dict")}
    [finding] = check(files | {X: library()}, strict=True).findings
    assert "in a library that the classes never load" in finding.message
    assert check(files | {X: library(needs=(other,))}, strict=True).findings == []


def test_each_abi_has_its_own_gaps(check, jar):
    most = library(defining("Java_t_Dict_open", "Java_t_Dict_close"), abi="arm64-v8a")
    files = {"jni/arm64-v8a/libx.so": most, X: library(), "classes.jar": jar("Dict")}
    assert {finding.paths: finding.symbols for finding in check(files).findings} == {
        ("jni/arm64-v8a", "jni/x86_64"): ("Java_t_Dict_size",),
        ("jni/x86_64",): ("Java_t_Dict_open", "Java_t_Dict_close"),
    }

"""What one AAR lacks of another."""

import json
from contextlib import suppress
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.cli.report import print_runs
from agent.model import Event, Removal, Run
from agent.notify.message import compose
from agent.verify.gate import require_inventory
from agent.verify.inventory import compare, differences
from agent.verify.java.classfile import ACC_SYNTHETIC, MALFORMED, ClassFile, read_class
from agent.verify.offers import api
from agent.verify.offers.rules import rules_in
from tests.support.elf import defining, library, make_aar, manifest, zipped
from tests.support.machine import agent, need, sh, write

X = "jni/x86_64/libx.so"
METADATA = "META-INF/com/android/build/gradle/aar-metadata.properties"
MARKS = {"missing": "-", "changed": "~", "added": "+"}

# The members of a public class A before and after, and what is said of that.
JAVA = [
    ("public int f(String[] s) { return 0; }", "", ["- A.f(java.lang.String[]): int"]),
    ("protected long x;", "long x;", ["- A.x: long"]),
    ("", "public A(int x) {}", ["- new A()", "+ new A(int)"]),
    ("public void f() {}", "protected void f() {}", ["- A.f(): void (no longer public)"]),
    ("protected void f() {}", "public synchronized void f() {}", []),
    ("public void f() {}", "public static void f() {}", ["- A.f(): void (now static)"]),
    ("public void f() {}", "public final void f() {}", ["- A.f(): void (now final)"]),
    ("private A() {} public void f() {}", "private A() {} public final void f() {}", []),
    ("public int x;", "public final int x = 0;", ["- A.x: int (now final)"]),
    (
        "public static final long X = 1;",
        "public static final long X = 2;",
        ["~ A.X: long (1 -> 2)"],
    ),
    (
        "public static final int X = 1;",
        'public static final int X = "".length();',
        ["- A.X: int (no longer a constant)"],
    ),
    ('public String toString() { return ""; }', "", []),
    ("private int x; class In { int y = x; } Runnable r = new Thread() {};", "", []),
    ("public static class B {}", "private static class B {}", ["- A$B"]),
    ("static class Hidden { public static class B {} }", "", []),
    ("public class B {}", "protected class B { public B() {} }", ["- A$B (no longer public)"]),
    ("public class B {}", "public abstract class B {}", ["- A$B (now abstract)"]),
    (
        "public interface B {}",
        "public static class B { B() {} }",
        ["- A$B (no longer an interface)"],
    ),
    (
        "public interface B { default void f() {} }",
        "public interface B { void f(); void g(); }",
        ["- A$B.f(): void (now abstract)", "+ A$B.g(): void (abstract)"],
    ),
    (
        "public class B implements Cloneable {}",
        "public class B {}",
        ["- A$B (no longer a subtype of java.lang.Cloneable)"],
    ),
    (
        "public class B implements Cloneable { public void f() {} }",
        "class Up implements Cloneable { public void f() {} } public class B extends Up {}",
        [],
    ),
    (
        "class Up { public int x; } public class B extends Up {}",
        "class Up {} public class B extends Up {}",
        ["- A$B.x: int"],
    ),
    (
        "public class Up { public int x; } public class B extends Up {}",
        "public class Up {} public class B extends Up {}",
        ["- A$Up.x: int"],
    ),
]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """For old and new, each case's classes. A case has a package of its own."""
    sides = []
    for side in (0, 1):
        texts = (f"package p{n}; public class A {{ {case[side]} }}" for n, case in enumerate(JAVA))
        sources = {f"p{n}/A.java": text for n, text in enumerate(texts)}
        top = write(tmp_path_factory.mktemp("api"), sources)
        sh(need("javac"), "-J-XX:TieredStopAtLevel=1", "--release", "8", *sources, cwd=top)
        folders = (sorted(top.glob(f"p{n}/*.class")) for n in range(len(JAVA)))
        sides.append([{str(p.relative_to(top)): p.read_bytes() for p in f} for f in folders])
    return sides


@pytest.fixture
def inventories(tmp_path):
    def take(old, new):
        aars = (make_aar(tmp_path / "x.aar", files) for files in (old, new))
        return [json.loads(json.dumps(require_inventory(aar))) for aar in aars]

    return take


@pytest.fixture
def said(inventories):
    def say(old, new):
        found = sorted(differences(*inventories(old, new)), key=lambda d: [*MARKS].index(d.verdict))
        return [f"{MARKS[each.verdict]} {each}" for each in found]

    return say


@pytest.mark.parametrize("case", range(len(JAVA)), ids=[case[0] for case in JAVA])
def test_classes(compiled, said, case):
    old, new = ({"classes.jar": zipped(side[case])} for side in compiled)
    assert [line.replace(f"p{case}.", "") for line in said(old, new)] == JAVA[case][2]


def test_a_class_may_move_to_another_jar(compiled, said):
    jar = zipped(compiled[0][0])
    assert said({"classes.jar": jar}, {"libs/other.jar": jar}) == []


def test_of_synthetic_members_those_for_kotlins_default_arguments_count(tmp_path):
    marker = "kotlin.jvm.internal.DefaultConstructorMarker"
    sources = {
        "DefaultConstructorMarker.java": "package kotlin.jvm.internal;"
        "public class DefaultConstructorMarker {}",
        "A.java": f"""public class A {{
            public A(long x) {{}} public A(long x, int mask, {marker} m) {{}}
            private A(byte x) {{}} public A(byte x, int mask, {marker} m) {{}}
            public static void f$default() {{}} public static void access$f() {{}} }}""",
    }
    sh(need("javac"), "-J-XX:TieredStopAtLevel=1", *sources, cwd=write(tmp_path, sources))
    parsed = ClassFile((tmp_path / "A.class").read_bytes())
    for ref, method in parsed.methods.items():  # as kotlinc marks them, and javac cannot
        if "$" in ref.name or "Marker" in ref.descriptor:
            parsed.methods[ref] = method._replace(flags=method.flags | ACC_SYNTHETIC)
    assert [*parsed.outline().members] == [
        "<init>:(J)V",
        f"<init>:(JIL{marker.replace('.', '/')};)V",
        "f$default:()V",
    ]


def values(text):
    return f"<resources>{text}</resources>"


def application(text):
    return {"AndroidManifest.xml": manifest(extra=f"<application>{text}</application>")}


A, B = '<string name="a">One</string>', '<item type="string" name="b.c">Two</item>'
ROW = {"res/layout/l.xml": '<View id="@+id/row"/>'}
DIAL = {
    "res/values/a.xml": values(
        '<declare-styleable name="Dial"><attr name="tint" format="color"/></declare-styleable>'
    )
}
OF_DEPENDENCIES = "int id home 0x0\nint attr title 0x0\nint styleable Bar_title 0\nint dimen d 0x0"
FILTER = '<intent-filter><action android:name="go"/></intent-filter>'


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            {"res/values/a.xml": values(A), "res/values/b.xml": values(B)},
            {"res/values/values.xml": values(f"\n  {B}<!-- merged -->\n  {A}\n")},
            [],
        ),
        (
            {"res/values/a.xml": values(A + B), "R.txt": "int string a 0x1\nint string b_c 0x2"},
            {"res/values/a.xml": values(A.replace("One", "1")), "R.txt": "int string a 0x0"},
            ["- string/b.c", "~ string/a"],
        ),
        ({"res/values-de/a.xml": values(A)}, {}, ["- string/a [de]"]),
        (ROW | {"R.txt": "int id row 0x1"}, ROW | {"R.txt": ""}, ["- R.id.row"]),
        (ROW, {"res/layout/l.xml": "<View/>"}, ["- id/row", "~ layout/l"]),
        (
            DIAL | {"R.txt": "int attr tint 0x0\nint styleable Dial_tint 0\n" + OF_DEPENDENCIES},
            DIAL | {"R.txt": ""},
            ["- R.attr.tint", "- R.styleable.Dial_tint"],
        ),
        ({"res/drawable-hdpi/i.png": "x"}, {"res/drawable-hdpi-v4/i.png": "x"}, []),
        ({"res/raw-v21/i.bin": "x"}, {"res/raw/i.bin": "x"}, ["- raw/i [v21]", "+ raw/i"]),
        ({"assets/a": "", "assets/b": "1"}, {"assets/b": "2"}, ["- a", "~ b"]),
        ({"aidl/t/P.aidl": "x", "headers/x.h": "x"}, {}, ["- t/P.aidl", "- x.h"]),
        (
            {"prefab/prefab.json": '{"name": "a"}'},
            {"prefab/prefab.json": '{"name": "b"}'},
            ["- package a", "~ prefab.json", "+ package b"],
        ),
        ({"lint.jar": "x", "public.txt": "", METADATA: "minCompileSdk=1"}, {}, ["- lint.jar"]),
        (
            {"classes.jar": zipped({"t/a.txt": "", "META-INF/a_release.kotlin_module": ""})},
            {"classes.jar": zipped({"META-INF/a.kotlin_module": "", "META-INF/MANIFEST.MF": ""})},
            ["- t/a.txt"],
        ),
        ({}, {"AndroidManifest.xml": manifest(26)}, ["- minSdkVersion (24 -> 26)"]),
        ({}, {"AndroidManifest.xml": manifest(21)}, ["~ minSdkVersion (24 -> 21)"]),
        ({}, {METADATA: "minCompileSdk=35"}, ["- minCompileSdk (1 -> 35)"]),
        (
            {"AndroidManifest.xml": manifest(extra='<uses-sdk android:targetSdkVersion="34"/>')},
            application(""),
            ["~ targetSdkVersion (34 -> none)"],
        ),
        (
            application('<service android:name=".S" android:exported="true"/>'),
            application('<!-- x --><service android:exported="true"\n android:name="t.S"/>'),
            [],
        ),
        (
            application(f'<service android:name="S" android:exported="true">{FILTER}</service>'),
            application('<service android:name="S" android:exported="false"/>'),
            [
                "- application > service t.S > intent-filter > action go",
                "- application > service t.S: exported (true -> false)",
            ],
        ),
        (
            {"proguard.txt": "-keep class A {\n int x; # why\n void f(int, int);\n}\n-dontwarn B"},
            {"proguard.txt": "\ufeff-keep  class A{void f( int,int );int x;}\r\n"},
            ["- -dontwarn B"],
        ),
    ],
)
def test_files(said, old, new, expected):
    assert said(old, new) == expected


def test_a_dropped_abi_is_its_libraries_and_not_its_exports(said):
    old = {X: library(defining("a", "b")), "jni/x86/libx.so": library(defining("c"), abi="x86")}
    assert said(old, {X: library(defining("a"))}) == ["- x86/libx.so", "- b", "~ x86_64/libx.so"]


def test_a_runs_change_counts_all_and_names_some(inventories):
    change = compare(*inventories({f"assets/{n:02}": "" for n in range(12)}, {}))
    assert change.removed == (Removal("assets", 12, tuple(f"{n:02}" for n in range(10))),)


def test_notifications_and_the_terminal_tell_what_was_removed(inventories, capsys):
    change = compare(*inventories({"assets/a": "", "headers/b": ""}, {}))
    run = Run(1, "p", "default", "refs/heads/main", "0" * 40, "Subject", change=change)
    facts = compose(Mock(event=Event("run.succeeded", "p", run))).facts
    assert facts["Removed"] == "assets 1, headers 1: a; b"
    print_runs([run])
    assert "missing headers since the last publication: b\n" in capsys.readouterr().out


def test_an_inventory_of_an_earlier_release_tells_only_of_exports(inventories):
    old, new = inventories({X: library(defining("a")), "assets/a": ""}, {X: library("")})
    change = compare({key: old[key] for key in ("size", "abi_sizes", "exports")}, new)
    assert change.removed_symbols == ("a",)
    assert change.removed == ()


def test_the_command_fails_only_for_what_is_missing(tmp_path):
    make_aar(tmp_path / "more.aar", {"assets/\x1b[2J": ""})
    make_aar(tmp_path / "less.aar", {})
    lost = agent("diff", "more.aar", "less.aar", cwd=tmp_path)
    assert lost.returncode == 1
    assert lost.stdout.startswith("assets\n  - \\x1b[2J\n")
    gained = agent("diff", "less.aar", "more.aar", "--json", cwd=tmp_path)
    assert gained.returncode == 0
    assert json.loads(gained.stdout)["added"] == [
        {"kind": "assets", "name": "\x1b[2J", "detail": ""}
    ]


@pytest.mark.parametrize(
    ("content", "text"),
    [(b"<html>", "not a zip file"), (zipped({"A.class": ""}), "no AndroidManifest.xml")],
    ids=["page", "jar"],
)
def test_what_is_no_aar_is_bad_input(tmp_path, content, text):
    write(tmp_path, {"bad.aar": content})
    done = agent("diff", make_aar(tmp_path / "x.aar", {}), tmp_path / "bad.aar")
    assert done.returncode == 2
    assert text in done.stderr


@given(st.lists(st.sampled_from(["-keep", "-if", "class", "a.*", *"{}(),;"])), st.randoms())
def test_the_layout_of_rules_never_counts(tokens, random):
    gaps = [" ", "\t", "\r\n", " # -keep { \n"]
    laid_out = "".join(token + random.choice(gaps) for token in tokens)
    assert rules_in(laid_out) == rules_in(" ".join(tokens))


@given(st.data())
def test_a_damaged_class_is_unreadable_or_equal_to_itself(compiled, data):
    damaged = bytearray(data.draw(st.sampled_from([*compiled[0][-1].values()])))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    classes = {}
    with suppress(*MALFORMED):
        java_class = read_class(bytes(damaged), "classes.jar")
        classes[java_class.name] = java_class.outline
    offered = api.api_of(classes)
    assert list(api.compare(offered, json.loads(json.dumps(offered)))) == []

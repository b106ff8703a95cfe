"""Each script works out the namespace `a.b`, or cannot be sure of it."""

import random
import re

import pytest

from agent.gradle.files import properties
from agent.gradle.parser import parse
from tests.gradle.builds import groovy, kotlin
from tests.setup.trees import FULL

TREE = {
    "gradle.properties": "FIRST=a\n# NAME=wrong\nNAME : a.\\\n   b\nON=true\nOWN=wrong",
    "lib/gradle.properties": "OWN=a.b",
    "build.gradle": "buildscript { ext.early = 'a.b' }\next { names = [lib: [main: 'a.b']] }",
    "name.txt": "a.b\n",
    "own.properties": "name=a.b",
    "gradle/names.gradle": "ext.applied = 'a.b'\next.make = { x -> \"a.$x\" }",
    "gradle/libs.versions.toml": '[versions]\nthe-name = "a.b"\nthe-name-too = "x"',
    "buildSrc/src/main/kotlin/A.kt": 'object Names { const val lib = "${Parts.a}.b" }',
    "buildSrc/src/main/java/Parts.java": 'public class Parts { static final String a = "a"; }',
}
GROOVY = [
    "android { namespace 'a.b' }",
    "android.namespace = 'a.b' // namespace 'x.y'",
    "android { namespace('a.b') /* namespace 'x.y' */ }\n/*\nandroid.namespace 'x.y'\n*/",
    "def url = 'http://x/*'; android\n{\n defaultConfig { setNamespace 'a.b' } }",
    "android.namespace NAME",
    "android.namespace 'a'; android.namespace += '.b'",
    "version = 'a'; version += '.b'; android.namespace version",
    "if (android.hasProperty('namespace') && !findProject(':absent')) android.namespace 'a.b'",
    "android.namespace OWN",
    "android.namespace rootProject.ext.early",
    'android.namespace "$names.lib.main"',
    "android.namespace rootProject.names['lib'].get('main')",
    'String last = "b"\nandroid.namespace "${FIRST}." + last',
    "android.namespace rootProject.file('name.txt').text.trim()",
    'android.namespace new File("$rootDir/name.txt").readLines()[0]',
    "def p = new Properties()\nfile('../own.properties').withInputStream { p.load(it) }\n"
    "android.namespace p.getProperty('name')",
    'apply from: "$rootDir/gradle/names.gradle"\nandroid.namespace applied',
    "apply from: '../gradle/names.gradle'\nandroid { namespace make('b') }",
    "android.namespace findProperty('absent') ?: 'a.b'",
    "android.namespace project.hasProperty('ON')\n ? 'a.b'\n : 'x.y'",
    "if (!ON.toBoolean()) android.namespace 'x.y'\nelse { android.namespace 'a.b' }",
    "android { namespace pick(2) }\nstatic String pick(int n) { if (n > 1) return 'a.b'; 'x.y' }",
    "switch (FIRST) { case 'z': android.namespace 'x.y'; break\ndefault: android.namespace 'a.b' }",
    "android.namespace(['A', 'B'].collect { it.toLowerCase() }.join('.'))",
    "android.namespace libs.versions.the.name.get()",
    "android.namespace Names.lib",
    "android.namespace 'x.y'\nafterEvaluate { android.namespace 'a.b' }\nandroid.namespace 'x.z'",
    "def n = 'a.b'\ntask later { doLast { n = 'x.y' } }\nandroid.namespace n",
    "def pattern = ~/it's {/\nandroid.namespace 'a.b'",
    "if (file('local.properties').exists()) { FIRST = 'x' }\nandroid.namespace FIRST + '.b'",
    "tasks.register('x') { ) ( }\nandroid.namespace 'a.b'",
]
KOTLIN = [
    'android { namespace = "a.b" } /* /* nested */ android { namespace = "x.y" } */',
    "val NAME: String by project\nandroid { namespace = NAME }",
    "val early: String by rootProject.extra\nandroid.namespace = early",
    'val own by extra("a.b")\nandroid.namespace = extra["own"] as String',
    'android { namespace = "$FIRST.b" }',
    'android.namespace = providers.gradleProperty("absent").orElse("a.b").get()',
    'android.namespace = findProperty("absent")?.toString()\n    ?: "a.b"',
    'android.namespace = if (property("ON") == "true") "a.b" else "x.y"',
    'android.namespace = when (FIRST) {\n "x", "y" -> "x.y"\n else -> "a.b"\n}',
    'android.namespace = named(last = "b")\nfun named(first: String = "a", last: String) = '
    '"$first.$last"',
    "val String.value: String?\n get() = findProperty(this) as String?\n"
    'android.namespace = "NAME".value!!',
    'val p = Properties().apply { load(rootProject.file("own.properties").inputStream()) }\n'
    'android.namespace = p["name"].toString()',
    "extensions.configure<com.android.build.gradle.LibraryExtension> { namespace = Names.lib }",
    'android.namespace = mapOf("k" to "a.b")["k"]',
    'group = "a.b"\nandroid { namespace = group.toString() }',
]
UNDECIDED = [
    "android.namespace System.getenv('NAME') ?: 'a.b'",
    "android.namespace 'a.b'\nif (System.env.CI) { android.namespace 'x.y' }",
    "def n = 'a.b'\nif (System.getenv('CI') != null) n = 'x.y'\nandroid.namespace n",
    "def pick() { if (System.getenv('CI')) { return 'x.y' }\n 'a.b' }\nandroid.namespace pick()",
    "android.namespace 'a.b'\napply from: 'https://example.org/common.gradle'",
    "apply from: 'https://example.org/common.gradle'\n"
    "android.namespace findProperty('absent') ?: 'a.b'",
    "android.namespace 'a.b'\napply plugin: 'com.example.conventions'",
    "android.namespace 'a.b'\nandroid { namespace 'x.y' ",
    "android.namespace 'a.b'\ndef again() { again() }\nagain()",
]


@pytest.mark.parametrize(
    ("read", "script"), [*((groovy, s) for s in GROOVY), *((kotlin, s) for s in KOTLIN)]
)
def test_a_value_is_worked_out(read, script):
    module = read(script, TREE)
    assert module.unsure.get("namespace") is None
    assert module.namespace == "a.b"


@pytest.mark.parametrize("script", UNDECIDED)
def test_what_depends_on_the_unknown_is_unsure_and_gets_its_likeliest_value(script):
    module = groovy(script, TREE)
    assert "namespace" in module.unsure
    assert module.namespace == "a.b"


def test_a_value_that_only_a_command_gives_is_unsure_and_has_no_guess():
    module = groovy("android.namespace 'a.' + 'git describe'.execute().text.trim()")
    assert "execute" in module.unsure["namespace"]
    assert module.namespace is None


def test_a_script_cannot_read_outside_the_source():
    module = groovy("android.namespace file('../../name.txt').text", {"name.txt": "a.b"})
    assert "the source does not have" in module.unsure["namespace"]


def test_a_script_that_doubles_a_string_without_end_is_cut_short():
    script = "def s = 'ab'\n" + "s = s + s\n" * 60 + "android.namespace s"
    assert groovy(script).unsure["namespace"] == "a value is too long"


def test_properties_are_read_as_java_reads_them():
    text = "a=1\n ! b=2 \\\nc\\ d : x\\u00e9\\:\ne\nf  two words \ng=back\\\\\nh=3"
    expected = {"a": "1", "c d": "xé:", "e": "", "f": "two words", "g": "back\\", "h": "3"}
    assert properties(text) == expected


SCRIPTS = {"groovy": FULL["build.gradle"], "kotlin": FULL["lib/build.gradle.kts"]}
PIECES = re.compile(r"\"[^\"\n]*\"|'[^'\n]*'|\w+|\s+|.")


@pytest.mark.parametrize("language", SCRIPTS)
def test_comments_anywhere_leave_the_tree_as_it_is(language):
    chance, text = random.Random(1), SCRIPTS[language]
    expected = parse(text, kotlin=language == "kotlin")
    for _ in range(10):
        pieces = PIECES.findall(text)
        for at in (at for at, piece in enumerate(pieces) if piece.isspace()):
            comments = ["", " /* minSdk 9 } ' */ ", ' // api "a:b:1" {' * (pieces[at][0] == "\n")]
            pieces[at] = chance.choice(comments) + pieces[at]
        assert parse("".join(pieces), kotlin=language == "kotlin") == expected


@pytest.mark.parametrize("read", [groovy, kotlin])
@pytest.mark.parametrize("language", SCRIPTS)
def test_a_mangled_script_gives_a_module_whose_gaps_are_all_marked(read, language):
    chance = random.Random(2)
    for _ in range(20):
        pieces = PIECES.findall(SCRIPTS[language])
        for _ in range(chance.randint(1, 12)):
            odd = ["null", "[]", "[a: 1]", "{", "}", '"', "'''", "${", "/*", "x()", "project", ""]
            pieces[chance.randrange(len(pieces))] = chance.choice([chance.choice(pieces), *odd])
        module = read("".join(pieces))
        absent = {key for key in ("group", "artifact", "version") if not getattr(module, key)}
        assert absent <= module.unsure.keys()

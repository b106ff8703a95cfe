"""Nothing under a Java root is left out in silence."""

import pytest

from agent.errors import PackageError
from agent.package.export import Export
from agent.package.omissions import check_roots, prebuilt_kotlin
from agent.package.parts.base import Contents
from agent.package.parts.java import Java
from agent.recipes.onnxruntime.gradle import JniHeaders
from agent.recipes.onnxruntime.packaging import JavaBesideGradle
from tests.package.samples import compile_java, jar, sample
from tests.support.machine import write
from tests.support.project import Project

KOTLIN = '''/* class InComment /* nested */ class StillInComment */
package a.`b`
import c.D
@Marked(D::class) data class Api(val text: String = "class InText { ${f("}")}") {
class Nested { fun method() = '{' }
    companion object Factory
}
enum class Colour { RED }
fun interface Callback { fun call() = """ } object InRawText """ }
'''
SOURCES = {
    "elsewhere/Api.kt": (KOTLIN, ["a/b/Api", "a/b/Colour", "a/b/Callback"]),
    "my-tools.android.kt": ("package a\nval x = object : D {}", ["a/My_tools_androidKt"]),
    "Both.kt": ("object Both\nfun f() = D::class.java", ["Both", "BothKt"]),
    "Named.kt": ('@file:JvmName("Tools")\npackage a\nfun f() {}', ["a/Tools"]),
    "Api.scala": ("package a\npackage b\nobject Api:\n  class In\ntrait T", ["a/b/Api$", "a/b/T"]),
    "package.scala": ("package a\npackage object b { class In }", ["a/b/package"]),
    "Api.groovy": ("package a\nclass Api { }", ["a/Api"]),
    "script.groovy": ("println 'class X'", ["script"]),
    "IApi.aidl": ("package a;\ninterface IApi { void f(); }", ["a/IApi"]),
    "blur.rs": ("#pragma rs java_package_name(a.b)", ["a/b/ScriptC_blur"]),
    "my_api.clj": ("(ns a.my-api)", ["a/my_api__init"]),
}


def check(tree, entries=None, written=()):
    jars = [] if entries is None else [jar(tree / "prebuilt.jar", dict.fromkeys(entries, b""))]
    return check_roots(Export(tree), ["java"], written, jars)


@pytest.mark.parametrize("name", [name for name in SOURCES if not name.endswith(".kt")])
def test_a_source_is_refused_unless_a_jar_has_each_of_its_classes(tmp_path, name):
    text, classes = SOURCES[name]
    entries = {f"{each}.class" for each in classes}
    write(tmp_path, {f"java/{name}": text})
    assert check(tmp_path, entries) == []
    with pytest.raises(PackageError, match=f"classes of java/{name} would be missing"):
        check(tmp_path)
    for entry in entries:
        with pytest.raises(PackageError, match="would be missing"):
            check(tmp_path, entries - {entry} | {f"other/{entry}"})


def prebuilt(tree, files, classes):
    held = jar(tree / "prebuilt.jar", {f"{each}.class": b"" for each in classes})
    return list(prebuilt_kotlin({name: write(tree, files) / name for name in files}, [held]))


@pytest.mark.parametrize("name", [name for name in SOURCES if name.endswith(".kt")])
def test_kotlin_whose_classes_a_jar_holds_is_not_compiled_again(tmp_path, name):
    text, classes = SOURCES[name]
    assert prebuilt(tmp_path, {name: text}, classes) == [name]
    assert prebuilt(tmp_path, {name: text}, [f"other/{each}" for each in classes]) == []


def test_a_jar_with_half_of_a_kotlin_files_classes_is_refused(tmp_path):
    with pytest.raises(PackageError, match=r"some classes of Both.kt, but not BothKt. Renew"):
        prebuilt(tmp_path, {"Both.kt": SOURCES["Both.kt"][0]}, ["Both"])


def test_kotlin_that_declares_no_class_goes_with_the_other_kotlin(tmp_path):
    files = {"A.kt": "class A", "Aliases.kt": "typealias Name = String"}
    assert prebuilt(tmp_path, files, ["A"]) == list(files)
    assert prebuilt(tmp_path, files, ["B"]) == []


def test_what_is_neither_source_nor_resource_passes_without_a_word(tmp_path):
    names = ["build.gradle.kts", "a/package.html", "a/doc-files/x.png", "a/jni.c", "notes.txt"]
    files = dict.fromkeys(names, "class X") | {
        "lib.rs": "fn main() {}",
        "a/Api.aidl": "package a; parcelable Api;",
        "a/IApi.aidl": "package a; interface IApi {}",
    }
    write(tmp_path / "java", files)
    (tmp_path / "java/dangling").symlink_to("nowhere")
    assert check(tmp_path, written=["a/Api.java", "a/IApi.java"]) == []


def test_resources_are_named_unless_a_jar_ships_them(tmp_path):
    names = ["META-INF/services/a.Api", "a/model.bin", "text.properties"]
    write(tmp_path / "java", dict.fromkeys(names, ""))
    (warning,) = check(tmp_path, written=["a/Api.java"])
    assert ", ".join(f"java/{name}" for name in names) in warning
    assert check(tmp_path, names, written=["a/Api.java"]) == []


async def test_the_desktop_jar_is_held_to_the_same(tmp_path, cache):
    plan = sample(tmp_path / "src", {"java/Api.scala": "class Api"}, java=("java",))
    with pytest.raises(PackageError, match="does not compile Scala"):
        await compile_java(plan, cache, desktop=True)


@pytest.mark.parametrize("part", [JniHeaders, JavaBesideGradle])
def test_what_gradle_packages_may_be_in_any_language(tmp_path, cache, part):
    assembly = sample(tmp_path / "src", {"java/Api.kt": "class Api"}).draft(cache).assembly
    assert part.of(Java(java=("java",))).gather(assembly, Contents())[0].written == {}


async def test_a_run_with_kotlin_and_no_compiler_fails_and_publishes_nothing(tmp_path):
    project = Project(tmp_path)
    project.commit({"java/a/Api.kt": "package a\nclass Api"})
    project.configure('java = ["java"]\nkotlinc = "nowhere"')
    run = await project.run()
    assert run.state == "failed"
    assert run.error.startswith(f"{tmp_path}/nowhere is no Kotlin compiler")
    assert not list(project.state.rglob("*.aar"))

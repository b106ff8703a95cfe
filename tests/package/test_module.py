"""A Gradle module's folders and generated classes, through whole runs."""

import io
import json
import os
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from agent.errors import ConfigError
from agent.plan.configuration import load_config
from tests.package.samples import compile_java, entries, library, sample
from tests.support.machine import TOOLS, android_sdk, need, sh, write
from tests.support.maven import MavenFolder, needs
from tests.support.project import Project

MAIN = "lib/src/main"
GENERATE = """#!/bin/sh
echo "package a; public class Made { public static final String V = \\"$AAR_VERSION\\"; }" \\
  > "$AAR_OUT/Made.java"
"""
EVERYTHING = {
    f"{MAIN}/AndroidManifest.xml": '<manifest package="a"><application/></manifest>',
    f"{MAIN}/java/a/Api.java": """package a;
        public class Api {
            @javax.annotation.Nullable static String name() { return new Greeter().greet(); }
            int[] ids = {R.string.hello, R.attr.tint, base.R.attr.shade};
            public static void main(String[] words) {
                System.out.println(name() + " " + BuildConfig.SERVER + " " + Made.V);
            }
        }""",
    f"{MAIN}/kotlin/Greeter.kt": """package a
        class Greeter : base.Base() {
            fun greet() = listOf("hello", BuildConfig.BUILD_TYPE).joinToString(" ")
            internal fun title(context: android.content.Context) = context.getString(R.string.hello)
            fun call(api: Api, store: IStore) = store.put(Item())
        }""",
    f"{MAIN}/java/a/Item.java": """package a;
        public class Item implements android.os.Parcelable {
            public static final Creator<Item> CREATOR = null;
            public int describeContents() { return 0; }
            public void writeToParcel(android.os.Parcel parcel, int flags) {}
        }""",
    f"{MAIN}/aidl/a/Item.aidl": "package a; parcelable Item;",
    f"{MAIN}/aidl/a/IStore.aidl": """package a; import a.Item; import android.os.Bundle;
        interface IStore { void put(in Item item); Bundle all(); }""",
    f"{MAIN}/res/values/strings.xml": '<resources><string name="hello">Hi</string></resources>',
    f"{MAIN}/resources/a/words.txt": "words",
    f"{MAIN}/assets/model.bin": "main",
    "lib/src/release/assets/model.bin": "release",
    "lib/src/debug/java/a/Broken.java": "not Java",
    "generate.sh": GENERATE,
}


def attached(run, ending):
    return Path(run.artifact.path.removesuffix(".aar") + ending)


@pytest.mark.heavy
async def test_a_module_with_every_part(tmp_path, cache):
    kotlinc, maven = need(str(TOOLS / "kotlin/bin/kotlinc")), MavenFolder(tmp_path / "maven")
    base = {"Base.java": "package base; public class Base {}"}
    classes = (await compile_java(sample(tmp_path / "base", base, java=(".",)), cache)).jar
    inner = {
        "classes.jar": classes.read_bytes(),
        "AndroidManifest.xml": '<manifest package="base"/>',
        "R.txt": "int attr tint 0x0\nint attr shade 0x0\nint attr unused 0x0\n",
    }
    maven.add("g:base:1", packaging="aar", entries=inner)
    maven.add("g:facade:1", needs("g:base:1", type="aar"), packaging="pom")
    prebuilt = library(tmp_path / "libextra.so", "int extra;", abi="x86_64").read_bytes()
    libraries = {f"{MAIN}/jniLibs/{abi}/libextra.so": prebuilt for abi in ("x86_64", "mips")}
    project = Project(tmp_path, files=EVERYTHING | libraries)
    project.configure(f"""
        module = "lib"
        sdk = "{android_sdk()}"
        kotlinc = "{kotlinc}"
        repositories = ["maven", "/usr/share/maven-repo"]
        dependencies = ["g:facade:1", {{ group = "com.google.code.findbugs", artifact = "jsr305", version = "0.x", scope = "provided" }}]
        build_config = {{ SERVER = "example.org/{{version}}" }}
        generate = ["./generate.sh"]
    """)  # noqa: E501
    run = await project.run()
    assert run.state == "succeeded", run.error
    assert run.warnings == [
        "`jni_libs` has mips, which is left out, since `build_abis` has no such ABI."
    ]

    made = entries(run.artifact.path)
    assert sorted(name for name in made if not name.startswith("META-INF")) == [
        *("AndroidManifest.xml", "R.txt", "aidl/a/Item.aidl", "assets/model.bin", "classes.jar"),
        *("jni/x86_64/libextra.so", "jni/x86_64/libtiny.so", "proguard.txt"),
        "res/values/values.xml",
    ]
    assert made["assets/model.bin"] == b"release"
    assert made["R.txt"] == b"int attr shade 0x0\nint attr tint 0x0\nint string hello 0x0\n"
    shipped = entries(io.BytesIO(made["classes.jar"]))
    assert sorted(name for name in shipped if "$" not in name) == [
        "META-INF/lib_release.kotlin_module",
        *(
            f"a/{name}.class"
            for name in ("Api", "BuildConfig", "Greeter", "IStore", "Item", "Made")
        ),
        "a/words.txt",
    ]
    assert b"title$lib_release" in shipped["a/Greeter.class"]
    assert "Greeter.kt" in entries(attached(run, "-sources.jar"))
    pom = ElementTree.parse(attached(run, ".pom"))
    named = [each.text for each in pom.iterfind(".//{*}dependency/{*}artifactId")]
    assert named == ["facade", "jsr305", "kotlin-stdlib"]
    assert "SNAPSHOT" not in pom.findall(".//{*}dependency/{*}version")[-1].text

    stdlib = TOOLS / "kotlin/libexec/kotlin/lib/kotlin-stdlib.jar"
    jars = (write(tmp_path, {"classes.jar": made["classes.jar"]}) / "classes.jar", classes, stdlib)
    printed = sh(need("java"), "-cp", os.pathsep.join(map(str, jars)), "a.Api")
    assert printed == "hello release example.org/1.0.0-SNAPSHOT 1.0.0-SNAPSHOT"

    project.commit({f"{MAIN}/kotlin/Greeter.kt": "package a\nimport androidx.core.Gone"})
    failed = await project.run()
    assert f"kotlinc failed: {MAIN}/kotlin/Greeter.kt:2:8: error: unresolved" in failed.error
    assert failed.error.endswith("with the `repositories` that have it.")
    assert project.builds == ["x86_64"]


async def test_a_module_supplies_what_each_commit_has_and_what_is_not_set(tmp_path):
    project = Project(tmp_path, files={f"{MAIN}/assets/a": "", "own/b": ""})
    project.configure('module = "lib"\nassets = "own"')
    project.commit({f"{MAIN}/res/raw/late.txt": ""})
    made = entries((await project.run()).artifact.path)
    assert [name for name in made if name.startswith(("assets", "res"))] == [
        *("assets/b", "res/raw/late.txt"),
    ]
    manifests = (f"lib/src/{name}/AndroidManifest.xml" for name in ("main", "release"))
    project.commit(dict.fromkeys(manifests, "<manifest/>"))
    assert (await project.run()).error.startswith("Only Gradle merges lib/src/main/AndroidManifest")


async def test_generate_can_wait_for_the_libraries_and_their_symbols(tmp_path):
    script = """#!/bin/sh
    name=$(llvm-nm "$AAR_LIBRARIES/x86_64/libtiny.so" | grep -o answer)
    echo "class Binding { int $name; }" > "$AAR_OUT/Binding.java"
    """
    project = Project(tmp_path, files={"generate.sh": script})
    project.configure('generate = ["./generate.sh"]\ngenerate_after_build = true')
    run = await project.run()
    assert run.state == "succeeded", run.error
    assert entries(attached(run, "-sources.jar")) == {
        "Binding.java": b"class Binding { int answer; }\n"
    }
    project.commit({"generate.sh": "#!/bin/sh"})
    assert (await project.run()).error.startswith("`generate` succeeded but left no Java or Kotlin")


async def test_a_library_can_be_a_prefab_module_and_not_be_shipped(tmp_path):
    prebuilt = library(tmp_path / "libextra.so", "int extra;", abi="x86_64").read_bytes()
    project = Project(tmp_path, files={"api/tiny.h": "", "libs/x86_64/libextra.so": prebuilt})
    project.configure(
        'jni_libs = "libs"\nexclude_libraries = "libtin*"\n'
        'prefab = true\nprefab_name = "small"\nprefab_modules = { tiny = "api" }'
    )
    made = entries((await project.run()).artifact.path)
    assert json.loads(made["prefab/prefab.json"])["name"] == "small"
    assert [name for name in made if name.endswith((".so", ".h"))] == [
        "jni/x86_64/libextra.so",
        "prefab/modules/tiny/include/tiny.h",
        "prefab/modules/tiny/libs/android.x86_64/libtiny.so",
    ]


async def test_build_config_has_each_kind_of_field(tmp_path):
    project = Project(tmp_path)
    project.settings(config="Debug")
    project.configure(r"""namespace = "a.b"
        [project.build_config]
        TEXT = "\"é\\u0022\n*/"
        SMALL = 1
        LARGE = 5_000_000_000
        HALF = 0.5
        ON = true
        LIST = { type = "int[]", value = "{1, 2}" }
    """)
    with zipfile.ZipFile((await project.run()).artifact.path) as archive:
        classes = archive.extract("classes.jar", tmp_path)
    listing = sh(need("javap"), "-constants", "-cp", classes, "a.b.BuildConfig")
    assert [line.removeprefix("  public static final ") for line in listing.splitlines()[2:11]] == [
        "boolean DEBUG;",
        'java.lang.String LIBRARY_PACKAGE_NAME = "a.b";',
        'java.lang.String BUILD_TYPE = "debug";',
        r'java.lang.String TEXT = "\"\u00e9\\u0022\n*/";',
        *("int SMALL = 1;", "long LARGE = 5000000000l;", "double HALF = 0.5d;"),
        *("boolean ON = true;", "int[] LIST;"),
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('build_config = "yes"', "build_config: write true, or a table of fields"),
        ("build_config = { 'a b' = 1 }", "'a b' is no Java name"),
        ("build_config = { A = [1] }", "A must be text, a number, true, false, or like"),
        ("generate_after_build = true", "needs a command in `generate`"),
        ('generate = ["x"]\ngenerate_after_build = true\njni_headers = true', "remove one"),
        ('prefab_name = "x"', "add prefab = true"),
        ('repositories = "ftp://example.org/m"', 'write "google", "central", a folder or'),
        ('repositories = [{ url = "central", username = "a" }]', "`username` needs `password`"),
        ('dependencies = [{ group = "g", artifact = "a" }]', "g:a has no version; add one"),
    ],
)
def test_mistakes_in_the_keys_are_explained(tmp_path, keys, message):
    project = Project(tmp_path, project=keys)
    with pytest.raises(ConfigError, match=message):
        load_config(project.config)


async def test_a_release_that_depends_on_a_snapshot_warns(tmp_path):
    project = Project(tmp_path, project='dependencies = "g:a:1-SNAPSHOT"')
    project.git("tag", "v1.0")
    run = await project.run(ref="v1.0")
    assert run.warnings == ["This release depends on g:a:1-SNAPSHOT, which may change or go away."]

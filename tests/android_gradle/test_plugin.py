"""Debian's real Android Gradle plugin: as the recipe's builder, as the measure, as a consumer."""

import json
import os
import zipfile

import pytest

from tests.android_gradle import sample
from tests.android_gradle.sample import GradleProject, beside, pom_entries
from tests.support.elf import defining, library
from tests.support.machine import agent, need, sh, write
from tests.support.project import Project

pytestmark = pytest.mark.heavy

# The plugin of 2016 also writes four fields into BuildConfig that today's does not.
FAST_WAY = f"""
module = "store"
namespace = "org.example.store"
keep = "none"
proguard = "store/consumer-rules.pro"
repositories = ["{sample.MAVEN}"]
dependencies = ["{sample.JSR305}"]
[project.build_config]
LIMIT = 7
APPLICATION_ID = "org.example.store"
FLAVOR = ""
VERSION_CODE = -1
VERSION_NAME = "{{version}}"
"""

APP_TASKS = (
    "mergeReleaseAssets",
    "transformNative_libsWithMergeJniLibsForRelease",
    "transformClassesAndResourcesWithProguardForRelease",
)
APP = """package org.example.app;

public class Main extends android.app.Activity {
    int describe(org.example.store.IStore remote) throws android.os.RemoteException {
        setTitle(org.example.store.R.string.store_title);
        setContentView(R.layout.shelf);
        @javax.annotation.Nullable String title = new org.example.store.Store().title(this);
        return remote.size(null) + org.example.store.Store.count();
    }
}
"""


@pytest.fixture(scope="module")
def build_files(tmp_path_factory):
    home = tmp_path_factory.mktemp("gradle-home")
    return {"gradlew": sample.wrapper("/usr/bin/gradle", home), "build.gradle": sample.TOP}


@pytest.fixture(scope="module")
def by_gradle(tmp_path_factory, build_files):
    sdk = sample.sdk()
    own = {"settings.gradle": "include ':store'", "gradle.properties": "VERSION_NAME=0.1"}
    # There is no NDK for the plugin, so it gets a copy of the library that the fast way compiles.
    compiled = library(defining("answer"), "-Wl,--strip-all", soname="libtiny.so")
    files = (
        build_files | own | sample.module() | {"store/src/main/jniLibs/x86_64/libtiny.so": compiled}
    )
    return GradleProject(tmp_path_factory.mktemp("gradle"), files, f'sdk = "{sdk}"').build()[0]


@pytest.fixture(scope="module")
def by_us(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("fast"), files=sample.module())
    project.configure(f'sdk = "{sample.sdk()}"\n{FAST_WAY}')
    project.settings(android_min_sdk_version=21, android_target_sdk_version=23)
    return project.build()[0]


def names_in(path):
    with zipfile.ZipFile(path) as archive:
        return archive.namelist()


def test_the_recipe_publishes_without_a_warning(by_gradle):
    assert by_gradle["artifact"]["coordinates"] == "org.example:tiny:1.0.0-SNAPSHOT"
    assert by_gradle["warnings"] == []
    assert by_gradle["findings"] == []


def test_the_runs_version_wins_over_the_projects(by_gradle):
    with zipfile.ZipFile(by_gradle["artifact"]["path"]) as aar:
        assert b'versionName="1.0.0-SNAPSHOT"' in aar.read("AndroidManifest.xml")


def test_the_pom_has_the_modules_dependencies_but_no_provided_one(by_gradle):
    assert pom_entries(by_gradle) == [
        "com.google.code.findbugs jsr305 debian compile org.unwanted *"
    ]


def test_the_provenance_names_gradle_and_its_jdk(by_gradle):
    provenance = beside(by_gradle, "-provenance.json").read_text()
    assert '"Gradle ' in provenance and '"JDK ' in provenance


def test_sources_and_symbols_are_published(by_gradle):
    sources = [f"org/example/store/{name}.java" for name in ("BuildConfig", "IStore", "Store")]
    assert names_in(beside(by_gradle, "-sources.jar")) == sources
    assert names_in(beside(by_gradle, "-debug-symbols.zip")) == ["x86_64/libstore.so"]


@pytest.mark.parametrize("step", [1, -1], ids=["ours lacks nothing", "gradle's lacks nothing"])
def test_both_ways_give_the_same_aar(by_gradle, by_us, step):
    paths = [run["artifact"]["path"] for run in (by_gradle, by_us)[::step]]
    done = agent("diff", "--json", *paths)
    assert json.loads(done.stdout)["missing"] == []
    assert done.returncode == 0


@pytest.fixture(scope="module")
def app(tmp_path_factory, build_files, by_us):
    """The build folder of an app that takes our AAR from the embedded repository.

    These build tools have no dexer, so it stops short of the APK.
    """
    repository = by_us["artifact"]["path"].partition("/org/example/")[0]
    dependency = f"""
        repositories {{ maven {{ url 'file://{repository}' }} }}
        dependencies {{ compile 'org.example:tiny:1.0.0-SNAPSHOT' }}
        android.buildTypes.release.minifyEnabled true
    """
    files = build_files | {
        "settings.gradle": "include ':app'",
        "app/build.gradle": sample.script("application", dependency),
        "app/src/main/AndroidManifest.xml": '<manifest package="org.example.app"/>',
        "app/src/main/java/org/example/app/Main.java": APP,
    }
    top = write(tmp_path_factory.mktemp("app"), files)
    env = os.environ | {"ANDROID_HOME": sample.sdk()}
    sh("./gradlew", "--no-daemon", *APP_TASKS, cwd=top, env=env)
    return top / "app/build"


def test_the_app_merges_our_manifest_resources_assets_and_libraries(app):
    made = app / "intermediates"
    manifest = (made / "manifests/full/release/AndroidManifest.xml").read_text()
    assert 'android:name="org.example.store.Store$Service"' in manifest
    assert "Laden" in sh(need("aapt2"), "dump", "resources", made / "res/resources-release.ap_")
    assert (made / "assets/release/store/words.txt").read_text() == "one two\n"
    assert list(made.glob("transforms/mergeJniLibs/**/x86_64/libstore.so"))


def test_the_app_shrinks_all_that_our_rules_do_not_keep(app):
    (jar,) = app.glob("intermediates/transforms/proguard/**/main.jar")
    assert "org/example/store/Store.class" in names_in(jar)
    assert "org/example/store/IStore$Stub.class" not in names_in(jar)

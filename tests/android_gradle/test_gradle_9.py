"""The init script under today's Gradle, with the configuration cache.

No package has today's Android plugin. A stand-in has the tasks, the configurations and the variant
API that the script asks for, under the real plugin's names.
"""

import zipfile
from pathlib import Path

import pytest

from tests.android_gradle import sample
from tests.android_gradle.sample import GradleProject, beside, pom_entries
from tests.support.elf import manifest
from tests.support.machine import TOOLS, need, sh, write

pytestmark = pytest.mark.heavy

ARTIFACT = """package com.android.build.api.artifact;
public class SingleArtifact {
    public static class AAR { public static final AAR INSTANCE = new AAR(); }
}"""

PLUGIN = """import com.android.build.api.artifact.SingleArtifact;
import java.util.*;
import org.gradle.api.*;

public class Library implements Plugin<Project> {
    public record Artifacts(Object aar) { public Object get(SingleArtifact.AAR a) { return aar; } }
    public record Variant(String name, Artifacts artifacts) {}
    public static class Selector { public Selector all() { return this; } }
    public static class Components {
        private final List<Action<Variant>> actions = new ArrayList<>();
        public Selector selector() { return new Selector(); }
        public void onVariants(Selector which, Action<Variant> action) { actions.add(action); }
        public void announce(String name, Object aar) {
            actions.forEach(each -> each.execute(new Variant(name, new Artifacts(aar))));
        }
    }
    public void apply(Project project) {
        project.getExtensions().create("androidComponents", Components.class);
    }
}"""

MODULE = """
plugins { id 'com.android.library'; id 'java-base' }
configurations { dependencyScope('api'); dependencyScope('implementation') }
afterEvaluate {
    for (name in ['fullRelease', 'liteRelease', 'fullDebug']) {
        def title = name.capitalize()
        configurations.consumable(name + 'ApiElements') { extendsFrom configurations.api }
        def all = { extendsFrom configurations.api, configurations.implementation }
        configurations.consumable(name + 'RuntimeElements', all)
        def javac = tasks.register("compile${title}JavaWithJavac", JavaCompile) {
            source 'src/main/java'
            classpath = files()
            destinationDirectory = layout.buildDirectory.dir("classes/$title")
        }
        def bundle = tasks.register("bundle${title}Aar", Zip) {
            dependsOn javac
            from 'src/main/AndroidManifest.xml'
            archiveFileName = title + '.aar'
        }
        tasks.register("bundle${title}LocalLintAar")
        def reworked = tasks.register("rework$title", Zip) {
            from zipTree(bundle.flatMap { it.archiveFile }), 'src/reworked'
            archiveFileName = title + '-final.aar'
        }
        androidComponents.announce(name, reworked.flatMap { it.archiveFile })
    }
}
configurations.implementation.withDependencies { it.add(dependencies.create('org.late:late:1')) }
dependencies {
    api 'org.example:both:1.+'
    implementation 'org.example:both:1.+'
    implementation 'net.java.dev.jna:jna:5.14.0@aar'
    implementation('org.example:picky:2') { exclude group: 'org.unwanted', module: 'part' }
    implementation files('libs/local.jar')
    implementation project(':core')
    api project(':base')
    implementation platform('org.example:bom:3')
    implementation 'com.google.code.findbugs:jsr305'
}
"""

PUBLISHED = """plugins { id 'java-library'; id 'maven-publish' }
publishing.publications.create('main', MavenPublication) {
    groupId = 'org.other'; artifactId = 'other-core'; version = '4.5'
}"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("gradle9")
    gradle = Path(need(str(TOOLS / "gradle/bin/gradle")))
    descriptor = "classes/META-INF/gradle-plugins/com.android.library.properties"
    sources = {"SingleArtifact.java": ARTIFACT, "Library.java": PLUGIN}
    plugin = write(root / "plugin", sources | {descriptor: "implementation-class=Library"})
    api = ":".join(map(str, (TOOLS / "gradle").glob("**/lib/gradle-*.jar")))
    sh(need("javac"), "-proc:none", "-cp", api, "-d", "classes", *sources, cwd=plugin)
    files = {
        "gradlew": sample.wrapper(gradle, root / "home"),
        "gradle.properties": "org.gradle.configuration-cache=true\n",
        "settings.gradle": "include ':library', ':core', ':base'\n"
        "project(':library').projectDir = file('store')\n",
        "build.gradle": f"buildscript {{ dependencies.classpath files('{plugin}/classes') }}",
        "core/build.gradle": PUBLISHED,
        "base/build.gradle": "plugins { id 'java-library' }",
        "store/build.gradle": MODULE,
        "store/src/main/AndroidManifest.xml": manifest(),
        "store/src/main/java/Flat.java": "/* package wrong; */ package org.example; class Flat {}",
        "store/src/reworked/assets/reworked.txt": "by another plugin",
    }
    project = GradleProject(root, files)
    made = {"ambiguous": project.build(code=1)[0]}
    project.use('gradle_variant = "fullRelease"')
    made["full"] = project.build()[0]
    return made


def test_flavours_are_listed(runs):
    assert runs["ambiguous"]["error"] == (
        "The module store has several release variants. "
        "Set `gradle_variant` to one of these: fullDebug, fullRelease, liteRelease."
    )


def test_the_aar_is_the_one_that_other_plugins_have_reworked(runs):
    with zipfile.ZipFile(runs["full"]["artifact"]["path"]) as aar:
        assert "assets/reworked.txt" in aar.namelist()


def test_the_pom_has_what_a_consumer_of_the_variant_gets(runs):
    assert sorted(pom_entries(runs["full"])) == [
        "com.google.code.findbugs jsr305 runtime",
        "net.java.dev.jna jna 5.14.0 aar runtime * *",
        "org.example base 1.0.0-SNAPSHOT compile",
        "org.example bom 3 pom import",
        "org.example both 1.+ compile",
        "org.example picky 2 runtime org.unwanted part",
        "org.late late 1 runtime",
        "org.other other-core 4.5 runtime",
    ]


def test_sources_lie_by_their_package(runs):
    with zipfile.ZipFile(beside(runs["full"], "-sources.jar")) as jar:
        assert jar.namelist() == ["org/example/Flat.java"]

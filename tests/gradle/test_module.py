"""What Gradle's conventions mean for the AAR."""

import pytest

from agent.config.pom import Dependency
from tests.gradle.builds import groovy, kotlin, read

PUBLISHED = {"gradle.properties": "GROUP=org.acme\nPOM_ARTIFACT_ID=sum\nVERSION_NAME=1.2"}
PUBLICATION = "apply plugin: 'maven-publish'\npublishing { publications { %s } }\n"
CATALOG = """\
[versions]
okio = { strictly = "3.9.0" }
[libraries]
okio-core = { module = "com.squareup.okio:okio", version.ref = "okio" }
jna = "net.java.dev.jna:jna:5.14.0"
bom = { group = "org.acme", name = "bom", version = "2" }
managed = { module = "org.acme:managed" }
[bundles]
base = ["okio-core", "jna"]
[plugins]
android = { id = "com.android.library", version = "7.4.2" }
"""


def coordinates(module):
    return f"{module.group}:{module.artifact}:{module.version}"


@pytest.mark.parametrize(
    ("script", "tree"),
    [
        ("apply plugin: 'com.vanniktech.maven.publish'", PUBLISHED),
        ("", PUBLISHED),
        ("mavenPublishing { coordinates('org.acme', 'sum', '1.2') }", {}),
        (PUBLICATION % "release(MavenPublication) { groupId GROUP; artifactId = 'sum'; "
         "version VERSION_NAME }; debug(MavenPublication) { artifactId 'other' }", PUBLISHED),
        (PUBLICATION % "aar(MavenPublication) { from components.release }", {
            "settings.gradle": "include 'sum'\nproject(':sum').projectDir = file('lib')",
            "build.gradle": "allprojects { group 'org.acme'; version = '1.2' }",
        }),
        ("group = 'org.acme'; version = '1.2'; archivesBaseName = 'sum'\n"
         "uploadArchives { repositories.mavenDeployer { pom.project { name 'Sum' } } }", {}),
    ],
)  # fmt: skip
def test_coordinates_are_those_that_gradle_would_publish(script, tree):
    module = groovy(script, tree)
    assert coordinates(module) == "org.acme:sum:1.2"
    assert module.unsure.keys().isdisjoint({"group", "artifact", "version"})


def test_a_remote_publishing_script_makes_only_the_coordinates_unsure():
    module = groovy(
        "android { namespace 'a.b'; defaultConfig { minSdk 21 } }\n"
        "ext { publishedGroupId = 'org.acme'; artifact = 'sum'; libraryVersion = '1.2' }\n"
        "apply from: 'https://user:secret@example.org/publish.gradle'"
    )
    assert coordinates(module) == "org.acme:sum:1.2"
    assert module.unsure.keys() == {"group", "artifact", "version", "build_config"}
    assert "secret" not in str(module.unsure)
    assert module.needs_gradle == {}


def test_a_version_name_alone_is_only_a_placeholder():
    module = groovy("android.defaultConfig.versionName '1.0'")
    assert module.version == "1.0"
    assert "version" in module.unsure


def test_the_root_script_and_a_convention_script_configure_the_module():
    module = read(
        {
            "settings.gradle": "pluginManagement { includeBuild 'logic' }\ninclude ':lib'",
            "build.gradle.kts": """subprojects { plugins.withId("com.android.library") {
                configure<LibraryExtension> { defaultConfig.minSdk = 23 } } }""",
            "logic/src/main/kotlin/acme.library.gradle.kts": """
                plugins { id("com.android.library") }
                android { defaultConfig { targetSdk = 35 } }""",
            "lib/build.gradle.kts": 'plugins { id("acme.library") }',
        }
    )
    assert module.min_sdk == 23
    assert module.target_sdk == 35
    assert module.needs_gradle == {}


def test_an_sdk_level_may_be_a_block():
    assert kotlin("android.defaultConfig { minSdk { version = release(26) } }").min_sdk == 26


def test_an_old_module_has_its_package_and_levels_in_the_manifest():
    manifest = """<manifest xmlns:a="http://schemas.android.com/apk/res/android" package="a.b">
        <uses-sdk a:minSdkVersion="16"/></manifest>"""
    module = groovy("", {"lib/src/main/AndroidManifest.xml": manifest})
    assert module.namespace == "a.b"
    assert module.min_sdk == 16


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("api 'a:b:1'", [{}]),
        ("releaseImplementation group: 'a', name: 'b', version: '1'", [{"scope": "runtime"}]),
        ("add('compileOnly', 'a:b:1')", [{"scope": "provided"}]),
        ("implementation 'a:b:1'; api 'a:b:1'", [{}]),
        ("api('a:b:1') { exclude group: 'c' }", [{"exclusions": ["c:*"]}]),
        ("api('a:b:1:x') { transitive = false }", [{"classifier": "x", "exclusions": ["*:*"]}]),
        ("api 'a:b:1@aar'", [{"type": "aar", "exclusions": ["*:*"]}]),
        ("api('a:b') { version { strictly '1' } }", [{}]),
        ("api 'a:b:1.4.+'", [{"version": "[1.4,1.5)"}]),
        ("testImplementation 'a:b:1'; debugApi 'a:b:1'; androidTestApi 'a:b:1'", []),
        ("configurations.api.extendsFrom configurations.more; more 'a:b:1'", [{}]),
        ("constraints { api 'a:b:1' }", []),
        ("apply plugin: 'kotlin-android'; api 'org.jetbrains.kotlin:kotlin-stdlib:2.0.0'", []),
    ],
)
def test_dependencies_in_each_notation(line, expected):
    module = groovy(f"dependencies {{ {line} }}")
    plain = {"group": "a", "artifact": "b", "version": "1"}
    assert module.dependencies == [Dependency(**plain | each) for each in expected]
    assert module.needs_gradle == {}


def test_dependencies_from_a_catalog():
    script = """dependencies {
        api(libs.bundles.base)
        implementation(platform(libs.bom))
        "runtimeOnly"(libs.managed)
    }"""
    module = kotlin(script, {"gradle/libs.versions.toml": CATALOG})
    assert [(str(each), each.scope) for each in module.dependencies] == [
        ("com.squareup.okio:okio:3.9.0", None),
        ("net.java.dev.jna:jna:5.14.0", None),
        ("org.acme:bom:2", "import"),
        ("org.acme:managed", "runtime"),
    ]


def test_a_published_project_is_a_dependency_by_its_coordinates():
    other = "apply plugin: 'com.vanniktech.maven.publish'"
    tree = PUBLISHED | {
        "settings.gradle": "include 'lib', 'my-core'",
        "my-core/build.gradle": other,
    }
    (dependency,) = kotlin("dependencies { api(projects.myCore) }", tree).dependencies
    assert str(dependency) == "org.acme:sum:1.2"


def test_local_jars_are_those_that_exist():
    tree = dict.fromkeys(["lib/libs/a.jar", "lib/libs/a.txt", "lib/libs/old/b.jar", "c.jar"], "")
    script = "dependencies { api fileTree(dir: 'libs', include: ['*.jar']), files('../c.jar') }"
    assert groovy(script, tree).jars == ["lib/libs/a.jar", "c.jar"]


def test_repositories_are_those_of_dependencies_and_never_carry_credentials():
    settings = """pluginManagement { repositories { gradlePluginPortal() } }
        dependencyResolutionManagement { repositories { google(); mavenCentral()
          maven { url 'https://me:secret@example.org/m2' } } }
        include ':lib'"""
    script = """dependencies { api 'a:b:1' }
        publishing { repositories { maven { url 'https://example.org/upload' } } }"""
    module = groovy(script, {"settings.gradle": settings})
    assert module.repositories == ["google", "central", "https://example.org/m2"]
    assert "credentials" in module.unsure["repositories"]


def test_source_sets_add_to_the_usual_folders_or_replace_them():
    names = ["lib/src/main/java/A", "lib/src/main/res/A", "lib/ui/A", "shared/A", "lib/M.xml"]
    script = """android.sourceSets { main { java.srcDir '../shared'; res.srcDirs = ['ui', 'none']
        manifest.srcFile 'M.xml' }; test.java.srcDir 'ui' }"""
    module = groovy(script, dict.fromkeys(names, ""))
    assert module.folders["java"] == ["lib/src/main/java", "shared"]
    assert module.folders["res"] == ["lib/ui"]
    assert module.manifest == "lib/M.xml"


@pytest.mark.parametrize(
    ("version", "script", "expected"),
    [
        ("7.4.2", "", {}),
        ("8.0.0", "", None),
        ("7.4.2", "android.buildFeatures.buildConfig false", None),
        ("8.0.0", "android.buildFeatures.buildConfig true", {}),
        ("3.6.0", "android.defaultConfig.versionCode 3", {"VERSION_CODE": 3}),
    ],
)
def test_build_config_is_on_by_default_before_version_8(version, script, expected):
    root = (
        f"buildscript {{ dependencies {{ classpath 'com.android.tools.build:gradle:{version}' }} }}"
    )
    assert groovy(script, {"build.gradle": root}).build_config == expected


def test_the_plugins_version_may_be_in_a_catalog():
    tree = {"gradle/libs.versions.toml": CATALOG}
    module = read(tree | {"lib/build.gradle.kts": "plugins { alias(libs.plugins.android) }"})
    assert module.build_config == {}


def test_ndk_build_gets_its_arguments_in_its_own_form():
    script = """android { externalNativeBuild.ndkBuild.path 'jni/Android.mk'
        defaultConfig.externalNativeBuild.ndkBuild {
          arguments 'NDK_APPLICATION_MK:=jni/App.mk', '-j8', 'FAST=1'; cFlags '-O2', '-g'
          targets 'sum' }
        buildTypes.debug.externalNativeBuild.ndkBuild.arguments 'NDK_DEBUG=1' }"""
    native = groovy(script).native
    assert native.keys == {"android_mk": "lib/jni/Android.mk", "application_mk": "lib/jni/App.mk"}
    assert native.params == ["FAST=1", "APP_CFLAGS+=-O2 -g", "APP_MODULES=sum"]


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("android.productFlavors { full {} }", "productFlavors"),
        ("dependencies { annotationProcessor 'a:b:1' }", "annotationProcessor"),
        ("apply plugin: 'kotlin-parcelize'", "kotlin-parcelize"),
        ("apply plugin: 'com.example.weave'", "com.example.weave"),
        ("android.buildFeatures { compose true }", "compose"),
        ("android.viewBinding { enabled = true }", "viewBinding"),
        ("android.compileOptions.encoding 'GBK'", "encoding"),
        ("androidComponents.onVariants { it.buildConfigFields.put('A', a) }", "androidComponents"),
        ('dependencies { "${kind()}Api"("a:b:1") }', "dependencies"),
        ("dependencies { add(kind(), 'a:b:1') }", "dependencies"),
        ("android.defaultConfig.resValue 'string', 'a', 'b'", "resValue"),
        ("android.buildTypes.release.minifyEnabled true", "minifyEnabled"),
        ("android.somethingNew = true", "somethingNew"),
        ("android.sourceSets.main.java.exclude '**/Old.java'", "exclude"),
        ('android.sourceSets.main.java.srcDir "$buildDir/made"', "lib/build/made"),
        ("task fetch(type: Exec) { commandLine 'x' }\npreBuild.dependsOn fetch", "tasks.preBuild"),
        ("dependencies { api project(':') }", ":"),
        ("dependencies { api deps.okio }", "dependencies"),
        ("dependencies { api files('libs/a.aar') }", "lib/libs/a.aar"),
        ("android.defaultConfig.buildConfigField 'long', 'AT', now()", "BuildConfig.AT"),
        ("android { buildFeatures.prefabPublishing true; prefab.a.headerOnly true }", "prefab.a"),
    ],
)
def test_what_only_gradle_builds_is_named(script, name):
    assert list(groovy(script).needs_gradle) == [name]


@pytest.mark.parametrize(
    "script",
    [
        "plugins { id 'org.jetbrains.dokka'; id 'com.example.weave' version '1' apply false }",
        "android.buildTypes { debug { minifyEnabled true; resValue 'string', 'a', 'b' } }",
        "android.buildTypes.release { minifyEnabled false\n"
        "proguardFiles getDefaultProguardFile('proguard-android.txt'), 'rules.pro' }",
        "task docs(type: Javadoc) { classpath += files(android.getBootClasspath().join(':')) }",
        "check.dependsOn 'docs'\npreBuild.dependsOn 'ktlintFormat'",
        "android { lint { abortOnError false }; publishing { singleVariant('release') } }",
    ],
)
def test_what_leaves_the_aar_alone_does_not_need_gradle(script):
    assert groovy(script).needs_gradle == {}


@pytest.mark.parametrize(("label", "is_needed"), [("${a}", True), ("${applicationId}", False)])
def test_placeholders_need_gradle_only_where_the_manifest_has_some(label, is_needed):
    manifest = {"lib/src/main/AndroidManifest.xml": f'<manifest label="{label}"/>'}
    module = groovy("android.defaultConfig.manifestPlaceholders = [a: 'b']", manifest)
    assert ("manifestPlaceholders" in module.needs_gradle) == is_needed


def test_the_projects_blocks_may_stand_inside_android():
    module = groovy(
        "android { uploadArchives { repositories { mavenDeployer {\n"
        "pom.groupId = 'org.acme'; pom.artifactId = 'sum'; pom.version = '1.2' } } } }"
    )
    assert coordinates(module) == "org.acme:sum:1.2"
    assert module.needs_gradle == {}


def test_a_publication_may_have_a_name_that_is_worked_out():
    module = groovy(PUBLICATION % '"${kind()}"(MavenPublication) { artifactId "sum-${kind()}" }')
    assert "artifact" in module.unsure


def test_a_configuration_may_have_a_name_that_is_worked_out():
    module = groovy("""def kind = 'release'\ndependencies { "${kind}Api"('a:b:1') }""")
    assert [str(each) for each in module.dependencies] == ["a:b:1"]


def test_of_two_versions_of_a_dependency_the_higher_wins():
    module = groovy("dependencies { api 'a:b:1.9'; implementation 'a:b:1.10', 'a:b:1.10-rc1' }")
    assert module.dependencies == [Dependency(group="a", artifact="b", version="1.10")]


@pytest.mark.parametrize(
    ("condition", "abis"), [("true", ["x86_64"]), ('System.getenv("A") != null', ["x86", "x86_64"])]
)
def test_a_script_may_remove_from_a_setting(condition, abis):
    module = kotlin(
        'android.defaultConfig.ndk { abiFilters += listOf("x86", "x86_64")\n'
        f'if ({condition}) abiFilters.remove("x86") }}'
    )
    assert module.abis == abis
    assert ("build_abis" in module.unsure) == (len(abis) == 2)


def test_finalize_dsl_has_the_last_word():
    module = kotlin(
        "androidComponents { finalizeDsl { it.defaultConfig.minSdk = 26 } }\n"
        "android.defaultConfig.minSdk = 21"
    )
    assert module.min_sdk == 26


def test_a_level_that_is_set_by_variant_is_unsure():
    module = kotlin(
        "android.defaultConfig.minSdk = 21\nandroidComponents.beforeVariants { it.minSdk = 26 }"
    )
    assert "android_min_sdk_version" in module.unsure


def test_in_a_block_for_every_build_type_the_name_is_release():
    module = kotlin(
        'android.buildTypes.all { if (name == "debug") ndk.abiFilters += "x86"\n'
        'else ndk.abiFilters += "x86_64" }'
    )
    assert module.abis == ["x86_64"]
    assert "build_abis" not in module.unsure


def test_kotlins_options_that_change_the_classes_are_passed_on():
    module = kotlin(
        "kotlin.compilerOptions { jvmDefault.set(JvmDefaultMode.NO_COMPATIBILITY)\n"
        'freeCompilerArgs.addAll("-opt-in", "a.A", "-opt-in", "a.B")\n'
        'javaParameters = true; moduleName = "sum" }'
    )
    assert " ".join(module.kotlin_options) == (
        "-opt-in a.A -opt-in a.B -jvm-default=no-compatibility -java-parameters -module-name sum"
    )


def test_a_constant_of_build_src_may_be_a_getter():
    constants = {"buildSrc/src/main/kotlin/Sdk.kt": "object Sdk {\n val min\n get() = 23\n}"}
    assert kotlin("android.defaultConfig.minSdk = Sdk.min", constants).min_sdk == 23


def test_a_poms_properties_may_be_given_with_set():
    module = kotlin("""publishing { publications { create<MavenPublication>("release") { pom {
        name.set("Sum"); url.set("https://example.org")
        licenses { license { name.set("MIT"); url.set("https://example.org/mit") } }
        scm { url.set("https://example.org/git") } } } } }""")
    assert module.pom == {
        "name": "Sum",
        "url": "https://example.org",
        "licenses": [{"name": "MIT", "url": "https://example.org/mit"}],
        "scm": {"url": "https://example.org/git"},
    }


def test_a_repository_in_a_folder_is_never_replaced_by_public_ones():
    module = groovy("""dependencies { api 'a:b:1' }
        repositories { maven { url 'file:///srv/m2' }; maven { url uri('../../other/m2') } }""")
    assert [getattr(each, "path", each) for each in module.repositories] == [
        "/srv/m2",
        "../other/m2",
    ]
    assert "outside the source" in module.unsure["repositories"]


def test_kotlins_version_is_pointed_out():
    module = kotlin('plugins { id("org.jetbrains.kotlin.android") version "2.0.21" }')
    assert any(note.startswith("Gradle uses Kotlin 2.0.") for note in module.notes)

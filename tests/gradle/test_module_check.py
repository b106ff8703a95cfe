"""What a module gains after `init`."""

import pytest

from agent.plan.catalog import Catalog
from agent.plan.configuration import load_config
from agent.plan.module_check import Verdict, compare_commit, compare_files
from agent.setup import listing
from agent.setup.results import Status
from agent.setup.scaffold import scaffold
from agent.setup.source import check
from agent.source.mirror import Mirror
from agent.source.project import Source
from agent.store.cache import Cache
from tests.setup.trees import FULL, STUDIO
from tests.support.machine import agent, write
from tests.support.project import commit, repository

SCRIPT = "lib/build.gradle.kts"
CONFIG = "android.defaultConfig"


def adding(line, files=()):
    return {SCRIPT: f"{FULL[SCRIPT]}{line}\n"} | dict.fromkeys(files, "")


def leave_out(folder, *names):
    text = (folder / "agent.toml").read_text()
    key = f"[[project]]\nnot_from_module = {list(names)}"
    write(folder, {"agent.toml": text.replace("[[project]]", key)})


def variant_of(folder):
    (project,) = load_config(folder / "agent.toml").projects
    (variant,) = Catalog().load(project).select()
    return variant


async def verdict(folder):
    files = await listing.saved(folder)
    return await compare_files(variant_of(folder), files, files.read)


async def problem(folder):
    return (await verdict(folder)).problem


@pytest.fixture
async def folder(tmp_path):
    await scaffold(write(tmp_path, FULL))
    return tmp_path


async def test_nothing_is_found_straight_after_init(folder):
    assert await verdict(folder) == Verdict()


@pytest.mark.parametrize(
    ("change", "name", "advice"),
    [
        (adding('dependencies { api("a:b:1") }'), "a:b", "`dependencies`"),
        ({"gradle.properties": "okioVersion=4"}, "com.squareup.okio:okio", "okio:4: correct"),
        (adding('dependencies.api("org.acme:annotations:1.0")'), "org.acme:annotations", "scope"),
        (adding('dependencies { api(files("b.jar")) }', ["lib/b.jar"]), "lib/b.jar", "`jars`"),
        (adding(f'{CONFIG}.consumerProguardFile("r")', ["lib/r"]), "lib/r", "`proguard`"),
        (adding("", ["lib/src/main/kotlin/A.kt"]), "lib/src/main/kotlin", "`java`"),
        (adding('android.sourceSets["main"].res.srcDir("ui")', ["lib/ui/a"]), "lib/ui", "`res`"),
        (adding(f'{CONFIG}.buildConfigField("int", "N", "1")'), "BuildConfig.N", "`build_config`"),
        (adding('android.prefab.create("z").headers = "include"'), "prefab.z", "`prefab_modules`"),
        (adding(f'{CONFIG}.externalNativeBuild.cmake.targets("z")'), "z", "`cmake_targets`"),
        ({"build.gradle": FULL["build.gradle"].replace("21", "23")}, "minSdk", "default.json"),
        (adding('android.namespace = "org.acme.sum"'), "namespace", "org.acme.sum"),
        (adding('dependencies { ksp("a:b:1") }'), "ksp", 'recipe = "gradle"'),
        (adding("", ["lib/src/main/rs/blur.rs"]), "lib/src/main/rs", 'recipe = "gradle"'),
        (adding('apply(from = "x")') | {"lib/x": "dependencies.api 'a:b:1'"}, "a:b", "a:b:1"),
    ],
)
async def test_a_gain_is_named_with_its_key_until_it_is_left_out(folder, change, name, advice):
    message = await problem(write(folder, change))
    assert advice in message
    assert f'add "{name}" to `not_from_module`' in message
    leave_out(folder, name)
    assert await problem(folder) is None


async def test_what_the_module_supplies_by_itself_is_no_gap(folder):
    names = ["lib/src/main/res/values/a.xml", "lib/src/release/assets/a", "lib/src/debug/rs/a.rs"]
    assert await problem(write(folder, adding('dependencies { testApi("a:b:1") }', names))) is None


async def test_a_commit_is_read_again_only_when_what_the_scripts_consult_changes(tmp_path):
    optional = 'if (file("on").exists()) dependencies.api("a:b:1")'
    await scaffold(folder := repository(tmp_path / "library", FULL | adding(optional)))
    variant = variant_of(folder)
    source = Source(variant.project, Mirror(tmp_path / "mirror"))

    async def after(change, cache):
        commit(folder, change)
        tree = await source.tree((await source.resolve(None)).id)
        return (await compare_commit(variant, tree, Cache(tmp_path / cache), main=True)).problem

    assert await after({"README": "1"}, "first") is None
    assert await after({"lib/adler.c": "2"}, "unused") is None
    assert not (tmp_path / "unused").exists()
    assert "a:b:1" in await after({"lib/on": ""}, "first")
    assert "a:b:2" in await after(adding(optional.replace("1", "2")), "first")


async def test_check_and_a_run_fail_on_the_commit_that_gains_something(tmp_path):
    await scaffold(folder := repository(tmp_path / "library", STUDIO))
    commit(folder, {SCRIPT: STUDIO[SCRIPT] + 'dependencies { api("a:b:1") }'})
    expected = "It depends on a:b:1: add that to `dependencies`."
    built = agent("build", cwd=folder)
    assert built.returncode == 1
    assert expected in built.stdout
    variant = variant_of(folder)
    notes = [note async for note in check(variant.project, [variant])]
    assert [status for status, text in notes if expected in text] == [Status.FAILED]


async def test_a_dependency_that_becomes_api_is_a_gain(tmp_path):
    await scaffold(write(tmp_path, FULL | adding('dependencies.implementation("a:b:1")')))
    message = await problem(write(tmp_path, adding('dependencies.api("a:b:1")')))
    assert "Apps now compile against a:b" in message


async def test_a_version_may_be_fixed_where_the_module_leaves_it_to_a_bom(tmp_path):
    script = 'dependencies { api(platform("a:bom:1")); api("a:b%s") }'
    await scaffold(write(tmp_path, FULL | adding(script % ":2")))
    assert await problem(write(tmp_path, adding(script % ""))) is None


async def test_a_manifests_package_needs_no_key(folder):
    change = adding('android.namespace = "a.b"')
    change["lib/src/main/AndroidManifest.xml"] = '<manifest package="a.b"/>'
    assert await problem(write(folder, change)) is None


@pytest.mark.parametrize(
    "line",
    [
        'dependencies.compileOnly("a:b:1")',
        f'{CONFIG}.buildConfigField("String", "LIBRARY_PACKAGE_NAME", "null")',
    ],
)
async def test_what_takes_nothing_from_the_aar_is_no_gap(folder, line):
    assert await problem(write(folder, adding(line))) is None


async def test_a_changed_field_of_build_config_is_named(tmp_path):
    field = f'{CONFIG}.buildConfigField("long", "LIMIT", "%s")'
    await scaffold(write(tmp_path, FULL | adding(field % "1L")))
    assert await problem(tmp_path) is None
    assert "another value of LIMIT" in await problem(write(tmp_path, adding(field % "2L")))


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ('dependencies.api("a:b:1")', "", "a:b"),
        ("", 'mavenPublishing { coordinates(version = "9.0") }', "version"),
        ("", f'{CONFIG}.externalNativeBuild.cmake.arguments("-DLEVEL=2")', "build_params"),
    ],
)
async def test_a_difference_that_may_be_meant_only_warns(tmp_path, before, after, name):
    await scaffold(write(tmp_path, FULL | adding(before)))
    found = await verdict(write(tmp_path, adding(after)))
    assert found.problem is None
    assert found.warnings[0].endswith(f'add "{name}" to `not_from_module`.')
    leave_out(tmp_path, name)
    assert await verdict(tmp_path) == Verdict()

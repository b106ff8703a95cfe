"""Runs with unusual names, sources and outputs."""

import zipfile
from pathlib import Path

from tests.support.machine import need, write


async def test_a_tag_that_names_a_snapshot_releases_nothing(project):
    project.git("tag", "v1.0-snapshot")
    assert "names a snapshot" in (await project.run(ref="v1.0-snapshot")).error


async def test_a_long_branch_name_gives_a_version_that_fits_a_file_name(project):
    project.git("branch", name := "b" * 240)
    run = await project.run(ref=name)
    assert run.state == "succeeded", run.error


async def test_a_subject_is_masked_and_cut(project):
    project.configure('hook_secret = "open-sesame"')
    project.commit(subject="Leak open-sesame " + "x" * 2000)
    subject = (await project.run()).subject
    assert subject.startswith("Leak *** x")
    assert len(subject) == 1000


async def test_two_libraries_of_one_name_are_refused(project):
    project.hook('mkdir "$AAR_OUT/old"; touch "$AAR_OUT/old/libtiny.so"')
    assert "two libraries of one name" in (await project.run()).error


async def test_the_default_namespace_is_a_java_package(project):
    project.configure('artifact = "3d-tools"')
    with zipfile.ZipFile((await project.run()).artifact.path) as aar:
        assert b'package="org.example._3d_tools"' in aar.read("AndroidManifest.xml")


def test_a_settings_file_needs_a_name_that_maven_can_take(project):
    project.settings("my copy")
    assert "rename the file" in project.cli("build").stderr


def test_no_variant_takes_the_coordinates_of_anothers_desktop_jar(project):
    project.configure('desktop = ["linux-x64"]')
    project.settings("desktop")
    assert "org.example:tiny-desktop are those of" in project.cli("build").stderr


async def test_a_file_that_is_no_jar_is_named(project):
    need("javac")
    project.configure('java = "java"\njars = "lib.jar"')
    project.commit({"java/A.java": "class A {}", "lib.jar": "text"})
    assert "lib.jar is not a jar" in (await project.run()).error


async def test_a_source_file_under_two_java_roots_is_shipped_once(project):
    need("javac")
    project.configure('java = ["java", "java/p"]')
    project.commit({"java/p/A.java": "package p; class A {}"})
    folder = Path((await project.run()).artifact.path).parent
    with zipfile.ZipFile(next(folder.glob("*-sources.jar"))) as jar:
        assert [name for name in jar.namelist() if name.endswith(".java")] == ["p/A.java"]


async def test_a_result_is_not_reused_if_an_outside_file_changed_during_its_build(project):
    header = write(project.root, {"outside.h": ""}) / "outside.h"
    project.settings(build_params=[f"-include{header}"])
    project.hook(f'! first edit || echo "int edited;" > {header}')
    await project.run()
    header.write_text("")
    assert not (await project.run()).abis["x86_64"].cached


async def test_a_clean_run_starts_from_an_empty_build_folder(project):
    project.hook('ls "$AAR_BUILD_DIR" > "$ROOT/found"; touch "$AAR_BUILD_DIR/leftover"')
    await project.run()
    await project.run(clean=True)
    assert (project.root / "found").read_text() == ""


async def test_variants_share_no_result(project):
    """A script can tell them apart, by the folder that it runs in."""
    project.settings("other")
    await project.run("default")
    assert not (await project.run("other")).abis["x86_64"].cached


async def test_a_success_does_not_recover_from_another_branchs_failure(project):
    project.git("branch", "sound")
    project.commit({"tiny.c": "#error"})
    assert (await project.run()).state == "failed"
    assert not (await project.run(ref="sound")).recovered

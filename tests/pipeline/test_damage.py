"""What was checked is what is published."""

import zipfile
from pathlib import Path

import pytest

from tests.support.damage import flip_every_file
from tests.support.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, files={"assets/a.txt": "asset"}, project='assets = "assets"')


async def succeeded(project, **options):
    run = await project.run(**options)
    assert run.state == "succeeded", run.error
    return run


async def test_whatever_is_damaged_in_the_state_folder_is_made_again(project):
    good = (await succeeded(project)).artifact.sha256
    for folder in ("cache/blobs", "cache/folders", "cache/deflated", "mirrors"):
        flip_every_file(project.state / folder)
        assert (await succeeded(project)).artifact.sha256 == good, folder


async def test_a_file_that_is_damaged_while_the_build_runs_is_made_again(project):
    project.hook("""if first damage; then
        until asset=$(ls "$ROOT"/state/cache/folders/*/assets/a.txt); do sleep 0.02; done
        echo wrong > "$asset"
    fi""")
    with zipfile.ZipFile((await succeeded(project)).artifact.path) as aar:
        assert aar.read("assets/a.txt") == b"asset"


@pytest.mark.parametrize("place", ["$AAR_BUILD_DIR/x.o", "x.o"])
async def test_a_build_does_not_reuse_a_damaged_object(project, place):
    project.commit({".gitignore": "*.o\n"})
    project.hook(f'[ -e "{place}" ] || echo good > "{place}"; grep -q good "{place}"')
    await succeeded(project)
    next(project.state.glob("work/**/x.o")).write_text("evil\n")
    project.commit()
    await succeeded(project)
    assert "x.o is damaged" in (project.state / "runs/2/x86_64.1.log").read_text()


async def test_a_release_takes_nothing_from_the_cache(project):
    await succeeded(project)
    (pointer,) = (p for p in project.state.glob("cache/exports/*") if _holds_assets(project, p))
    other = next(p for p in project.state.glob("cache/exports/*") if p != pointer)
    pointer.write_bytes(other.read_bytes())  # whole, but not what the key stands for
    project.git("tag", "v1.0")
    with zipfile.ZipFile((await succeeded(project, ref="v1.0")).artifact.path) as aar:
        assert aar.read("assets/a.txt") == b"asset"


def _holds_assets(project, pointer):
    return (project.state / "cache" / pointer.read_text() / "assets").exists()


@pytest.mark.parametrize("script", ["echo >> $0", "rm $0", "echo >> ${0%/*}/pom"])
async def test_check_command_must_leave_the_files_alone(project, script):
    project.configure(f'check_command = ["sh", "-c", "{script.replace("${", "$${")}"]')
    run = await project.run()
    assert "check_command changed" in run.error
    assert not list(Path(project.state).glob("maven/**/*.aar"))


async def test_a_makefile_is_trusted_only_with_edits_to_sources(project):
    project.commit({"exports.map": "old"})
    project.hook('[ -e "$AAR_BUILD_DIR/x.o" ] || cp exports.map "$AAR_BUILD_DIR/x.o"')
    await succeeded(project)
    (product,) = project.state.glob("work/**/x.o")
    made = product.stat().st_mtime_ns
    project.commit()
    await succeeded(project)
    assert product.stat().st_mtime_ns == made
    project.commit({"exports.map": "new"})
    await succeeded(project)
    assert product.read_text() == "new"

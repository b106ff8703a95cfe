"""What `check` and a worker say about old programs and packages, and about the installed unit.

The old programs are the machine's own behind a script that names another version.
`make test-lowest` runs the quick tests with real ones.
"""

import os
import re
import shutil
import stat
import tomllib

import pytest

from agent.errors import UsageError
from agent.publish.targets import publish_to
from agent.recipes import toolchain
from agent.setup import minimums, tools, unit
from tests.conftest import ROOT
from tests.publish.samples import sample, target
from tests.setup.test_check import as_cmake, assert_found, problems
from tests.support.machine import free_port, write
from tests.support.ndk import hosted_ndk

UNIT = (ROOT / "systemd/aar-agent.service").read_text()


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    path = os.environ["PATH"]
    monkeypatch.setenv("PATH", f"{tmp_path / 'old'}:{path}")

    def pretend(name, version):
        real = shutil.which(name, path=path)
        script = f'#!/bin/sh\n[ "$1" = --version ] && exec echo "{version}"\nexec "{real}" "$@"\n'
        return write(tmp_path / "old", {name: script}) / name

    return pretend


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2.25.1", ["failed git: git 2.25.1 is too old to fetch a source. Install git 2.31 or"]),
        ("2.30.2", ["warning git: cannot be given the credentials in a URL"]),
        ("2.31.0", []),
        ("3.0.0.rc1", []),
    ],
)
async def test_git(project, pretend, version, expected):
    pretend("git", f"git version {version}")
    assert_found(await problems(project), *expected)


async def test_a_url_with_credentials_needs_the_stated_git(project, pretend):
    pretend("git", "git version 2.30.2")
    project.configure(source=f"http://me:a-password@127.0.0.1:{free_port()}/source.git")
    assert (await problems(project))[0].startswith("failed git: git 2.30.2 cannot be given")


@pytest.mark.parametrize(
    ("version", "ndk", "expected"),
    [
        ("3.13.4", True, ["failed toolchain: CMake 3.13.4 is too old to build with NDK"]),
        ("3.16.3", True, ["warning toolchain: Install CMake 3.19 or later"]),
        ("3.18.4", False, ["failed toolchain: too old to build with zig", "warning: No NDK"]),
        ("3.19.0", True, []),
    ],
)
async def test_cmake(project, pretend, monkeypatch, version, ndk, expected):
    cmake = pretend("cmake", f"cmake version {version}")
    monkeypatch.setattr(toolchain, "find_cmake", lambda: cmake)
    project.configure(f'ndk = "{hosted_ndk()}"' if ndk else "")
    as_cmake(project)
    assert_found(await problems(project), *expected)


async def test_a_worker_tests_git_and_git_lfs(pretend):
    pretend("git-lfs", "git-lfs/3.0.2 (GitHub; linux amd64; go 1.18.1)")
    assert await tools.require_for_worker() == [
        "With git-lfs 3.0.2, sources that use LFS fail here. Install 3.2 or later."
    ]
    pretend("git", "git version 2.30.2")
    with pytest.raises(UsageError, match=r"git 2\.30\.2 cannot sign in .* Install git 2\.31"):
        await tools.require_for_worker()


async def test_old_packages_count_where_they_are_used(project, tmp_path, monkeypatch):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (sdk,) = declared["optional-dependencies"]["cluster"]
    needs = [*declared["dependencies"], f"{sdk}; extra == 'cluster'"]
    installed = {
        "aar_agent-1.dist-info/METADATA": "".join(f"Requires-Dist: {n}\n" for n in needs),
        "aiohttp-3.10.0.dist-info/METADATA": "Version: 3.10.0\n",
        "temporalio-1.10.0.dist-info/METADATA": "Version: 1.10.0\n",
    }
    monkeypatch.syspath_prepend(write(tmp_path / "site", installed))
    assert_found(await problems(project), "failed packages: aiohttp is 3.10.0, and aar-agent needs")
    with pytest.raises(UsageError, match=r"temporalio is 1\.10\.0, and the cluster extra needs"):
        await tools.require_for_worker()


@pytest.fixture
def installed(project, tmp_path, monkeypatch):
    """The folder of the project's unit."""
    text = UNIT.replace("/etc/aar-agent", str(project.root))
    (project.root / "secrets").mkdir()
    folder = write(tmp_path / "units", {"aar-agent.service": text})
    monkeypatch.setattr(unit, "UNIT", folder / "aar-agent.service")
    return folder


async def test_an_old_systemd_needs_the_drop_in(project, installed, pretend):
    pretend("systemctl", "systemd 251 (251.4-1)")
    assert await problems(project) == []
    pretend("systemctl", "systemd 249 (249.11-0ubuntu3)")
    assert_found(await problems(project), "failed systemd: systemd 249 cannot load the folder")
    drop_in = (ROOT / "systemd/credential-files.conf").read_text().replace("#Load", "Load")
    write(installed, {"aar-agent.service.d/credential-files.conf": drop_in})
    assert await problems(project) == []


async def test_a_mask_that_hides_a_publish_folder(project, installed, pretend):
    pretend("systemctl", "systemd 252")
    project.configure('[[project.publish]]\nurl = "repository"')
    assert await problems(project) == []
    write(installed, {"aar-agent.service.d/override.conf": "[Service]\nUMask=0027\n"})
    assert_found(await problems(project), "warning systemd: UMask=0027 hides")


async def test_hardening_that_would_stop_the_sandbox(project, installed, pretend):
    pretend("systemctl", "systemd 252")
    project.configure("sandbox = true")
    assert await problems(project) == []
    stricter = "RestrictNamespaces=yes\nSystemCallFilter=\nSystemCallFilter=@system-service\n"
    write(installed, {"aar-agent.service.d/override.conf": f"[Service]\n{stricter}"})
    expected = "failed systemd: RestrictNamespaces=yes, SystemCallFilter without @mount would stop"
    assert_found(await problems(project), expected)
    project.configure()
    assert await problems(project) == []


async def test_under_the_units_mask_everyone_can_read_a_publish_folder(tmp_path):
    before = os.umask(int(re.search(r"(?m)^UMask=(\d+)", UNIT)[1], 8))
    try:
        await publish_to(target(root := tmp_path / "served"), [sample(tmp_path)])
    finally:
        os.umask(before)
    paths = [root, *root.rglob("*")]
    assert any(path.suffix == ".aar" for path in paths)
    assert [path for path in paths if not path.stat().st_mode & stat.S_IROTH] == []


def test_the_readme_and_the_makefile_name_the_same_minimums():
    readme, makefile = ((ROOT / name).read_text() for name in ("README.md", "Makefile"))
    assert f"| git | {minimums.GIT} |" in readme
    assert f"| CMake | {minimums.CMAKE} |" in readme
    assert f"| git-lfs | {minimums.GIT_LFS_ON_WORKERS} |" in readme
    assert f"git={minimums.GIT}.0 git-lfs={minimums.GIT_LFS_ON_WORKERS}.0" in makefile

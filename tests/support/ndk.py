"""The stand-in NDK that `.ci/test-ndk` makes. What it builds links, but must never be run."""

from pathlib import Path

from tests.support.machine import TOOLS, need
from tests.support.project import Project


def hosted_ndk():
    """Its folder, which all tests share and none may change. It has arm64-v8a and x86_64."""
    return Path(need(str(TOOLS / "test-ndk")))


def ndk_project(root, files, keys=None):
    """A project of the cmake recipe. `keys` is TOML that takes the place of naming this NDK."""
    project = Project(root, files=files)
    project.configure(f'ndk = "{hosted_ndk()}"' if keys is None else keys)
    text = project.config.read_text().replace('command = ["./build.sh"]', 'recipe = "cmake"')
    project.config.write_text(text)
    return project

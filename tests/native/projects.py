"""Projects of the native recipes, and what their runs give."""

import zipfile
from pathlib import Path

from agent.verify.gate import verify
from agent.verify.policy import Policy
from tests.support.ndk import hosted_ndk
from tests.support.project import Project


def project_of(recipe, root, files, keys="", ndk=None):
    project = Project(root, files=files)
    use_recipe(project, recipe, keys, ndk)
    return project


def use_recipe(project, recipe, keys="", ndk=None):
    project.configure(f'ndk = "{ndk or hosted_ndk()}"\n{keys}')
    text = project.config.read_text().replace('command = ["./build.sh"]', f'recipe = "{recipe}"')
    project.config.write_text(text)


def libraries_of(run):
    """The bytes of each library of a run of one ABI, by name."""
    assert run.state == "succeeded", run.error
    with zipfile.ZipFile(run.artifact.path) as aar:
        names = [name for name in aar.namelist() if name.startswith("jni/")]
        return {name.rpartition("/")[2]: aar.read(name) for name in names}


def symbols_of(run, library):
    (path,) = Path(run.artifact.path).parent.glob("*debug-symbols.zip")
    with zipfile.ZipFile(path) as archive:
        return archive.read(next(name for name in archive.namelist() if library in name))


def strict_findings(run):
    report = verify(Path(run.artifact.path), Policy(strict=True, ndk=hosted_ndk()))
    return [f"{each.rule} {each.path}" for each in report.findings]


def log_of(project, run):
    return (project.state / f"runs/{run.id}/{next(iter(run.abis))}.1.log").read_text()


def module(name, kind="BUILD_SHARED_LIBRARY", **settings):
    """One module of an Android.mk. The settings are its LOCAL_ variables."""
    lines = (f"LOCAL_{key} := {value}\n" for key, value in settings.items())
    return f"include $(CLEAR_VARS)\nLOCAL_MODULE := {name}\n{''.join(lines)}include $({kind})\n"


def android_mk(*modules):
    return "".join(["LOCAL_PATH := $(call my-dir)\n", *modules])

"""The small project, with a build script that needs nothing from outside its source."""

from pathlib import Path

from tests.support.machine import need
from tests.support.project import Project

COMPILE = """\
clang --target=x86_64-linux-android$AAR_MIN_SDK -shared -fPIC -nostdlib -fuse-ld=lld \\
  -Wl,-soname,libtiny.so -Wl,-z,max-page-size=16384 tiny.c -o "$AAR_OUT/libtiny.so"
"""


def script(before="", after=""):
    return f"#!/bin/sh\nset -e\n{before}\n{COMPILE}{after}\n"


def sandboxed(root, before="", after="", keys="sandbox = true", files=None, **config):
    need("bwrap")
    files = {"build.sh": script(before, after)} | (files or {})
    return Project(root, files=files, project=keys, **config)


def logs_of(project, run_id):
    """By file name."""
    paths = Path(project.state, "runs", str(run_id)).rglob("*.log")
    return {path.name: path.read_text() for path in paths}


def log_of(project, run_id):
    return "\n".join(logs_of(project, run_id).values())


def open_pull_request(project, number, files, kind="pull"):
    """One commit on top of main, which also takes what is uncommitted. Returns its id."""
    project.git("checkout", "-q", "--detach")
    head = project.commit(files, "A proposal")
    project.git("update-ref", f"refs/{kind}/{number}/head", head)
    project.git("checkout", "-q", "main")
    return head

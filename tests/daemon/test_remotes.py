"""Sources behind real git servers."""

import getpass
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from agent import files
from tests.sandbox.projects import sandboxed
from tests.support import servers
from tests.support.consumers import resolve_with_maven
from tests.support.git_server import https_server
from tests.support.machine import free_port, need, sh, wait_for, write
from tests.support.project import repository
from tests.support.receiver import Receiver

PASSWORD = "p@ss/word-123"


@pytest.mark.heavy
def test_https_with_a_private_submodule_a_force_push_and_an_outage(project):
    library = repository(project.root / "library", {"value.h": "#define VALUE 7\n"})
    project.git("submodule", "add", f"../{library.name}", "lib")
    first = project.commit({"tiny.c": '#include "lib/value.h"\nint answer = VALUE;\n'})
    # Every git that the daemon starts writes down its arguments.
    spy = f'#!/bin/sh\necho "$@" >> {project.root}/arguments\nexec {need("git")} "$@"\n'
    path = f"{write(project.root / 'bin', {'git': spy})}:{os.environ['PATH']}"
    with https_server(project.root, f"ci:{PASSWORD}") as server, Receiver() as receiver:
        notify = f'[[project.notify]]\nurl = "{receiver.url}"\nsecret = "{receiver.secret}"'
        url = f"https://ci:p%40ss%2Fword-123@127.0.0.1:{server.server_port}/source"
        project.configure(f"poll = 0.2\n{notify}", source=url)
        with project.daemon({"GIT_SSL_CAINFO": str(server.ca), "PATH": path}) as daemon:
            daemon.wait(commit=first)
            server.down = True
            wait_for(lambda: server.refusals > 3 and receiver.events("source.failed"))
            project.git("commit", "--amend", "-m", "Rewritten")
            server.down = False
            daemon.wait(subject="Rewritten")
    assert len(receiver.events("source.failed")) == 1
    kept = [*files.files_under(project.state).values(), project.root / "arguments"]
    everything = b"".join(map(Path.read_bytes, kept)) + f"{daemon.log}{receiver.events()}".encode()
    assert b"word-123" not in everything


@contextmanager
def sshd(folder):
    port = free_port()
    for name in ("host", "user"):
        sh(need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
    write(folder, {"known": f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}"})
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    options = [f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={folder}/user.pub"]
    options += ["StrictModes=no", "PidFile=none", "UsePAM=yes", "PasswordAuthentication=no"]
    argv = [need("sshd"), "-De", "-f", os.devnull, "-h", folder / "host"]
    with subprocess.Popen([*argv, *(f"-o{o}" for o in options)], stderr=subprocess.PIPE) as server:
        try:
            assert any(b"listening" in line for line in server.stderr)
            yield port
        finally:
            server.terminate()


async def test_ssh_with_a_key_of_the_projects_own(project, monkeypatch):
    project.git("branch", "-m", "trunk")
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -F none -oUserKnownHostsFile={project.root}/known")
    with sshd(project.root) as port:
        url = f"ssh://{getpass.getuser()}@127.0.0.1:{port}{project.source}"
        project.configure('ssh_key = "user"', source=url)
        run = await project.run()
    assert (run.ref, run.artifact.coordinates) == (
        "refs/heads/trunk",
        "org.example:tiny:1.0.0-SNAPSHOT",
    )


@pytest.mark.heavy
def test_a_push_to_gitea_ends_in_its_registry_and_its_commit_status(project, tmp_path):
    with servers.gitea() as gitea:
        url = gitea.create_repository("tiny", private=True)
        project.git("push", url, "main")
        tables = f"""poll = 3600
            tags = ["v*"]
            hook_secret = "hook-secret"
            forge = "gitea"
            [[project.publish]]
            url = "{gitea.maven_url}"
            username = "{gitea.username}"
            password = "{gitea.password}"
            [[project.notify]]
            kind = "gitea"
            url = "{gitea.url}/{gitea.username}/tiny"
            token = "{gitea.token}"
        """
        project.configure(tables, source=url)
        with project.daemon() as daemon:
            daemon.wait(id=1)
            gitea.add_hook("tiny", f"{daemon.url}/hooks/tiny", "hook-secret")
            head = project.commit()
            project.git("push", url, "main")
            snapshot = daemon.wait(commit=head)
            wait_for(lambda: "success" in [s["status"] for s in gitea.statuses("tiny", head)])
            project.git("tag", "v1.0.0")
            project.git("push", url, "v1.0.0")
            release = daemon.wait(ref="refs/tags/v1.0.0")
        for artifact in (snapshot["artifact"], release["artifact"]):
            resolved = resolve_with_maven(tmp_path, gitea.maven_url, artifact["coordinates"])
            assert files.file_digest(resolved) == artifact["sha256"]


@pytest.mark.heavy
def test_a_pull_request_on_gitea_gets_its_status(tmp_path):
    project = sandboxed(tmp_path)
    with servers.gitea() as gitea:
        url = gitea.create_repository("tiny", private=True)
        project.git("push", url, "main")
        tables = f"""poll = 3600
            pull_requests = true
            hook_secret = "hook-secret"
            forge = "gitea"
            [[project.notify]]
            kind = "gitea"
            url = "{gitea.url}/{gitea.username}/tiny"
            token = "{gitea.token}"
        """
        project.configure(tables, source=url, server='public_url = "https://ci.example.org"')

        def propose(source):
            head = project.commit({"tiny.c": source})
            project.git("push", url, "HEAD:proposal")
            return head

        def verdict(head):
            statuses = gitea.statuses("tiny", head)
            return next((each for each in statuses if each["status"] != "pending"), None)

        with project.daemon() as daemon:
            daemon.wait(id=1)
            head = propose("int renamed(void) { return 1; }")
            gitea.add_hook("tiny", f"{daemon.url}/hooks/tiny", "hook-secret")
            request = {"head": "proposal", "base": "main", "title": "Rename"}
            gitea.api("POST", f"/repos/{gitea.username}/tiny/pulls", request)
            status = wait_for(lambda: verdict(head))
            assert (status["status"], status["target_url"]) == (
                "success",
                "https://ci.example.org/runs/2",
            )
            assert "main; 1 removed" in status["description"]
            assert "pr-1-SNAPSHOT" in status["description"]
            head = propose("broken")
            assert wait_for(lambda: verdict(head))["status"] == "failure"

"""Routing, messages, the configuration and the command line."""

import asyncio
import socket
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from agent import __version__
from agent.cluster.executor import address_for_workers
from agent.cluster.messages import Report, StatusUpdate
from agent.cluster.remote_jobs import Job, RemoteJobs
from agent.cluster.routing import ANY, Equipment, Needs
from agent.cluster.worker import SharedSlots
from agent.config.cluster import Cluster
from agent.config.root import Server
from agent.model import AbiResult, Blob, PinnedSource, Toolchain
from agent.recipes import RECIPES
from agent.recipes.onnxruntime.recipe import OnnxRuntimeRecipe
from agent.recipes.request import AbiRequest
from tests.cluster.fleet import stand_in_ndk
from tests.support.machine import agent, free_port, sh, write
from tests.support.project import Project


def request(qnn=None, **fields):
    recipe = OnnxRuntimeRecipe(qnn=qnn)
    usual = {"run_id": 1, "project": "p", "variant": "v", "abi": "x86", "recipe": recipe}
    return AbiRequest(**usual | fields, pinned=PinnedSource("0" * 40), inputs="")


def test_a_request_needs_its_ndks_version_and_qnn_only_if_it_uses_that(tmp_path):
    ndk = stand_in_ndk(tmp_path / "r27", "27.2.1")
    assert Needs.of(request(qnn=tmp_path)) == Needs()
    assert Needs.of(request(ndk=ndk, abi="linux-x64")) == Needs()
    assert Needs.of(request(ndk=Path("/absent/ndk/26.1.0"))) == Needs("26.1.0")
    with_qnn = {"ndk": ndk, "qnn": tmp_path, "params": ("--use_qnn=static_lib",)}
    assert Needs.of(request(**with_qnn)) == Needs("27.2.1", ANY)
    write(tmp_path, {"sdk.yaml": "version: 2.45.0.1"})
    needs = Needs.of(request(**with_qnn))
    assert needs.describe("team") == (
        "a worker with NDK 27.2.1 and QNN SDK 2.45.0 "
        f"(task queue team/{__version__}/ndk-27.2.1/qnn-2.45.0)"
    )


def test_a_worker_offers_all_that_it_has_and_uses_its_own_paths(tmp_path, monkeypatch):
    old, new = (stand_in_ndk(tmp_path / "ndk" / v, v) for v in ("9.0", "27.0"))
    monkeypatch.setenv("ANDROID_HOME", str(tmp_path))
    monkeypatch.setenv("QNN_HOME", str(write(tmp_path, {"sdk.yaml": "version: 2.45.0"})))
    equipment = replace(Equipment.find(), cargo=False)
    assert set(equipment.offers("q").values()) == {
        Needs(ndk, qnn) for ndk in (None, "9.0", "27.0") for qnn in (None, ANY, "2.45.0")
    } | {Needs(ANY)}
    theirs = request(ndk=Path("/absent/9.0"), sdk=Path("/absent"), qnn=Path("/absent"))
    ours = equipment.adapt(theirs, Needs("9.0", qnn=ANY))
    assert (ours.ndk, ours.sdk, ours.recipe.qnn) == (old, None, tmp_path)
    assert equipment.adapt(request(), Needs()).ndk == new


def test_ndk_build_and_cargo_wait_for_a_worker_that_has_their_tools(tmp_path, monkeypatch):
    by_make, by_cargo = (Needs.of(request(recipe=RECIPES[n]())) for n in ("ndk-build", "cargo"))
    assert by_cargo.describe("q") == (
        f"a worker with an NDK and cargo (task queue q/{__version__}/ndk-any/cargo)"
    )
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CARGO_HOME", str(tmp_path))
    ndk = stand_in_ndk(tmp_path / "ndk", "27.0")

    def served(*ndks):
        offers = Equipment.find(ndks).offers("q").values()
        return [needs for needs in (by_make, by_cargo) if needs in offers]

    assert served(ndk) == [by_make]
    write(tmp_path, {"cargo": "#!/bin/sh"})
    assert served(ndk) == [by_make, by_cargo]
    assert served() == []
    assert Equipment.find([ndk]).adapt(request(), by_cargo).ndk == ndk


@given(st.lists(st.tuples(st.binary(max_size=9), st.booleans())))
def test_a_log_arrives_once_however_many_answers_are_lost(steps):
    job, written, offset, arrived = Job("1.x86", request(), Mock(), ""), b"", 0, b""
    for output, answered in steps:
        written += output
        progress = StatusUpdate(worker="w", stream="s", offset=offset, started=True)
        arrived += job.advance(progress, written[offset:])
        offset = len(written) if answered else offset
    assert arrived == written
    assert job.observer.started.call_count == bool(steps)


def test_a_job_is_over_once_its_run_ends_or_another_attempt_begins():
    remote = RemoteJobs(lambda run_id: run_id == 1)
    assert remote.may_return("1.x86.1.abc")
    remote.jobs["1.x86.2.abc"] = Mock()
    assert remote.may_return("1.x86_64.1.abc")
    assert not any(map(remote.may_return, ["1.x86.1.abc", "2.x86.1.abc", "nonsense"]))


@pytest.mark.parametrize(("name", "sha256"), [("../x.h", "0" * 64), ("/x.h", "0" * 64), ("x", "y")])
def test_a_report_names_no_file_outside_its_folder(name, sha256):
    with pytest.raises(ValidationError):
        Report(result=AbiResult("x86", Toolchain("", ""), {}, headers={name: Blob(sha256, 1)}))


async def test_a_full_worker_polls_no_more_and_declines():
    slots = SharedSlots(1)
    await slots.reserve_slot(None)
    await slots.reserve_slot(None)  # another queue's poll shares the slot
    assert await slots.take(0)
    poll = asyncio.create_task(slots.reserve_slot(None))
    assert not await slots.take(0.01) and not poll.done()
    slots.give_back()
    await poll


def test_the_address_that_workers_get():
    def address(**server):
        return address_for_workers(Server(**server), "http://127.0.0.1:8642")

    assert address() == "http://127.0.0.1:8642"
    assert address(listen="0.0.0.0:8642") == f"http://{socket.gethostname().lower()}:8642"
    assert address(public_url="https://u:secret@ci.test/aar/") == "https://ci.test/aar"


def test_tls_is_on_when_anything_calls_for_it():
    assert not Cluster(temporal="t:1").uses_tls
    assert Cluster(temporal="t:1", api_key="secret").uses_tls
    assert not Cluster(temporal="t:1", api_key="secret", tls=False).uses_tls
    with pytest.raises(ValidationError, match="TLS is off"):
        Cluster(temporal="t:1", ca_file="ca.pem", tls=False)


@pytest.mark.parametrize(
    ("flags", "token", "message"),
    [
        (["--temporal", "http://t:1"], "token", "--temporal: write HOST:PORT"),
        (["--cache-size", "lots"], "token", "--cache-size: write bytes"),
        (["--cert-file", __file__], "token", "give both or neither"),
        (["--ca-file", __file__.replace("test_parts", "fleet")], "token", "is no PEM file"),
        (["--ndk", "absent"], "token", "absent does not exist"),
        ([], "", "AAR_AGENT_TOKEN is not set"),
    ],
)
def test_a_worker_explains_bad_input(tmp_path, flags, token, message):
    usual = ["--temporal", f"127.0.0.1:{free_port()}", "--state-dir", tmp_path]
    done = agent("worker", *usual, *flags, env={"AAR_AGENT_TOKEN": token})
    assert done.returncode == 2 and message in done.stderr


def test_without_a_cluster_the_sdk_is_never_loaded(tmp_path):
    with Project(tmp_path).daemon() as daemon:
        daemon.wait()
        assert "temporal" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()


def test_a_missing_sdk_names_the_extra(tmp_path):
    project = Project(tmp_path, top=f'[cluster]\ntemporal = "127.0.0.1:{free_port()}"')
    script = "import sys; sys.modules['temporalio'] = None; from agent.cli import main; main()"
    with pytest.raises(AssertionError, match=r"error: .*aar-agent\[cluster\]"):
        sh(sys.executable, "-c", script, "run", "-c", project.config)

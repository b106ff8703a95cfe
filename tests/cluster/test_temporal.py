"""The whole cluster: a real daemon, a real Temporal server and real workers."""

import base64
import json
import re
import signal
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.error import HTTPError

import pytest
import trustme

from agent.model import ABIS
from tests.cluster.fleet import (
    TOKEN,
    Fleet,
    Temporal,
    abi_once,
    libraries,
    publications,
    stand_in_ndk,
)
from tests.support.machine import free_port, need, wait_for

pytestmark = pytest.mark.heavy
HOLD = 'echo "holding $AAR_ABI"; gate go; echo "released $AAR_ABI"'


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    with closing(Temporal(tmp_path_factory.mktemp("temporal"))) as server:
        yield server.start()


@pytest.fixture
def fleet(tmp_path, temporal):
    with Fleet(tmp_path, temporal.address) as fleet:
        yield fleet


def log_of(project, run=1, abi="x86_64", attempt=1):
    path = project.state / "runs" / str(run) / f"{abi}.{attempt}.log"
    return path.read_text() if path.exists() else ""


def test_two_workers_build_what_a_local_build_does(fleet, temporal):
    project = fleet.project(abis=ABIS)
    project.settings(build_abis=ABIS, build_params=["-DONLY_OVER_HTTP"])
    project.hook(HOLD)
    fleet.workers("a", "b")
    with project.daemon() as daemon:
        wait_for(lambda: len(project.builds) == 2)
        wait_for(lambda: sum("holding" in log_of(project, abi=abi) for abi in ABIS) == 2)
        statuses = daemon.runs()[0]["abis"].values()
        assert sorted(status["worker"] or "" for status in statuses) == ["", "", "a", "b"]
        assert "a worker (task queue" in (shown := project.cli("status").stdout)
        assert re.search(r"\bon a\b", shown) and re.search(r"\bon b\b", shown), shown
        project.release("go")
        remote = libraries(run := daemon.wait())
        assert [status["attempts"] for status in run["abis"].values()] == [1] * 4
        main_token, daemon.token = daemon.token, TOKEN
        with pytest.raises(HTTPError, match="401"):
            daemon.request("/api/projects/tiny/trigger", {})
    assert not list(project.state.glob("work/*/*/*"))

    (local,) = project.build()  # `build` stays on this machine
    assert [status["worker"] for status in local["abis"].values()] == [None] * 4
    project.configure(top='state_dir = "other"')
    (fresh,) = project.build()
    assert len(project.builds) == 8
    assert remote == libraries(fresh) and len(remote) == 4

    listed = temporal.ask("workflow", "list")
    assert len(listed) >= 4
    for workflow in listed:
        shown = temporal.ask("workflow", "show", "-w", workflow["execution"]["workflowId"])
        payloads = [base64.b64decode(p) for p in re.findall('"data": "(.*?)"', json.dumps(shown))]
        assert payloads and max(map(len, payloads)) < 500
        assert not re.search(f"{TOKEN}|{main_token}|ONLY_OVER_HTTP", str(payloads))


@pytest.mark.parametrize(("how", "why"), [(signal.SIGKILL, "lost"), (signal.SIGTERM, "stopped")])
def test_the_abi_of_a_worker_that_dies_moves_to_another(fleet, how, why):
    project = fleet.project("worker_timeout = 8")
    project.hook("if first time; then gate never; fi")
    workers = fleet.workers("a", "b")
    with project.daemon() as daemon:
        victim = abi_once(daemon, state="running")["worker"]
        wait_for((project.root / "first-time").exists)
        assert workers.pop(victim).stop(how) == (0 if why == "stopped" else -9)
        status = daemon.wait()["abis"]["x86_64"]
    assert (status["attempts"], status["worker"]) == (2, *workers)
    assert f"The worker {victim} was {why}" in log_of(project)
    assert len(publications(project)) == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_restarted_daemon_reattaches(fleet, how):
    abis = ["x86", "x86_64", "arm64-v8a"]  # one of which waits in the queue
    project = fleet.project(abis=abis)
    project.hook(HOLD)
    fleet.workers("a", "b")
    with project.daemon() as daemon:
        wait_for(lambda: sum("holding" in log_of(project, abi=abi) for abi in abis) == 2)
        daemon.stop(how)
    project.release("go")
    with project.daemon() as daemon:
        run = daemon.wait()
        assert len(daemon.runs()) == 1
    assert sorted(project.builds) == sorted(abis)
    assert [status["attempts"] for status in run["abis"].values()] == [1] * 3
    assert all(f"released {abi}" in log_of(project, abi=abi) for abi in abis)
    assert len(publications(project)) == 1


def test_settings_that_changed_during_a_restart_replace_the_build_in_flight(fleet):
    project = fleet.project()
    project.hook("if first time; then gate never; fi")
    fleet.workers("a")
    with project.daemon():
        wait_for((project.root / "first-time").exists)
    project.settings(build_params=["-Danswer=renamed"])
    with project.daemon() as daemon:
        assert b"renamed" in libraries(daemon.wait())["jni/x86_64/libtiny.so"]


def test_without_a_server_or_a_worker_the_run_says_so_and_outlives_a_killed_server(tmp_path):
    with closing(Temporal(tmp_path)) as server, Fleet(tmp_path, server.address) as fleet:
        project = fleet.project(abis=["x86", "x86_64"])
        project.hook(HOLD)
        with project.daemon() as daemon:
            abi_once(daemon, waiting_for=f"the Temporal server at {server.address} (cannot connect")
            server.start()
            abi_once(daemon, waiting_for=f"a worker (task queue {fleet.queue}/")
            fleet.workers("a", "b")
            wait_for(lambda: len(project.builds) == 2)
            server.close()
            project.release("go")
            daemon.wait()  # builds under way need no server to finish
            assert len(publications(project)) == 1

            project.hook("gate again")
            commit = project.commit()
            wait_for(lambda: daemon.runs(commit=commit))
            abi_once(daemon, waiting_for="the Temporal server")
            server.start()
            wait_for(lambda: len(project.builds) == 4)
            server.close()
            server.start()
            project.release("again")
            daemon.wait(commit=commit)
            assert len(publications(project)) == 2

            server.close()
            assert daemon.stop() == 0


def test_cancel_and_supersede_end_the_remote_process_tree(fleet):
    project = fleet.project()
    project.config.write_text(re.sub("grace = .*", "", project.config.read_text()))
    project.hook("""setsid sh -c 'trap "" TERM; echo $$ >> "$0/pids"; sleep 300' "$ROOT" &
        gate go""")
    fleet.workers("a")

    def child(number):
        path = project.root / "pids"
        pids = wait_for(lambda: path.exists() and path.read_text().split()[number:])
        return Path("/proc", pids[0])

    with project.daemon() as daemon:
        first = child(0)
        daemon.request("/api/runs/1/cancel", {})
        wait_for(lambda: not first.exists(), timeout=10)
        daemon.wait("cancelled", id=1)

        project.commit()
        second = child(1)
        newest = project.commit()
        daemon.wait("superseded", id=2)
        wait_for(lambda: not second.exists(), timeout=10)
        project.release("go")
        daemon.wait(commit=newest)
    assert len(publications(project)) == 1


def test_retries_follow_the_daemons_policy_alone(fleet):
    project = fleet.project()
    project.hook('echo "curl: (6) Could not resolve host: example.org"; exit 1')
    fleet.workers("a")
    with project.daemon() as daemon:
        assert daemon.wait("failed")["abis"]["x86_64"]["attempts"] == len(project.builds) == 3
        project.hook('echo "tiny.c:1:1: error: expected a semicolon"; exit 1')
        run = daemon.wait("failed", commit=project.commit())
    assert "expected a semicolon" in run["error"]
    assert len(project.builds) == 4


def test_an_abi_goes_back_to_its_warm_worker_unless_that_is_gone(fleet):
    project = fleet.project('warm_wait = "5s"')
    workers = fleet.workers("a", "b")
    with project.daemon() as daemon:
        warm = daemon.wait()["abis"]["x86_64"]["worker"]
        for _ in range(4):
            assert daemon.wait(commit=project.commit())["abis"]["x86_64"]["worker"] == warm
        workers.pop(warm).stop(signal.SIGKILL)
        status = daemon.wait(commit=project.commit())["abis"]["x86_64"]
    assert (status["attempts"], status["worker"]) == (1, *workers)


def test_abis_go_to_workers_with_their_ndk_and_ndks_are_never_mixed(fleet):
    old, new = (stand_in_ndk(fleet.root / f"r{v}", f"{v}.0.1") for v in (26, 27))
    project = fleet.project(abis=["x86", "x86_64"], project='ndk = "/elsewhere/ndk/27.0.1"')
    project.hook('echo "with $ANDROID_NDK_HOME"')
    fleet.start_worker("old", "--ndk", old).says("connected")
    with project.daemon() as daemon:
        abi_once(daemon, waiting_for="a worker with NDK 27.0.1")
        fleet.start_worker("new", env={"ANDROID_NDK_HOME": str(new)})
        for status in daemon.wait()["abis"].values():
            assert (status["worker"], status["toolchain"]) == ("new", "NDK 27.0.1")
        assert f"with {new}" in log_of(project)

    project.config.write_text(re.sub("ndk = .*", "", project.config.read_text()))
    project.hook(HOLD)
    commit = project.commit()
    with project.daemon() as daemon:
        wait_for(lambda: len(project.builds) == 4)
        project.release("go")
        assert "different NDKs" in daemon.wait("failed", commit=commit)["error"]


def test_a_worker_with_the_wrong_token_is_named(fleet):
    project = fleet.project()
    project.config.write_text(
        project.config.read_text().replace("delay =", "attempts = 1\ndelay =")
    )
    fleet.start_worker("a", env={"AAR_AGENT_TOKEN": "mistyped"})
    with project.daemon() as daemon:
        error = daemon.wait("failed")["error"]
    assert "The worker a has a token that the daemon" in error and "AAR_AGENT_TOKEN" in error


NGINX = """daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
http {{
  access_log off; client_body_temp_path {folder}/t; proxy_temp_path {folder}/t;
  fastcgi_temp_path {folder}/t; uwsgi_temp_path {folder}/t; scgi_temp_path {folder}/t;
  server {{
    listen 127.0.0.1:{port} ssl http2;
    ssl_certificate {folder}/server.pem; ssl_certificate_key {folder}/server.pem;
    ssl_client_certificate {folder}/ca.pem; ssl_verify_client on;
    location / {{
      if ($http_authorization != "Bearer the-api-key") {{ return 401; }}
      grpc_read_timeout 120s; grpc_pass {temporal};
    }}
  }}
}}"""


@contextmanager
def guarded(temporal, folder):
    """The development server has no TLS, so nginx asks for a certificate and a key for it."""
    ca, port = trustme.CA(), free_port()
    client = ca.issue_cert("client.example.org")
    ca.cert_pem.write_to_path(folder / "ca.pem")
    server = ca.issue_cert("temporal.example.org")
    server.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    client.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    client.private_key_pem.write_to_path(folder / "key.pem")
    config = folder / "nginx.conf"
    config.write_text(NGINX.format(folder=folder, port=port, temporal=temporal.address))
    with subprocess.Popen([need("nginx"), "-c", config]) as nginx:
        try:
            yield f"127.0.0.1:{port}"
        finally:
            nginx.terminate()


def test_mutual_tls_and_an_api_key(tmp_path, temporal):
    keys = {f"{name}_file": tmp_path / f"{name}.pem" for name in ("ca", "cert", "key")}
    keys["server_name"] = "temporal.example.org"
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in keys.items()]
    table = "".join(f'{key} = "{value}"\n' for key, value in keys.items())
    with guarded(temporal, tmp_path) as address, Fleet(tmp_path, address) as fleet:
        project = fleet.project(table + 'api_key = "the-api-key"')
        project.hook("env")
        fleet.start_worker("keyless", *flags).says("it refuses the credentials")
        fleet.start_worker("wary", *flags[1:]).says("its certificate is not trusted")
        worker = fleet.start_worker("a", *flags, env={"TEMPORAL_API_KEY": "the-api-key"})
        with project.daemon() as daemon:
            assert daemon.wait()["abis"]["x86_64"]["worker"] == "a"
    assert not re.search("(TEMPORAL_API_KEY|AAR_AGENT_TOKEN)=", log_of(project))
    assert "the-api-key" not in worker.log + daemon.log

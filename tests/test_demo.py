"""The demo, as a new user meets it."""

import signal
import subprocess
import sys
import zipfile

import aiohttp
import pytest

from agent.demo.project import write_sample
from agent.demo.receiver import receiving
from agent.model import ABIS
from agent.plan.configuration import load_config
from tests.conftest import ROOT
from tests.support.machine import AGENT, agent, need, sh, wait_for, write
from tests.support.project import commit

ANSWER = "has 8 words and the fingerprint"


def test_the_demo_builds_calls_and_then_follows_commits(tmp_path):
    folder = tmp_path / "a demo"
    once = agent("demo", "--once", "--dir", folder)
    assert once.returncode == 0, once.stdout
    assert 'implementation("com.example:demo:1.0.0-SNAPSHOT")' in once.stdout
    assert ANSWER in once.stdout
    names = set(zipfile.ZipFile(next(folder.glob("state/maven/**/*.aar"))).namelist())
    assert {f"jni/{abi}/lib{name}.so" for abi in ABIS for name in ("words", "demo_jni")} <= names
    assert {"headers/words.h", "assets/stopwords.txt", "classes.jar"} <= names
    jar = next(folder.glob("state/maven/**/demo-desktop-*-1.jar"))
    assert ANSWER in sh(need("java"), "-cp", jar, "com.example.demo.Demo")

    output = tmp_path / "output"
    with output.open("w") as file:
        watching = subprocess.Popen([*AGENT, "demo", "--dir", folder], stdout=file, stderr=file)
    try:
        wait_for(lambda: "Watching" in output.read_text())
        commit(folder / "source", {"assets/stopwords.txt": "or\n"})
        wait_for(lambda: "signature valid: run.succeeded for run 2" in output.read_text())
    finally:
        watching.send_signal(signal.SIGINT)
        assert watching.wait(60) == 0
    assert len(list(folder.glob("state/maven/**/*.aar"))) == 2


@pytest.mark.parametrize("name", ["agent.toml", "notes.txt"])
def test_the_demo_overwrites_nothing(tmp_path, name):
    done = agent("demo", "--once", "--dir", write(tmp_path, {name: "mine"}))
    assert "holds other files" in done.stderr
    assert done.returncode == 2


async def test_the_demo_calls_no_wrong_signature_valid(project):
    said, event = [], {"type": "run.succeeded", "data": {"id": 1}}
    async with receiving(said.append) as subscribe, aiohttp.ClientSession() as session:
        (notifier,) = subscribe(load_config(project.config)).projects[0].notify
        async with session.post(notifier.address, json=event) as response:
            assert response.status == 401
    assert said == []


async def test_the_demo_commits_for_a_user_who_signs_every_commit(tmp_path, monkeypatch):
    settings = write(tmp_path, {"git": "[commit]\ngpgSign = true\n[gpg]\nprogram = false\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings / "git"))
    assert (await write_sample(tmp_path / "demo")).exists()


@pytest.mark.heavy
def test_the_demo_works_installed_outside_the_checkout(tmp_path, monkeypatch):
    """pip makes a wheel of what is committed, so this also shows that the wheel is whole."""
    monkeypatch.delenv("PYTHONPATH")
    url = f"git+{ROOT.as_uri()}".replace("//", "//localhost", 1)  # older pips want a host
    sh(sys.executable, "-m", "venv", tmp_path / "venv")
    sh(tmp_path / "venv/bin/pip", "install", "--no-compile", f"aar-agent[demo] @ {url}")
    assert ANSWER in sh(tmp_path / "venv/bin/aar-agent", "demo", "--once", cwd=tmp_path)

"""Which variables a build gets, and what is said of the others."""

import json

import pytest

from agent import redact
from agent.config.load import referenced_variables
from agent.model import PinnedSource
from agent.native.fingerprint import setup_of
from agent.process.environment import OWNER, Reason, for_build
from agent.recipes.base import Tools
from agent.recipes.command import CommandRecipe
from agent.recipes.request import AbiRequest
from agent.recipes.toolchain import identify
from tests.cluster.fleet import TOKEN as WORKER_TOKEN
from tests.cluster.test_job_runner import Bench

TOKEN = "3f9a1c07b2e84d65a0c1f7e29b3d4856"


@pytest.fixture
def export(monkeypatch):
    referenced_variables.clear()
    return lambda **variables: [monkeypatch.setenv(*each) for each in variables.items()]


def test_a_lone_user_name_withholds_only_where_it_is_a_login(export):
    redact.register_url("https://acmecorp@host/repo.git")
    referenced_variables.update(["LOGIN", "USER", "ORG"])
    kept = dict.fromkeys(["USER", "LOGNAME", "ORG", "WORKSPACE"], "acmecorp")
    kept |= {"HOME": "/home/acmecorp", "CFLAGS": "-DVENDOR=acmecorp", "OTHER": "com.acmecorp"}
    export(**kept, LOGIN="acmecorp", CLONE="https://acmecorp@host/repo.git")
    env = for_build(["ORG"])
    assert kept.items() <= env.variables.items()
    assert env.withheld["LOGIN"] is env.withheld["CLONE"] is Reason.VALUE
    assert env.missed == ("CLONE",)
    assert redact.mask("acmecorp") == "***"


@pytest.mark.parametrize("token", [TOKEN, "glpat-abcd-efgh-ijkl-mnop"])
@pytest.mark.parametrize("password", ["", ":x-oauth-basic"])
def test_a_user_name_that_is_shaped_like_a_token_is_withheld_anywhere(export, token, password):
    redact.register_url(f"https://{token}{password}@host/repo.git")
    export(HEADER=f"Authorization: Bearer {token}")
    assert for_build(["HEADER"]).withheld["HEADER"] is Reason.VALUE


def test_what_a_build_gets_is_masked_and_stays_available(export):
    given = {
        "DEPS_TOKEN": "deps-value",
        "PGPASSWORD": "database-word",
        "CACHE_KEY": "main",
        "USE_TOKEN": "true",
        "VENDOR": "vendor-value",
        "https_proxy": "bob:proxy%21word@127.0.0.1:1",
        "PIP_EXTRA_INDEX_URL": "https://host/a https://bob:index-word@host/b",
    }
    export(**given)
    keep = ["DEPS_TOKEN", "USE_TOKEN", "VENDOR"]
    for_build(keep)
    assert redact.mask("deps-value proxy!word index-word") == "*** *** ***"
    assert redact.mask("database-word main") == "*** main"
    assert redact.mask("true vendor-value bob") == "true vendor-value bob"
    assert given.items() <= for_build(keep).variables.items()


def test_the_fingerprint_has_what_the_build_gets(export):
    who = {"run_id": 1, "project": "p", "variant": "v", "inputs": ""}
    request = AbiRequest(abi="x86", recipe=CommandRecipe(), pinned=PinnedSource(""), **who)
    tools = Tools(identify("", [], None), None)
    export(CFLAGS="-DKEY=correct-horse")
    given = setup_of(request, tools)
    redact.register("correct-horse")
    withheld = setup_of(request, tools)
    assert withheld != given
    export(CFLAGS="-DKEY=correct-horse -O1")
    assert setup_of(request, tools) == withheld


async def test_each_log_names_what_is_withheld_and_the_run_warns_where_it_matters(project, export):
    secret = "correct-horse"
    missed = {"CFLAGS": f"-DKEY={secret}", "COPY": secret, "MAKEFLAGS": "-j9"}
    expected = {"HOOK": secret, "CI_JOB_TOKEN": "unrelated-value", "GIT_PREFIX": "x"}
    export(**missed, **expected)
    project.configure('hook_secret = "${HOOK}"\nenv = ["MAKEFLAGS"]\ncheck_command = ["true"]')
    for cached in (False, True):
        run = await project.run()
        assert run.abis["x86_64"].cached == cached
        warned = [name for name in missed | expected if f" {name}," in str(run.warnings)]
        assert warned == list(missed)
    for step in ("x86_64", "check"):
        log = (project.state / f"runs/1/{step}.1.log").read_text()
        assert [name for name in missed | expected if f" {name} is withheld" not in log] == []
        assert secret not in log
        assert "unrelated-value" not in log


async def test_a_variable_that_env_lets_through_is_masked_in_the_check_and_its_error(
    project, export
):
    export(DEPS_TOKEN='made"up/value')
    script = json.dumps('echo "error: $DEPS_TOKEN"; exit 1')
    project.configure(f'env = ["DEPS_TOKEN"]\ncheck_command = ["sh", "-c", {script}]')
    project.hook('echo "got $DEPS_TOKEN"')
    assert "error: ***" in (await project.run()).error
    assert "got ***\n" in (project.state / "runs/1/x86_64.1.log").read_text()
    assert "error: ***\n" in (project.state / "runs/1/check.1.log").read_text()


async def test_a_masked_user_name_stays_in_coordinates_and_paths(project):
    redact.register_url("https://example@host/repo.git")
    document = (await project.run()).to_json()
    assert document["state"] == "succeeded"
    assert "org/example" in document["artifact"]["path"]
    assert "***" not in json.dumps(document, default=str)


async def test_a_worker_masks_and_names_variables_too(tmp_path, export):
    export(DEPS_TOKEN="made-up-value", CFLAGS=f"-DKEY={WORKER_TOKEN}", **{OWNER: ""})
    async with Bench(tmp_path) as bench:
        bench.open(project='env = ["DEPS_TOKEN"]').hook('echo "got $DEPS_TOKEN"')
        run = await bench.run()
        assert "got ***\n" in bench.log(run)
        assert "CFLAGS is withheld" in bench.log(run)
        assert "the variable CFLAGS" in bench.job.report.result.warnings[0]

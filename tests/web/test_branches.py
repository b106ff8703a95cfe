"""Branches, releases and their history, through the API. test_browser_branches.py has the page."""

import sqlite3
from contextlib import closing

import pytest

from agent.model import AbiStatus, Artifact, Run, State
from agent.plan.configuration import load_config
from agent.runs import releases
from agent.runs.engine import Engine
from agent.runs.housekeeping import Housekeeper
from agent.runs.standings import Watched
from agent.runs.tracker import Tracker
from agent.web.growth import growth_of
from agent.web.plots import plots_of
from tests.support.machine import until, write
from tests.web.conftest import BEARER

BROKEN = {"tiny.c": "broken"}


async def settle(site):
    """One look at the source, and all the runs that it starts. Returns the status."""
    await Tracker(site.engine, "tiny").scan()
    for run in site.engine.dispatcher.runs:
        await site.ended(run.id)
    return await site.get("/api/status")


def states_in(status):
    return {
        each["name"]: [
            (cell["verdict"] or cell["cancelled"] or {}).get("state") for cell in each["variants"]
        ]
        for each in status["branches"]
    }


async def test_main_speaks_for_a_variant_whatever_ran_since_and_whatever_is_pruned(serve):
    site = await serve(project='branches = ["main", "dev*"]', top="[retention]\nruns = 1")
    project = site.project
    await settle(site)
    project.git("branch", "develop")
    broke = project.commit(BROKEN, "Break it")
    await settle(site)
    project.commit({"tiny.c": "still broken"})
    await settle(site)
    await site.ended(await site.trigger(ref="develop"))
    await Housekeeper(site.engine).sweep()
    kept = [(run["ref"][11:], run["state"]) for run in await site.get("/api/runs")]
    assert kept == [("develop", "succeeded"), ("main", "failed"), ("main", "failed")]

    status = await site.get("/api/status")
    assert states_in(status) == {"main": ["failed"], "develop": ["succeeded"]}
    (variant,), (cell,) = status["variants"], status["branches"][0]["variants"]
    assert variant["latest"]["state"] == "failed"
    assert variant["published"]["artifact"]["coordinates"] == "org.example:tiny:1.0.0-SNAPSHOT"
    assert (cell["broken_by"]["commit"], cell["broken_by"]["subject"]) == (broke, "Break it")
    assert "failing" in await site.get("/badge/tiny/default.svg")
    assert 'implementation("org.example:tiny:1.0.0-SNAPSHOT")' in await site.get("/")

    project.git("branch", "-D", "develop")
    assert list(states_in(await settle(site))) == ["main"]


async def test_a_commit_is_blamed_only_where_the_history_shows_it(site):
    async def blame(*changes):
        for change in changes:
            site.project.commit(change, next(iter(change)))
        (cell,) = (await settle(site))["branches"][0]["variants"]
        return cell["broken_by"]["subject"], cell["suspects"]

    await settle(site)
    assert await blame(BROKEN, {"README": ""}) == ("README", 2)
    assert "one of the 2 commits" in await site.get("/")
    site.project.git("reset", "--hard", "HEAD~2")
    assert await blame({"tiny.c": "otherwise broken"}) == ("tiny.c", 1)
    site.project.git("reset", "--hard", "HEAD~")
    site.project.hook("echo 'curl: (6) Could not resolve host: x'; exit 1")
    assert await blame({"NOTES": ""}) == ("NOTES", None)


async def test_no_other_branch_stands_in_for_a_main_branch_that_is_gone(serve):
    site = await serve(project='branches = ["main", "develop"]')
    site.project.git("branch", "develop")
    site.project.git("branch", "-m", "main", "trunk")
    status = await settle(site)
    assert "names main as the main branch" in status["problems"][0]["message"]
    assert status["variants"][0]["published"] is None
    assert "unknown" in await site.get("/badge/tiny/default.svg")


async def test_a_release_says_which_repository_lacks_it(serve):
    site = await serve(project='[[project.publish]]\nurl = "blocked/maven"')
    write(site.project.root, {"blocked": ""})
    site.project.git("tag", "v1")
    await site.ended(await site.trigger(ref="v1"))
    assert "It has not reached" in await site.get("/releases")
    (site.project.root / "blocked").unlink()
    await site.post("/api/runs/1/republish")
    assert (await site.get("/api/releases"))[0]["lacking"] == []


@pytest.mark.parametrize("remedy", ["rebuild", "delete", "dismiss"])
async def test_a_failed_release_stays_until_it_is_dealt_with(serve, remedy):
    site = await serve(project='tags = ["v*"]')
    await settle(site)
    site.project.hook("exit 127")
    site.project.git("tag", "v1.0.0")
    await settle(site)
    site.project.hook("")
    await site.ended(await site.trigger())
    assert states_in(await settle(site)) == {"main": ["succeeded"], "v1.0.0": ["failed"]}
    dismiss = "/api/projects/tiny/dismiss"
    assert await site.status("POST", dismiss, headers=BEARER, json={"ref": "main"}) == 404
    if remedy == "rebuild":
        await site.ended(await site.trigger(ref="v1.0.0"))
    elif remedy == "delete":
        site.project.git("tag", "-d", "v1.0.0")
    else:
        await site.post(dismiss, ref="v1.0.0")
    assert list(states_in(await settle(site))) == ["main"]


async def test_where_only_tags_are_built_the_newest_speaks_and_a_cancel_undoes_none(serve):
    site = await serve(project='branches = []\ntags = ["v*"]')
    await settle(site)
    for tag, change in (("v1", None), ("v2", BROKEN)):
        site.project.commit(change)
        site.project.git("tag", tag)
        (variant,) = (await settle(site))["variants"]
    assert (variant["latest"]["ref"], variant["published"]["ref"]) == (
        "refs/tags/v2",
        "refs/tags/v1",
    )
    await site.post("/api/projects/tiny/dismiss", ref="v2")
    site.engine.dispatcher.set_paused(True)
    site.engine.dispatcher.cancel(await site.trigger(ref="v1"))
    assert states_in(await settle(site)) == {}
    assert "passing" in await site.get("/badge/tiny/default.svg")


async def test_a_main_branch_that_is_not_watched_hides_no_failure(site):
    watched = {f"refs/heads/release/{number}": ["default"] for number in (1, 2)}
    site.remember(1, "refs/heads/release/1", State.FAILED)
    site.remember(2, "refs/heads/release/2", State.CANCELLED)
    site.remember(3)
    site.engine.standings.note_refs("tiny", Watched(watched, [*watched, "refs/heads/main"]))
    assert "failing" in await site.get("/badge/tiny/default.svg")


async def test_a_pull_request_is_shown_until_it_is_merged(serve):
    site = await serve(project="pull_requests = true")
    site.project.git("checkout", "-q", "--detach")
    site.project.git("update-ref", "refs/pull/4/head", head := site.project.commit())
    site.project.git("checkout", "-q", "main")
    site.engine.dispatcher.set_paused(True)
    await Tracker(site.engine, "tiny").scan()
    site.engine.dispatcher.cancel(2)
    assert states_in(await site.get("/api/status")) == {"main": [None], "pr-4": ["cancelled"]}
    site.project.git("merge", "-q", head)
    await Tracker(site.engine, "tiny").scan()
    assert list(states_in(await site.get("/api/status"))) == ["main"]


async def test_releases_outlive_their_runs_and_say_what_changed(serve):
    site = await serve(top="[retention]\nruns = 1")
    for tag in ("v1.0.0", "v1.1.0"):
        site.project.commit({"tiny.c": f"int in_{tag[3]};"}, f"Before {tag}")
        site.project.git("tag", tag)
        await site.ended(await site.trigger(ref=tag))
    await site.ended(await site.trigger(ref="v1.0.0"))  # again, which changes nothing
    await Housekeeper(site.engine).sweep()
    new, old = await site.get("/api/releases")
    assert (new["tag"], new["run"], old["tag"], old["run"]) == ("v1.1.0", 2, "v1.0.0", 1)
    assert (new["previous"], new["change"]["removed_symbols"]) == ("1.0.0", ["in_0"])
    assert [commit["subject"] for commit in new["commits"]] == ["Before v1.1.0"]
    assert await site.get("/api/releases?project=other") == []


async def test_a_state_folder_without_these_notes_gets_them_from_its_runs(project):
    project.git("tag", "v1.0.0")
    await project.run(ref="v1.0.0")
    project.commit(BROKEN)
    await project.run()
    with closing(sqlite3.connect(project.state / "agent.db")) as db, db:
        db.execute("DELETE FROM notes WHERE kind IN ('standing', 'release', 'main-branch', 'once')")
    async with Engine.open(load_config(project.config), "test") as engine:
        assert engine.standings.main == {"tiny": "refs/heads/main"}
        assert engine.standings.lanes["tiny", "default", "refs/heads/main"].broken_by.run == 2
        assert [each.tag for each in await releases.listing(engine)] == ["v1.0.0"]


@pytest.mark.parametrize(
    ("words", "found"),
    [
        *(("1.0.0", [1]), ("v1.0.0", [1]), ("Develop ", [2]), ("ABCDEF1", [3]), ("PR-7", [4])),
        *(("dev", [3, 2]), ("ärger", [2]), ("snapshot", [2]), ("%", []), (" ", [4, 3, 2, 1])),
    ],
)
async def test_a_search_prefers_what_is_named_exactly(site, words, found):
    site.remember(1, "refs/tags/v1.0.0", artifact=Artifact("g:a:1.0.0", "", "", 1))
    snapshot = Artifact("g:a:1.0.0-SNAPSHOT", "", "", 1)
    site.remember(2, "refs/heads/develop", subject="Kein Ärger \udcff", artifact=snapshot)
    site.remember(3, "refs/heads/develop-2", commit="abcdef12" * 5)
    site.remember(4, "refs/pull/7/head", pull_request=7)
    answer = await site.ask("GET", "/api/runs", params={"search": words})
    assert [run["id"] for run in await answer.json()] == found


async def test_a_project_that_would_build_no_commit_says_so(serve):
    site = await serve(project='branches = ["trunk"]')
    status = await settle(site)
    assert "It asks for trunk, and the source has main" in status["problems"][0]["message"]
    assert status["unwatched"] == ["tiny"]
    assert "watching for commits" not in await site.get("/")
    site.project.git("branch", "trunk")
    assert (await settle(site))["problems"] == []
    assert "watching for commits" in await site.get("/")


async def test_a_queued_run_says_what_really_holds_it(site):
    site.project.hook("gate never")
    site.engine.dispatcher.set_paused(True)
    await site.trigger()
    assert "paused" in (await site.get("/api/status"))["waiting"]["1"]
    write(site.project.root, {"settings/default.json": "{"})
    await Tracker(site.engine, "tiny").scan()
    site.engine.dispatcher.set_paused(False)
    for path in ("/", "/runs/1"):
        assert "The settings of default are invalid" in await site.get(path)


async def test_a_run_is_cancelling_until_its_processes_have_ended(site):
    site.project.hook("gate never")
    run_id = await site.trigger()
    await until(lambda: site.project.builds)
    run = await site.post(f"/api/runs/{run_id}/cancel")
    assert (run["state"], run["cancelling"]) == ("running", True)
    run = await site.ended(run_id)
    assert (run["state"], run["cancelling"]) == ("cancelled", False)


def test_90_kb_stand_out_on_12_mb():
    def run(number):
        size = 12_000_000 + 700 * number + 90_000 * (number >= 20)
        abis = {"x86": AbiStatus(libraries={"a.so": size})}
        abis["arm64-v8a"] = AbiStatus(libraries={"a.so": size - 4_000_000})
        return Run(number, "p", "v", "ref", "commit", "", abis=abis)

    growth = growth_of([run(number) for number in range(40)])
    assert [each.run.id for each in growth if each.stands_out] == [20]
    for points in plots_of(growth)[1].series.values():
        assert points[19].y - points[20].y > 50  # percent of the height
        assert points[20].value.endswith("(+90.7 kB)")

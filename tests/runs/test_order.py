"""Newer wins, by coordinates, and no tip is left unbuilt."""

import asyncio

from tests.support.machine import until
from tests.support.tracking import tracking


async def test_a_trigger_with_a_slow_answer_asks_again(project, monkeypatch):
    async with tracking(project, paused=True) as daemon:
        source, answered, go = daemon.engine.sources["tiny"], asyncio.Event(), asyncio.Event()
        resolve = source.resolve

        async def slowly(ref):
            commit = await resolve(ref)
            answered.set()
            await go.wait()
            return commit

        monkeypatch.setattr(source, "resolve", slowly)
        trigger = asyncio.create_task(daemon.engine.trigger("tiny"))
        await answered.wait()
        newer = project.commit()
        await daemon.scan()
        go.set()
        assert [run.commit for run in await trigger] == [newer]


async def test_a_branch_that_returns_from_a_triggered_commit_is_built_again(project):
    async with tracking(project, paused=True) as daemon:
        (first,) = await daemon.scan()
        project.commit()
        await daemon.engine.trigger("tiny")
        project.git("reset", "--hard", first.commit)
        assert [run.commit for run in await daemon.scan()] == [first.commit]


async def test_the_main_branch_takes_its_coordinates_back(project):
    project.git("branch", "next")
    project.commit()
    async with tracking(project) as daemon:
        (main,) = await daemon.built()
        await daemon.configure('branches = ["next"]')
        (other,) = await daemon.built()
        assert other.artifact.coordinates == main.artifact.coordinates
        await daemon.configure("")
        assert [(run.ref_name, run.state) for run in await daemon.built()] == [
            ("main", "succeeded")
        ]
        assert await daemon.queued() == []


async def test_an_older_run_gives_way_to_another_variant_with_its_coordinates(project):
    project.hook("! first slow || gate go")
    async with tracking(project) as daemon:
        (old,) = await daemon.scan()
        await until(lambda: (project.root / "first-slow").exists())
        project.commit()
        (project.root / "settings/default.json").unlink()
        project.settings("renamed", artifact_id="tiny")
        daemon.engine.slots.resize(2, 2)
        (new,) = await daemon.built()
        project.release("go")
        await daemon.wait(old)
        assert (old.state, new.state) == ("superseded", "succeeded")


async def test_work_that_a_removed_project_dropped_is_taken_up_when_it_returns(project):
    async with tracking(project, paused=True) as daemon:
        await daemon.configure('tags = ["v*"]')
        await daemon.scan()
        project.git("tag", "v1")
        await daemon.scan()
        runs, config = daemon.engine.dispatcher.runs, daemon.engine.config
        await daemon.engine.configure(config.model_copy(update={"projects": ()}))
        daemon.engine.old_tags.keep_only([])
        daemon.engine.dispatcher.set_paused(False)
        await daemon.wait(*runs)
        assert [run.state for run in runs] == ["cancelled", "cancelled"]
    async with tracking(project, paused=True) as daemon:
        assert await daemon.queued() == ["main", "v1"]


async def test_a_run_is_compared_with_its_own_branch_and_a_release_with_the_one_before(project):
    async def removed(ref, *names):
        """The symbols that a commit with just those has lost."""
        project.git("checkout", "-qB", branch := "main" if ref == "main" else f"on-{ref}")
        project.commit({"tiny.c": "".join(f"int {name};" for name in names)})
        if is_tag := ref[0] == "v":
            project.git("tag", ref)
        change = (await project.run(ref=ref if is_tag else branch)).change
        return change and set(change.removed_symbols)

    assert await removed("main", "a", "b") is None
    assert await removed("topic", "a", "c") == {"b"}
    assert await removed("main", "a", "b") == set()
    assert await removed("topic", "a") == {"c"}
    assert await removed("v1.0", "a", "one") is None
    assert await removed("v2.0", "a", "two") == {"one"}
    assert await removed("v1.1", "a") == {"one"}

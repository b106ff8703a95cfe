"""A run's record and events say what happened, also after a cancel or a `republish`."""

import os
from pathlib import Path

import pytest

from agent.errors import UsageError
from agent.runs.republishing import republish
from tests.support.machine import until
from tests.support.receiver import HANG, Receiver
from tests.support.tracking import tracking

TARGET = '[[project.publish]]\nurl = "target"\n'


async def unpublished(daemon, ref=None):
    """A run that failed because a file stood where its target should be."""
    (blocker := daemon.project.root / "target").touch()
    await daemon.configure(TARGET)
    (run,) = await daemon.engine.trigger("tiny", ref=ref)
    await daemon.wait(run)
    blocker.unlink()
    assert run.state == "failed" and run.artifact
    return run


def successes(daemon):
    return [event.run.id for event in daemon.events if event.type == "run.succeeded"]


async def test_a_run_cancelled_while_it_publishes_says_where_it_is_live(project):
    with Receiver(secret=None) as server:
        server.script(HANG)
        project.configure(f'{TARGET}[[project.publish]]\nurl = "{server.url}"')
        async with tracking(project) as daemon:
            (run,) = await daemon.scan()
            await until(lambda: run.targets)
            daemon.engine.dispatcher.cancel(run.id)
            await daemon.wait(run)
    folder, remote = (status.target for status in run.targets)
    assert run.state == "cancelled"
    assert f"live in the embedded repository, {folder}. It may have reached {remote}" in run.error


async def test_republish_turns_a_run_green_only_by_sending_it(project):
    async with tracking(project) as daemon:
        run = await unpublished(daemon)
        await daemon.configure("")
        again = await republish(daemon.engine, run.id)
        assert again.state == "failed"
        assert "sent nothing: no configured target lacks" in again.warnings[-1]
        await daemon.configure(TARGET)
        assert (await republish(daemon.engine, run.id)).state == "succeeded"
        assert successes(daemon) == [run.id]


async def test_an_older_build_is_not_announced_after_a_newer_one(project):
    async with tracking(project) as daemon:
        old = await unpublished(daemon)
        project.commit()
        (new,) = await daemon.built()
        assert (await republish(daemon.engine, old.id)).state == "failed"
        await daemon.configure(TARGET.replace("target", "empty"))
        assert (await republish(daemon.engine, old.id)).state == "succeeded"
        assert successes(daemon) == [new.id]


async def test_republish_sends_only_what_the_run_checked_of_what_the_tag_names(project):
    project.git("tag", "v1")
    async with tracking(project) as daemon:
        run = await unpublished(daemon, "v1")
        for path in Path(run.artifact.path).parent.glob("*.[apj][aom][rm]"):
            whole = path.read_bytes()
            os.truncate(path, 10)
            assert f"{path} has changed" in (await republish(daemon.engine, run.id)).error
            path.unlink()
            with pytest.raises(UsageError, match="are gone"):
                await republish(daemon.engine, run.id)
            path.write_bytes(whole)
        project.git("tag", "-f", "v1", project.commit())
        with pytest.raises(UsageError, match="v1 was moved"):
            await republish(daemon.engine, run.id)
    assert not (project.root / "target").exists()


async def test_a_run_that_was_stopped_while_publishing_does_not_publish_other_settings(project):
    with Receiver(secret=None) as server:
        server.script(HANG)
        project.configure(f'[[project.publish]]\nurl = "{server.url}"')
        async with tracking(project) as daemon:
            (run,) = await daemon.scan()
            await until(lambda: run.targets)
    project.settings(android_min_sdk_version=26)
    async with tracking(project) as daemon:
        (record,) = await daemon.engine.journal.unfinished()
        daemon.engine.dispatcher.resume([record])
        await daemon.wait(record.run)
    assert (record.run.state, record.run.artifact) == ("superseded", run.artifact)
    assert "is already live in the embedded repository" in record.run.error

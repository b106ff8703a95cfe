"""The real dispatcher, with runs that do nothing and end when the test says so."""

import asyncio
from collections import defaultdict
from itertools import count, pairwise
from unittest.mock import AsyncMock, Mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agent.plan.catalog import Catalog, Order
from agent.plan.configuration import load_config
from agent.runs.dispatcher import Dispatcher
from agent.source.project import Commit, Revision

MAIN, TAG = "refs/heads/main", "refs/tags/v1"
REFS = [MAIN, "refs/heads/other", TAG]


@pytest.fixture
def variant(project):
    return Catalog().load(load_config(project.config).projects[0]).valid["default"]


class Queue:
    def __init__(self, variant):
        self.dispatcher = Dispatcher(Mock(flush=AsyncMock()), self._prepare, Mock(), 1)
        self.runs = []
        self._variant = variant
        self._commits = count()
        self._may_end = defaultdict(asyncio.Event)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.dispatcher.stop()

    def _prepare(self, record):
        return self._may_end[record.run.id].wait

    def submit(self, ref=MAIN, commit=None, **options):
        commit = commit or f"{next(self._commits):040x}"
        run = self.dispatcher.submit(
            Order.of(self._variant), Commit(Revision(ref, commit), commit, ""), **options
        )
        self.runs.append(run)
        return run

    def finish(self, ref):
        for run in self.runs:
            if run.ref == ref and run.state == "running":
                self._may_end[run.id].set()

    async def states(self):
        """Of all runs, oldest first. Nothing here does I/O, so a few turns of the loop settle."""
        for _ in range(20):
            await asyncio.sleep(0)
        return [run.state for run in self.runs]


@pytest.fixture
async def queue(variant):
    async with Queue(variant) as queue:
        yield queue


@example([(Queue.submit, MAIN)] * 4)
@given(st.lists(st.tuples(st.sampled_from([Queue.submit, Queue.finish]), st.sampled_from(REFS))))
async def test_the_queue_under_any_stream_of_commits(variant, actions):
    async with Queue(variant) as queue:
        for action, ref in actions:
            action(queue, ref)
            await queue.states()
            runs = [run for run in queue.runs if run.ref == ref]
            unfinished = [run.state for run in runs if not run.state.final]
            assert unfinished[:1] in ([], ["running"])
            assert "running" not in unfinished[1:]
            if ref == TAG:
                assert "superseded" not in [run.state for run in runs]
            else:
                assert len(unfinished) <= 2
                started = [run.state for run in runs if run.started_at]
                assert ("superseded", "superseded") not in pairwise(started)


async def test_a_burst_collapses_to_its_newest_commit(queue):
    for _ in range(4):
        queue.submit()
        states = await queue.states()
    assert states == ["superseded", "running", "superseded", "queued"]


async def test_protection_passes_through_a_run_that_never_started(queue):
    queue.submit()
    await queue.states()
    queue.submit()
    queue.dispatcher.set_paused(True)
    assert await queue.states() == ["superseded", "queued"]
    queue.submit()
    queue.dispatcher.set_paused(False)
    await queue.states()
    queue.submit()
    assert await queue.states() == ["superseded", "superseded", "running", "queued"]


async def test_the_same_commit_again_waits_for_its_running_run(queue):
    first = queue.submit()
    await queue.states()
    queue.submit(commit=first.commit)
    assert await queue.states() == ["running", "queued"]


async def test_a_run_that_supersedes_a_clean_one_is_clean(queue):
    queue.submit(clean=True)
    assert queue.submit().clean


async def test_a_variant_runs_four_branches_at_a_time(queue):
    for number in range(5):
        queue.submit(f"refs/heads/{number}")
    assert await queue.states() == ["running"] * 4 + ["queued"]
    queue.finish("refs/heads/2")
    assert (await queue.states())[4] == "running"

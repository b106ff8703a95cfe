"""A project's engine and tracker inside the test's process, which looks only when it is told to."""

from contextlib import asynccontextmanager

from agent.plan.configuration import load_config
from agent.runs.engine import Engine
from agent.runs.tracker import Tracker


class Tracking:
    def __init__(self, project, engine):
        self.project, self.engine = project, engine
        self.events = []
        engine.journal.listeners.add(self.events.append)

    async def scan(self, name="tiny"):
        """The runs that one look at the source has queued."""
        before = len(self.events)
        await Tracker(self.engine, name).scan()
        ids = [event.run.id for event in self.events[before:] if event.type == "run.queued"]
        return [(await self.engine.journal.record(run_id)).run for run_id in ids]

    async def queued(self):
        return [run.ref_name for run in await self.scan()]

    async def built(self, name="tiny"):
        runs = await self.scan(name)
        await self.wait(*runs)
        return runs

    async def wait(self, *runs):
        for run in runs:
            await self.engine.dispatcher.wait(run.id)

    async def configure(self, *args, **parts):
        self.project.configure(*args, **parts)
        await self.engine.configure(load_config(self.project.config))


@asynccontextmanager
async def tracking(project, *, paused=False):
    async with Engine.open(load_config(project.config), "test") as engine:
        engine.dispatcher.set_paused(paused)
        yield Tracking(project, engine)

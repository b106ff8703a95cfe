"""Why a queued run has not started."""

from agent.model import Run
from agent.plan.catalog import Variants
from agent.runs.engine import Engine
from agent.schedule.policy import RUNS_PER_VARIANT


def why_it_waits(engine: Engine, run: Run) -> str:
    """The reason that will last longest comes first."""
    record, dispatcher = engine.journal.live.get(run.id), engine.dispatcher
    usable = engine.catalog.projects.get(run.project, Variants()).valid
    if run.variant not in usable and not (record and record.checkpoint.own_settings):
        return f"The settings of {run.variant} are invalid. It starts once they are fixed."
    if dispatcher.paused:
        return "The daemon is paused. It starts after Resume."
    running = dispatcher.running_in(run.project, run.variant)
    if before := next((other for other in running if other.ref == run.ref), None):
        return f"It waits for run {before.id}, of the same ref."
    if run.pull_request and not all(other.pull_request for other in running):
        return "A pull request waits until this variant's branches and releases are built."
    return f"It waits for its turn; a variant has at most {RUNS_PER_VARIANT} runs at once."

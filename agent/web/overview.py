"""The overview: one card for each project, which shows what matters and folds the rest away."""

from dataclasses import dataclass

from aiohttp import web

from agent.model import Run, State
from agent.web.branches import Branch
from agent.web.control import CONTROL, engine_of
from agent.web.render import page
from agent.web.status import Status, VariantStatus, status_of

routes = web.RouteTableDef()
_RECENT, _BUILDING = 8, 4
_UNFOLDED, _MOST_UNFOLDED = 5, 12  # rows of one card
_FOLDED_CELLS = 250


@dataclass(frozen=True)
class Card:
    name: str
    variants: list[VariantStatus]
    shown: list[Branch]
    folded: list[Branch]
    left_out: int
    failing: int  # of those that are folded or left out
    building: list[Run]

    @property
    def state(self) -> State | None:
        """The worst of its main branch's."""
        states = {each.latest.state for each in self.variants if each.latest}
        return next((each for each in (State.FAILED, State.SUCCEEDED) if each in states), None)


@routes.get("/")
async def overview(request: web.Request) -> web.Response:
    status = await status_of(request.app[CONTROL])
    listing, states = engine_of(request).journal.listing, [s for s in State if s.final]
    recent = [run for state in states for run in await listing(state=state, limit=_RECENT)]
    running = [run for run in status.queue if run.state is State.RUNNING]
    return await page(
        request,
        "overview",
        status=status,
        cards=[_card(status, project, running) for project in status.projects],
        running=running,
        queued=[run for run in status.queue if run.state is State.QUEUED],
        active={run.id: run for run in status.queue},
        recent=sorted(recent, key=lambda run: -run.id)[:_RECENT],
    )


def _card(status: Status, project: str, all_running: list[Run]) -> Card:
    rows = [each for each in status.branches if each.project == project]
    is_short = len(rows) <= _UNFOLDED
    urgent = (r for r in rows if is_short or r.kind in ("main", "release") or r.failures)
    shown = list(urgent)[:_MOST_UNFOLDED]
    refs = {each.ref for each in shown}
    rest = [each for each in rows if each.ref not in refs]
    running = [run for run in all_running if run.project == project]
    # Many may be running that only wait for a build slot.
    running.sort(key=lambda run: all(abi.state is State.QUEUED for abi in run.abis.values()))
    variants = [each for each in status.variants if each.project == project]
    room = max(_UNFOLDED, _FOLDED_CELLS // max(len(variants), 3))
    return Card(
        name=project,
        variants=variants,
        shown=shown,
        folded=rest[:room],
        left_out=len(rest[room:]),
        failing=sum(bool(each.failures) for each in rest),
        building=sorted(running[:_BUILDING], key=lambda run: run.id),
    )

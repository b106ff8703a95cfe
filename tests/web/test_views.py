"""What the server renders. test_browser.py has what takes a browser."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.model import AbiStatus, Artifact, Finding, Run, State, Step, TargetStatus
from agent.web import plots, progress
from agent.web.growth import growth_of
from tests.web.conftest import TOKEN

MARKUP = "<i x='\">"


async def test_empty_views_say_what_to_do(site):
    for path in ("/", "/runs", "/trends/tiny/default"):
        assert "choose Build now" in await site.get(path)


async def test_users_text_stays_text_in_every_view(site):
    site.engine.problems["source", "tiny"] = f"`{MARKUP}`"
    site.remember(
        1,
        f"refs/heads/{MARKUP}",
        subject=f"{MARKUP} \udcff",
        error=MARKUP,
        warnings=[MARKUP],
        abis={"x86": AbiStatus(State.SUCCEEDED, worker=MARKUP, libraries={MARKUP: 1})},
        artifact=Artifact(MARKUP, "/gone.aar", "0", 1),
        findings=[Finding("RULE", "error", MARKUP, MARKUP, MARKUP)],
        targets=[TargetStatus(MARKUP, State.FAILED, MARKUP)],
        finished_at="2026-01-01T00:00:00.000Z",
    )
    for path in ("/", "/runs", "/runs/1", "/trends/tiny/default", f"/runs?ref={MARKUP}"):
        page = await site.get(path)
        assert "&lt;i x=" in page and "<i x=" not in page, path


async def test_behind_a_proxy_links_and_the_snippet_use_its_address(serve):
    site = await serve('public_url = "https://ci.example.org/aar"')
    await site.ended(await site.trigger())
    page = await site.get("/runs/1")
    assert 'uri("https://ci.example.org/aar/maven")' in page and "credentials {" in page
    assert 'href="/aar/maven/org/example/tiny/1.0.0-SNAPSHOT/tiny-1.0.0-' in page
    assert TOKEN not in page and "Insecure" not in page


@pytest.mark.parametrize(
    ("status", "expected", "fraction", "words"),
    [
        (AbiStatus(waiting_for="a build slot"), 9, 0, "waiting for a build slot"),
        (AbiStatus(State.RUNNING), None, None, "10 min 0 s"),
        (AbiStatus(State.RUNNING), 2400, 0.25, "10 min 0 s · about 30 min left"),
        (AbiStatus(State.RUNNING, progress=(1, 2)), 5, 0.5, "1/2 · 10 min 0 s · last time 5.0 s"),
        (AbiStatus(State.SUCCEEDED, cached=True), 9, 1, "from the cache"),
        (AbiStatus(State.FAILED, 3, worker="big"), 9, 1, "failed · attempt 3 · on big"),
    ],
)
def test_progress_in_words(monkeypatch, status, expected, fraction, words):
    began = datetime(2026, 1, 1, tzinfo=UTC)
    monkeypatch.setattr(progress, "now", (began + timedelta(minutes=10)).isoformat)
    run = Run(1, "p", "v", "ref", "commit", "", abis={"x86": status})
    run.steps = [Step("build", began.isoformat(), abi="x86", attempt=1)]
    assert progress.of_abi(run, "x86", expected) == progress.AbiProgress(fraction, words)


@given(st.lists(st.tuples(st.floats(0, 1e5), st.integers(0, 10**10)), max_size=9))
def test_every_point_lies_inside_its_plot(figures):
    statuses = (AbiStatus(seconds=seconds, libraries={"a.so": size}) for seconds, size in figures)
    runs = [Run(1, "p", "v", "ref", "commit", "", abis={"x86": status}) for status in statuses]
    for plot in plots.plots_of(growth_of(runs)):
        labels = [label for _, label in plot.levels]
        assert 2 <= len(set(labels)) == len(labels) <= 7
        for points in plot.series.values():
            assert len(points) == len(runs)
            assert all(0 <= point.x <= 100 and 0 <= point.y <= 100 for point in points)

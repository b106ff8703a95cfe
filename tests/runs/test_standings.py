"""How a ref stands after any history of its runs."""

from hypothesis import given
from hypothesis import strategies as st

from agent.model import Artifact, Run, State
from agent.runs.standings import Standing

ENDINGS = st.sampled_from([state for state in State if state.final])


def runs_of(history):
    runs = [Run(n, "p", "v", "refs/heads/b", c, "", state) for n, (state, c) in enumerate(history)]
    for run in runs:
        run.artifact = Artifact("g:a:1", "", "", 1) if run.state is State.SUCCEEDED else None
    return runs


@given(st.lists(st.tuples(ENDINGS, st.sampled_from("abc"))), st.data())
def test_it_is_what_the_whole_history_says(history, data):
    standing, runs = Standing(), runs_of(history)
    for run in runs:
        standing = standing.after(run)
    judged = [run for run in runs if run.state in (State.SUCCEEDED, State.FAILED)]
    good = [run.id for run in judged if run.state is State.SUCCEEDED]
    streak = [run.id for run in judged if run.id > max(good, default=-1)]
    found = (standing.verdict, standing.broken_by, standing.published)
    expected = [[run.id for run in judged[-1:]], streak[:1], good[-1:]]
    assert [[each.run] if each else [] for each in found] == expected
    if standing.cancelled and standing.verdict:
        assert standing.cancelled.run > standing.verdict.run
        assert standing.cancelled.commit != standing.verdict.commit
    if judged:  # as when one is republished
        assert standing.after(data.draw(st.sampled_from(judged))) == standing


def test_a_commit_that_is_republished_is_blamed_no_longer():
    first, second = runs_of([(State.FAILED, "a"), (State.FAILED, "b")])
    standing = Standing().after(first).after(second)
    first.state = State.SUCCEEDED
    assert standing.after(first).broken_by.commit == "b"

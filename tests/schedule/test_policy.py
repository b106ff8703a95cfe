import asyncio
import os
import random
from collections import Counter
from contextlib import ExitStack
from unittest.mock import AsyncMock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from agent.config.root import Retry
from agent.errors import OutOfMemory, TransientBuildError
from agent.plan.policy import slug, version_of
from agent.process.failures import diagnose
from agent.schedule import policy
from agent.schedule.machine import default_jobs
from agent.schedule.policy import Entry, Ticket
from agent.schedule.slots import Slots
from tests.support.machine import write

tickets = st.builds(
    Ticket,
    st.sampled_from("pq"),
    st.sampled_from("vw"),
    st.integers(1, 3),
    st.sampled_from("abcdefgh"),
    is_pull_request=st.booleans(),
)


@given(st.lists(tickets), st.lists(tickets, max_size=4))
def test_a_slot_goes_to_the_project_that_has_fewest(waiting, building):
    chosen = policy.next_ticket(waiting, building, {})
    free = [t for t in waiting if all(t.checkout != other.checkout for other in building)]
    load = Counter(ticket.project for ticket in building)
    assert (chosen in free) if free else chosen is None
    for other in free:  # a pull request comes after every branch
        rank, others = ((each.is_pull_request, load[each.project]) for each in (chosen, other))
        assert rank <= others


refs = st.sampled_from([f"refs/{kind}/{n}/head" for kind in ("heads", "pull") for n in range(1, 7)])


@given(st.lists(refs), st.lists(refs, unique=True, max_size=6))
def test_pull_requests_wait_for_branches_and_hold_up_none(waiting, running):
    def started(waiting, running):
        entries = ([Entry(0, "p", "v", ref, "") for ref in each] for each in (waiting, running))
        return [entry.ref for entry in policy.startable(*entries, lambda _: True)]

    def branches(refs):
        return [ref for ref in refs if "/heads/" in ref]

    chosen = started(waiting, running)
    if branches(waiting + running):
        assert chosen == started(branches(waiting), branches(running))
    else:
        assert len(chosen) == min(len({*waiting} - {*running}), max(0, 4 - len(running)))


async def test_one_slot_alternates_between_projects_and_starts_the_slowest_first():
    slots, order = Slots(builds=1, jobs=4), []

    async def build(project, seconds):
        with slots.queue(Ticket(project, "v", 1, f"{project}{seconds}", seconds)) as granted:
            await granted.wait()
            order.append((project, seconds))

    await asyncio.gather(build("a", 1), build("a", 9), build("a", 5), build("b", 2), build("b", 3))
    assert order == [("a", 9), ("b", 3), ("a", 5), ("b", 2), ("a", 1)]


@given(st.integers(1, 64), st.integers(1, 8), st.integers(1, 12))
def test_builds_that_start_together_stay_within_the_budget(jobs, builds, demand):
    shares = []
    for _ in range(min(builds, demand)):
        shares.append(policy.share(jobs, builds, demand, sum(shares)))
    assert min(shares) >= 1
    assert jobs - len(shares) < sum(shares) <= max(jobs, len(shares))


async def test_the_last_ninja_gets_all_the_jobs_and_a_killed_one_loses_none():
    def tokens(makeflags):
        fifo = os.open(makeflags.partition("fifo:")[2], os.O_RDWR | os.O_NONBLOCK)
        held = os.read(fifo, 100)
        os.write(fifo, held)
        os.close(fifo)
        return len(held)

    slots, (first, last) = Slots(2, 8), (Ticket("p", "v", 1, name) for name in "ab")
    with slots.queue(last) as granted, ExitStack() as other:
        other.enter_context(slots.queue(first))
        await granted.wait()
        assert slots.claim_jobs(first) == slots.claim_jobs(last) == 4
        with pytest.raises(TransientBuildError), slots.pooled(last) as old:
            assert tokens(old) == 3
            other.close()
            assert tokens(old) == 7
            raise TransientBuildError("killed")
        with slots.pooled(last) as new:
            assert (new != old, tokens(new)) == (True, 7)


def test_the_budget_follows_the_cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    limits = {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "max"}
    write(tmp_path, {"proc/self/cgroup": "0::/a/b\n"})
    write(tmp_path / "sys/fs/cgroup", limits)
    monkeypatch.setattr(os, "sysconf", lambda _: 2**20)
    assert default_jobs(tmp_path) == 3
    write(tmp_path / "sys/fs/cgroup", {"a/b/memory.max": str(4 * 2**30)})
    assert default_jobs(tmp_path) == 2


@pytest.mark.parametrize(
    ("failed_before", "chance", "pauses"),
    [(0, 0, [5, 10, 20]), (0, 1, [7.5, 15, 30]), (1, 0, [10, 20, 40]), (5000, 0, [900] * 3)],
)
async def test_the_back_off_doubles_with_jitter_up_to_a_limit(
    monkeypatch, failed_before, chance, pauses
):
    sleep, attempt = AsyncMock(), AsyncMock(side_effect=TransientBuildError("again"))
    monkeypatch.setattr(asyncio, "sleep", sleep)
    monkeypatch.setattr(random, "random", lambda: chance)
    policy = Retry(delay=5, attempts=failed_before + 4)
    with pytest.raises(TransientBuildError):
        await policy.backoff.retry(attempt, TransientBuildError, failures=failed_before)
    assert [call.args[0] for call in sleep.await_args_list] == pauses


TRACEBACK = 'Traceback (most recent call last):\n  File "b.py"\nsubprocess.CalledProcessError: x\n'


@pytest.mark.parametrize(
    ("code", "line", "kind"),
    [
        (75, "a.c:1:2: error: anything", "again"),
        (1, "curl: (6) Could not resolve host: example.org", "again"),
        (1, "something odd", "again"),
        (137, "compiling", "fewer jobs"),
        (1, "clang: error: unable to execute command: Killed", "fewer jobs"),
        (1, "a.cc:10:5: error: use of undeclared identifier 'x'", "never"),
        (1, "/ndk/c++/v1/vector:390:3: error: static assertion failed", "never"),
        (1, "clang++: error: unknown argument: '-fnope'", "never"),
        (1, "CMake Error at a.cmake:1 (message): Could not resolve host", "again"),
        (127, "./build.sh: 3: cmake: not found", "never"),
        (1, "2026-01-01 10:20:30: error talking to the licence server", "again"),
        (1, "ld.lld: error: undefined symbol: f", "never"),
        (1, "SHA1 hash of x.zip does not match expected value", "never"),
    ],
)
def test_a_failure_is_classified_and_quoted(code, line, kind):
    noise = "Namespace(error: x.c:1: error)\n" + "[1/2] fine\n" * 50
    error = diagnose(code, f"{noise}\x1b[1m{line}\x1b[0m\n{TRACEBACK}")
    again = isinstance(error, TransientBuildError)
    assert kind == (
        "never" if not again else "fewer jobs" if isinstance(error, OutOfMemory) else "again"
    )
    assert line in str(error)
    assert not {"Traceback", "Namespace(error:", "subprocess.CalledProcessError:"} & {
        *str(error).split()
    }


# Lines that are quoted with their neighbours, or that nothing recognises, up to 60 kB long.
long_lines = st.builds(
    lambda start, word, times: start + f" {word}x" * times,
    st.sampled_from(["", "a.c:1:2: error:", "hash mismatch", "CMake Error", "FAILED:"]),
    st.text(max_size=4),
    st.sampled_from([1, 100, 10_000]),
)


@example(1, ["word " * 10_000])
@example(1, ["word " * 50] * 100)
@example(1, ["hash mismatch " * 1000] * 5)
@example(1, ["word " * 50] * 100 + ["hash mismatch"] + ["word " * 50] * 100)
@given(st.integers(1, 255), st.lists(st.text() | long_lines))
def test_any_output_gives_a_first_line_and_a_short_quotation(code, lines):
    first, *rest = str(diagnose(code, "\n".join(lines))).split("\n")
    assert first.startswith(f"The build failed (exit {code})")
    assert len(first) < 900
    assert len(rest) < 75  # ten errors of seven lines, and the advice
    assert all(0 < len(line) < 410 for line in rest)


def test_quoted_errors_keep_their_lines_and_lose_the_checkouts_path():
    errors = (f"/work/a.c:{n}:5: error: no\n    {n} | int x\n      |     ^" for n in range(12))
    lines = str(diagnose(1, "\n".join(errors), folder="/work")).split("\n")
    assert lines[:4] == [
        "The build failed (exit 1) because a source does not compile: a.c:0:5: error: no",
        "        0 | int x",
        "          |     ^",
        "    a.c:1:5: error: no",
    ]
    assert lines[-1] == "    ... and 2 more errors in the log"


@given(st.text(min_size=1), st.text(min_size=1))
def test_branches_get_distinct_versions_that_maven_can_take(a, b):
    assert (slug(a) == slug(b)) == (a == b)
    assert slug(a).isascii()
    assert not set(slug(a)) & set("/\\: ")


def test_versions_by_ref():
    assert version_of("refs/heads/main", True, "1.2") == "1.2-SNAPSHOT"
    assert version_of("refs/heads/fix", False, "1.2") == "branch-fix-SNAPSHOT"
    assert version_of("refs/heads/a/b", False, "").startswith("branch-a-b-")
    assert version_of("refs/tags/v2.0", False, "1.2") == "2.0"

"""What people are told about an event, before any service's markup."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from agent.model import GRADLE, Change, Event, Run, State
from agent.notify.exchange import Notice
from agent.notify.text import clip, clip_lines, inert, one_line, without_domains
from agent.units import format_duration, format_size

TEST_EVENT = "notify.test"

# In bytes. A message has ten facts at most, so these fit the tightest limit: Discord's 6,000.
_TITLE, _FACT, _EXCERPT = 250, 400, 1800
_ERRORS = 12

Tone = Literal["success", "failure", "warning", "info"]
_HEADLINES: dict[str, tuple[str, Tone]] = {
    "run.queued": ("is queued", "info"),
    "run.started": ("started", "info"),
    "run.succeeded": ("succeeded", "success"),
    "run.failed": ("failed", "failure"),
    "run.cancelled": ("was cancelled", "warning"),
    "run.superseded": ("was superseded", "info"),
    "abi.retrying": ("is retrying an ABI", "warning"),
    "settings.invalid": ("a settings file is invalid", "failure"),
    "source.failed": ("the source cannot be read", "failure"),
    TEST_EVENT: ("a test message from aar-agent", "info"),
}


@dataclass(frozen=True)
class Message:
    """Every field is already cut to size, and made safe by `text.inert`."""

    title: str
    tone: Tone
    facts: dict[str, str]  # one line each
    excerpt: str  # the lines that matter, for a code block
    link: str | None


def compose(notice: Notice) -> Message:
    event, run = notice.event, notice.event.run
    headline, tone = _HEADLINES[event.type]
    if event.detail.get("abi") == GRADLE:
        headline = "is retrying Gradle"
    if run is None:
        title = f"{event.project}: {headline}"
    else:
        recovered = run.recovered and event.type == "run.succeeded"
        name = run.project if run.variant == "default" else f"{run.project}/{run.variant}"
        title = f"{name}: run {run.id} {'recovered' if recovered else headline}"
    facts = {label: clip(inert(one_line(value)), _FACT) for label, value in _facts(event)}
    return Message(clip(inert(title), _TITLE), tone, facts, _excerpt(event), notice.link)


def failed_abis(run: Run) -> list[str]:
    return [abi for abi, status in run.abis.items() if status.state is State.FAILED]


def size_and_change(size: int, change: Change | None) -> str:
    if change is None:
        return format_size(size)
    difference = format_size(change.size, signed=True) if change.size else "unchanged"
    return f"{format_size(size)} ({difference})"


def _facts(event: Event) -> Iterator[tuple[str, str]]:
    if (run := event.run) is None:
        if variant := event.detail.get("variant"):
            yield "Variant", without_domains(str(variant))
        return
    commit = "uncommitted edits:" if run.uncommitted else run.commit[:10]
    yield "Commit", f"{commit} {without_domains(run.subject)}"
    kind = "Pull request" if run.pull_request else "Tag" if run.is_tag else "Branch"
    yield kind, without_domains(run.ref_name)
    if abi := event.detail.get("abi"):
        yield "Build" if abi == GRADLE else "ABI", str(abi)
    elif failed := failed_abis(run):
        yield "Failed", ", ".join(failed)
    if run.state.final and run.seconds is not None:
        yield "Time", format_duration(run.seconds)
    if run.artifact is not None:
        yield "Artifact", run.artifact.coordinates
        yield "Size", size_and_change(run.artifact.size, run.change)
    if run.change is not None:
        yield from _changes(run.change)
    if unpublished := [target.target for target in run.targets if target.state is State.FAILED]:
        yield "Not published to", ", ".join(unpublished)


def _changes(change: Change) -> Iterator[tuple[str, str]]:
    sizes = [f"{abi} {format_size(by, signed=True)}" for abi, by in change.abi_sizes.items() if by]
    if sizes:
        yield "Size by ABI", ", ".join(sizes)
    if count := change.removed_count or len(change.removed_symbols):
        shown = change.removed_symbols[:5]
        more = ", …" if count > len(shown) else ""
        yield "Removed symbols", f"{count}: {', '.join(shown)}{more}"
    if change.removed:
        kinds = ", ".join(f"{each.kind} {each.count}" for each in change.removed)
        names = "; ".join(name for each in change.removed for name in each.names[:2])
        yield "Also removed" if count else "Removed", f"{kinds}: {without_domains(names)}"


def _excerpt(event: Event) -> str:
    errors = [inert(error.strip()) for error in _errors(event) if error.strip()]
    # Equal shares, so that one talkative compiler does not crowd out the others. What a short
    # error leaves of its share goes to the longer ones.
    room, clipped = _EXCERPT, {}
    for done, error in enumerate(sorted(errors, key=len)):
        clipped[error] = clip_lines(error, room // (len(errors) - done) - 2)
        room -= len(clipped[error].encode()) + 2
    return "\n\n".join(clipped[error] for error in errors)


def _errors(event: Event) -> list[str]:
    if error := event.detail.get("error"):
        return [str(error)]
    if (run := event.run) is None:
        return []
    # An empty line stands between the errors of a run that has several.
    told = [error.split("\n")[0] for abi in failed_abis(run) if (error := run.abis[abi].error)]
    errors = (run.error or "").split("\n\n", _ERRORS - 1)
    return [*run.abi_errors, *(e for e in errors if not any(line in e for line in told))]

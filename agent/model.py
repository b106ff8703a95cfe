"""The values that the parts hand to each other. The fields of `Run` are public JSON."""

import os
import re
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal

ABIS = ("armeabi-v7a", "arm64-v8a", "x86", "x86_64")
DESKTOP_TARGETS = ("linux-x64", "linux-aarch64", "osx-x64", "osx-aarch64", "win-x64", "win-aarch64")
# Stands in the place of the ABIs where Gradle builds them all at once.
GRADLE = "gradle"
EVENTS = (
    "run.queued",
    "run.started",
    "run.succeeded",
    "run.failed",
    "run.cancelled",
    "run.superseded",
    "abi.retrying",
    "settings.invalid",
    "source.failed",
)


def host_target() -> str | None:
    """This machine's name among `DESKTOP_TARGETS`, if it has one."""
    machine = {"x86_64": "x64", "aarch64": "aarch64"}.get(os.uname().machine)
    return machine and f"linux-{machine}"


def pull_request_of(ref: str) -> int | None:
    """The number of the pull request, or GitLab's merge request, that has this ref."""
    found = re.fullmatch(r"refs/(?:pull|merge-requests)/([1-9][0-9]{0,8})/head", ref)
    return int(found[1]) if found else None


def ref_name_of(ref: str) -> str:
    if number := pull_request_of(ref):
        return f"pr-{number}"
    return ref.removeprefix("refs/heads/").removeprefix("refs/tags/")


def pull_request_refs(name: str) -> list[str]:
    """The refs that a name such as `pr-7` may stand for."""
    refs = (f"refs/{kind}/{name.removeprefix('pr-')}/head" for kind in ("pull", "merge-requests"))
    return [ref for ref in refs if name.startswith("pr-") and pull_request_of(ref)]


def now() -> str:
    """The time as ISO 8601 in UTC; such strings sort as the times do."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds_between(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


class State(StrEnum):
    """Where a run, or one of its ABIs or steps, stands."""

    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"  # by a user, or because its branch or variant is gone
    SUPERSEDED = "superseded"  # by a newer commit on its branch

    @property
    def final(self) -> bool:
        return self not in (State.QUEUED, State.RUNNING)


@dataclass(frozen=True)
class Coordinates:
    group: str
    artifact: str
    version: str

    @property
    def is_snapshot(self) -> bool:
        return self.version.endswith("-SNAPSHOT")

    def __str__(self) -> str:
        return f"{self.group}:{self.artifact}:{self.version}"


@dataclass(frozen=True)
class Blob:
    """A file in the cache, named by its content."""

    sha256: str
    size: int
    executable: bool = False


@dataclass(frozen=True)
class PinnedSource:
    """An immutable state of the source, all of whose objects are in the project's mirror."""

    commit: str
    modules: dict[str, str] = field(default_factory=dict)  # commits by path, outermost first
    lfs: bool = False
    attributes: str = ""  # a hash of the .gitattributes files, which shape the others


@dataclass(frozen=True)
class Isolation:
    """What a run's sandboxes let in, beside the system, its toolchains and their own folders."""

    network: bool = False
    paths: tuple[Path, ...] = ()
    trusted: bool = True  # whether the commit may have the secrets that `env` passes on


PathKind = Literal["file", "folder", "program", "optional"]


@dataclass(frozen=True)
class NamedPath:
    """A path in the source, with the key that names it and what has to be there."""

    key: str
    kind: PathKind
    path: str


def named(key: str, kind: PathKind, *paths: str | None) -> list[NamedPath]:
    return [NamedPath(key, kind, os.path.normpath(path)) for path in paths if path]


@dataclass(frozen=True)
class NoInputs:
    """The files of a commit that a native build is taken not to read."""

    ignore: tuple[str, ...] = ()
    java_roots: tuple[str, ...] = ()
    settings: str | None = None  # that folder's prefix, where it is in the source


@dataclass(frozen=True)
class UnusedModules:
    """Submodules that a checkout may leave empty, in a tree that has a certain file."""

    paths: tuple[str, ...] = ()
    if_tree_has: str = ""


@dataclass(frozen=True)
class Toolchain:
    """What built an ABI."""

    name: str  # for people, such as "NDK 27.2.12479018"
    identity: str  # changes whenever the compilers may produce other bytes
    ndk: str | None = None  # the NDK's version, where one was used


@dataclass(frozen=True)
class AbiResult:
    """What one ABI's build left. The keys are file names, or relative paths for headers."""

    abi: str
    toolchain: Toolchain
    libraries: dict[str, Blob]
    debug: dict[str, Blob] = field(default_factory=dict)
    headers: dict[str, Blob] = field(default_factory=dict)
    executables: dict[str, Blob] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    cached: bool = False
    commit: str | None = None  # where the libraries have it written into them
    products: dict[str, Blob] = field(default_factory=dict)  # for parts, and not shipped as such

    def blobs(self) -> list[Blob]:
        groups = (self.libraries, self.debug, self.headers, self.executables, self.products)
        return [blob for group in groups for blob in group.values()]


@dataclass(frozen=True)
class Finding:
    """One thing that the gate has to say about an AAR."""

    rule: str
    severity: Literal["error", "warning"]
    path: str
    message: str
    fix: str
    allowed: bool = False
    paths: tuple[str, ...] = ()  # every file that it holds for, `path` first
    symbols: tuple[str, ...] = ()
    more_symbols: int = 0  # those that a run's record leaves out; its `/findings` has them all


@dataclass(frozen=True)
class Removal:
    """Things of one kind that an AAR no longer offers, or not to every earlier user."""

    kind: str  # as `aar-agent diff` calls it
    count: int
    names: tuple[str, ...]  # a sample when there are many


@dataclass(frozen=True)
class Change:
    """How an AAR differs from the last publication of its artifact. Sizes are in bytes."""

    size: int
    abi_sizes: dict[str, int]
    removed_symbols: tuple[str, ...] = ()  # JNI functions first; a sample when there are many
    removed_count: int = 0
    removed: tuple[Removal, ...] = ()  # all but exported symbols


@dataclass
class AbiStatus:
    state: State = State.QUEUED
    attempts: int = 0
    cached: bool = False
    seconds: float | None = None  # of the attempt that succeeded
    progress: tuple[int, int] | None = None  # Ninja's counts: done, and all
    waiting_for: str | None = None
    worker: str | None = None  # null: the daemon's own machine
    toolchain: str | None = None
    libraries: dict[str, int] = field(default_factory=dict)  # sizes by file name, or by `abi/name`
    error: str | None = None


@dataclass
class Step:
    """A stretch of a run's timeline: a step of the pipeline, or one attempt at one ABI."""

    name: str
    started_at: str
    finished_at: str | None = None
    state: State = State.RUNNING
    abi: str | None = None
    attempt: int | None = None


@dataclass(frozen=True)
class Artifact:
    coordinates: str
    path: str
    sha256: str
    size: int


@dataclass
class TargetStatus:
    """How publishing to one repository went."""

    target: str
    state: State
    detail: str | None = None


@dataclass
class Run:
    id: int
    project: str
    variant: str
    ref: str
    commit: str
    subject: str
    state: State = State.QUEUED
    abis: dict[str, AbiStatus] = field(default_factory=dict)
    artifact: Artifact | None = None
    error: str | None = None
    desktop: Artifact | None = None
    uncommitted: bool = False  # `commit` exists only in the agent's mirror
    clean: bool = False  # built from nothing, and from no cache
    recovered: bool = False  # succeeded where the branch's previous outcome was a failure
    queued_at: str = field(default_factory=now)
    started_at: str | None = None
    finished_at: str | None = None
    warnings: list[str] = field(default_factory=list)
    change: Change | None = None
    targets: list[TargetStatus] = field(default_factory=list)
    refused: str | None = None  # where the AAR that the gate refused is kept
    steps: list[Step] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    pull_request: int | None = None  # its number
    cancelling: bool = False  # it has been told to stop, and its processes have yet to end
    unchecked: list[str] = field(default_factory=list)  # what the gate could not check

    @property
    def abi_errors(self) -> list[str]:
        """Each different error of the failed ABIs, after the names of those that have it."""
        abis: dict[str, list[str]] = {}
        for abi, status in self.abis.items():
            if status.state is State.FAILED and status.error:
                abis.setdefault(status.error, []).append(abi)
        return [e if names == [GRADLE] else f"{', '.join(names)}: {e}" for e, names in abis.items()]

    @property
    def artifacts(self) -> list[Artifact]:
        """The main file of each publication, the AAR first."""
        return [artifact for artifact in (self.artifact, self.desktop) if artifact]

    @artifacts.setter
    def artifacts(self, artifacts: list[Artifact]) -> None:
        self.artifact, self.desktop = [*artifacts, None][:2]

    @property
    def library_sizes(self) -> dict[str, dict[str, int]]:
        """By ABI and file name, even where one build has made all ABIs."""
        sizes: dict[str, dict[str, int]] = {}
        for target, status in self.abis.items():
            for path, size in status.libraries.items():
                abi, _, name = path.rpartition("/")
                sizes.setdefault(abi or target, {})[name] = size
        return sizes

    @property
    def is_tag(self) -> bool:
        return self.ref.startswith("refs/tags/")

    @property
    def ref_name(self) -> str:
        return ref_name_of(self.ref)

    @property
    def cause(self) -> str | None:
        """As much of its error as a list has room for."""
        errors = [each.splitlines() for each in (self.error or "").split("\n\n") if each.strip()]
        lines = errors[0] if len(errors) == 1 else [each[0] for each in errors]
        return "\n".join(x if len(x) <= 240 else f"{x[:239]}…" for x in lines[:3]) or None

    @property
    def is_being_republished(self) -> bool:
        return self.state.final and not all(step.state.final for step in self.steps)

    @property
    def seconds(self) -> float | None:
        if self.started_at is None:
            return None
        return seconds_between(self.started_at, self.finished_at or now())

    def end_what_is_unfinished(self, state: State, at: str | None = None) -> None:
        """Without `at`, an unfinished step is taken to have lasted no time."""
        for target in self.targets:
            target.state = target.state if target.state.final else state
        for status in self.abis.values():
            status.state = status.state if status.state.final else state
            status.waiting_for = None
        for step in self.steps:
            if not step.state.final:
                step.state, step.finished_at = state, at or step.started_at

    def to_json(self, *, brief: bool = False) -> dict[str, Any]:
        """`brief` leaves out the timeline and the findings, which can be long."""
        document = asdict(self)
        if brief:
            del document["steps"], document["findings"]
        return document


@dataclass(frozen=True)
class Event:
    """Something that subscribers are told about."""

    type: str
    project: str
    run: Run | None = None
    detail: dict[str, Any] = field(default_factory=dict)  # `error`, and `abi` or `variant`
    timestamp: str = field(default_factory=now)

    @property
    def data(self) -> dict[str, Any]:
        if self.run is None:
            return {"project": self.project, **self.detail}
        return self.run.to_json(brief=True) | ({"detail": self.detail} if self.detail else {})

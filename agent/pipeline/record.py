"""A run's record, and what a run needs of the journal that keeps it."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol

from pydantic import AliasChoices, Field

from agent.model import AbiResult, Run, State
from agent.publish.layout import Stamp


@dataclass
class Checkpoint:
    """What a run must remember across a restart, beyond its public record."""

    key: str  # what was queued: the commit and the settings
    main: bool = False
    protected: bool = False
    built_with: str | None = None  # the settings that `results` came from
    results: dict[str, AbiResult] = field(default_factory=dict)
    failures: dict[str, int] = field(default_factory=dict)
    # Earlier releases stored this under another name.
    oom_retries: Annotated[
        dict[str, int], Field(validation_alias=AliasChoices("oom_retries", "halvings"))
    ] = field(default_factory=dict)
    stamps: dict[str, Stamp | None] = field(default_factory=dict)  # by coordinates


@dataclass(eq=False)
class Record:
    run: Run
    checkpoint: Checkpoint


class Stopped(Exception):
    """Ends a run as cancelled or superseded."""

    def __init__(self, state: State, reason: str | None = None) -> None:
        self.state = state
        self.reason = reason


class Journal(Protocol):
    def save(self, record: Record, event: str | None = None, **detail: Any) -> None: ...
    def show(self, run: Run) -> None: ...
    def note(self, kind: str, key: str, document: Any) -> None: ...
    async def recall(self, kind: str, key: str) -> Any: ...

    async def flush(self) -> None: ...
    async def listing(self, **filters: Any) -> list[Run]: ...

"""What one check found."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"  # a run can succeed
    FAILED = "failed"  # the machine, the source or a target is not ready
    INVALID = "invalid"  # a mistake in agent.toml or in a settings file

    @property
    def exit_code(self) -> int:
        return {Status.FAILED: 1, Status.INVALID: 2}.get(self, 0)


@dataclass(frozen=True)
class Result:
    project: str | None
    check: str
    status: Status
    message: str  # of a problem: its cause, and its fix


Note = tuple[Status, str]

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["missing", "changed", "added"]


@dataclass(frozen=True, order=True)
class Difference:
    """`missing` also covers what is still there, but no longer serves everyone who used it."""

    verdict: Verdict
    kind: str
    name: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.detail})" if self.detail else self.name

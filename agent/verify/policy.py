"""What the caller decides about a verification."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path


@dataclass(frozen=True)
class Allowance:
    """Findings that do not block. Every field is a glob; one left out matches anything."""

    rule: str
    path: str | None = None
    symbol: str | None = None

    def covers(self, rule: str, path: str, symbol: str | None) -> bool:
        return (
            fnmatchcase(rule, self.rule)
            and (self.path is None or fnmatchcase(path, self.path))
            and (self.symbol is None or (symbol is not None and fnmatchcase(symbol, self.symbol)))
        )


@dataclass(frozen=True)
class Policy:
    strict: bool = False  # the AAR and `others` are all the native code that the app has
    others: tuple[Path, ...] = ()  # the app's other AARs
    allow: tuple[Allowance, ...] = ()
    own: bool = False  # we built it, so its Prefab package must be right
    has_dependencies: bool = False  # its POM names AARs that may bring an absent library
    ndk: Path | None = None
    size_budget: int | None = None  # bytes of the AAR

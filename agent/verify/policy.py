"""What the caller decides about a verification."""

import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from agent.verify.java.api_levels import find_table
from agent.verify.system import has_stubs


@dataclass(frozen=True)
class Allowance:
    """Findings that do not block. Every field is a glob; one left out matches anything."""

    rule: str
    path: str | None = None
    symbol: str | None = None

    def __str__(self) -> str:
        """As `--allow` takes it, for which a colon would end the path."""
        path = (self.path or "").replace(":", "?")
        return (
            f"{self.rule}:{path}:{self.symbol}" if self.symbol else f"{self.rule}:{path}".strip(":")
        )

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
    has_unread_dependencies: bool = False  # beside `others`; they may bring an absent library
    ndk: Path | None = None
    sdk: Path | None = None
    size_budget: int | None = None  # bytes of the AAR

    def command_for(self, aar: Path) -> str:
        """The command that judges `aar` in the same way. Blocks."""
        ndk = self.ndk if self.ndk and has_stubs(self.ndk) else None
        sdk = self.sdk if self.sdk and find_table(self.sdk) else None
        options = [
            ("--strict", self.strict),
            ("--own", self.own),
            ("--unread-dependencies", self.has_unread_dependencies),
            *(("--with", other) for other in self.others),
            *(("--allow", allowance) for allowance in self.allow),
            ("--ndk", ndk),
            ("--sdk", sdk),
            ("--ignore-environment", not (ndk and sdk)),
            ("--size-budget", self.size_budget),
        ]
        words = ["aar-agent", "verify", str(aar)]
        for option, value in options:
            if value is not None and value is not False:
                words += [option] if value is True else [option, str(value)]
        return shlex.join(words)

"""How a rule is declared, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum

from agent.verify.aar import Library
from agent.verify.app import App, Severity

# In a message: the first of the symbols that end up grouped into one finding.
SYMBOL = "\0"


class Gate(Enum):
    """How hard a rule is, in the words of the manual."""

    ERROR = "error"
    WARNING = "warning"
    IF_LOADED = "error if loaded"
    IF_STRICT = "error if strict"
    ON_THE_WAY = "error on the way to a load"
    IF_OWN = "error in own builds"


@dataclass(frozen=True)
class Hit:
    """One file, and perhaps one symbol, that breaks a rule.

    The message names no ABI, so that the same trouble in each becomes one finding.
    """

    path: str
    message: str
    severity: Severity | None = None  # default: the rule's
    symbol: str | None = None
    fix: str | None = None  # default: the rule's
    is_about_folder: bool = False  # so the libraries in it do not each get a finding


Check = Callable[[App], Iterable[Hit]]


@dataclass(frozen=True)
class Rule:
    id: str
    gate: Gate
    fix: str
    check: Check

    @property
    def description(self) -> str:
        return " ".join((self.check.__doc__ or "").split())


RULES: dict[str, Rule] = {}


def rule(name: str, gate: Gate, fix: str) -> Callable[[Check], Check]:
    """Register a check. Its docstring is its entry in the manual."""

    def register(check: Check) -> Check:
        RULES[name] = Rule(name, gate, fix, check)
        return check

    return register


def dlopen_fails(devices: str, message: str) -> str:
    return f"On {devices}: UnsatisfiedLinkError: dlopen failed: {message}"


def refused(library: Library, devices: str, reason: str) -> Hit:
    return Hit(library.path, dlopen_fails(devices, f'"{library.name}" {reason}'))


def older_than(level: int, app: App) -> str:
    return f"devices older than API {level} (minSdkVersion is {app.aar.manifest.min_sdk})"

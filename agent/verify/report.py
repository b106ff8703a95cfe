"""The gate's verdict, with what repeats over ABIs and symbols said once."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from agent.model import Finding
from agent.verify.app import Severity
from agent.verify.inventory import Inventory
from agent.verify.policy import Allowance
from agent.verify.rules.binary import PAGE_RULES
from agent.verify.rules.registry import SYMBOL, Gate, Hit, Rule
from agent.verify.text import first_few, printable


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    inventory: Inventory
    unchecked: tuple[str, ...] = ()  # a sentence for each thing
    loads: tuple[str, ...] = ()  # the names that Java passes to loadLibrary on Android
    unknown_loads: tuple[str, ...] = ()  # methods that load a name we cannot tell
    native_methods: int = 0
    library_sizes: dict[str, int] = field(default_factory=dict)  # by `abi/name`

    @property
    def blocking(self) -> list[Finding]:
        return [f for f in self.findings if f.severity == "error" and not f.allowed]

    @property
    def ok(self) -> bool:
        return not self.blocking

    @property
    def only_large_pages(self) -> bool:
        """Refused for 16 KB pages alone: it does load on devices with 4 KB pages."""
        return not self.ok and all(finding.rule in PAGE_RULES for finding in self.blocking)

    def summary(self) -> str:
        """One paragraph: the first error in full, and the rules of the others."""
        if self.ok:
            return "The gate found nothing that blocks the AAR."
        first, *rest = self.blocking
        more = f" and {len(first.paths) - 1} more" if first.paths[1:] else ""
        text = f"The gate refused the AAR. {first.rule} in {first.path}{more}: "
        text += f"{first.message.removesuffix('.')}. Fix: {first.fix}"
        if rest:
            rules = ", ".join(dict.fromkeys(finding.rule for finding in rest))
            text += f" {len(rest)} more {'errors' if rest[1:] else 'error'}: {rules}."
        return text

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "findings": [asdict(finding) for finding in self.findings],
            "ok_on_4k_pages": self.ok or self.only_large_pages,
            "unchecked": self.unchecked,
            "loads": self.loads,
            "unknown_loads": self.unknown_loads,
            "native_methods": self.native_methods,
            "abi_sizes": self.inventory["abi_sizes"],
        }


class _Group(NamedTuple):
    severity: Severity
    allowed: bool
    subject: str
    message: str
    fix: str


def findings_of(rule: Rule, hits: Iterable[Hit], allow: tuple[Allowance, ...]) -> list[Finding]:
    """Every symbol of a finding holds for every one of its paths.

    Allowances apply before grouping, so that one covers no more than it names.
    """
    paths_of: dict[tuple[_Group, str | None], dict[str, None]] = {}
    for hit in hits:
        is_library = hit.path.endswith(".so") and not hit.is_about_folder
        group = _Group(
            hit.severity or ("warning" if rule.gate is Gate.WARNING else "error"),
            any(allowance.covers(rule.id, hit.path, hit.symbol) for allowance in allow),
            hit.path.rpartition("/")[2] if is_library else "",
            hit.message,
            hit.fix or rule.fix,
        )
        paths_of.setdefault((group, hit.symbol), {})[hit.path] = None
    symbols_of: dict[tuple[_Group, tuple[str, ...]], list[str]] = {}
    for (group, symbol), paths in paths_of.items():
        symbols_of.setdefault((group, tuple(paths)), []).extend([symbol] if symbol else [])
    return [_finding(rule, *key, symbols) for key, symbols in symbols_of.items()]


def _finding(rule: Rule, group: _Group, paths: tuple[str, ...], symbols: list[str]) -> Finding:
    message = group.message.replace(SYMBOL, symbols[0]) if symbols else group.message
    if others := symbols[1:]:
        message = f"{message.removesuffix('.')}. Likewise {first_few(others)}"
    return Finding(
        rule=rule.id,
        severity=group.severity,
        path=printable(paths[0]),
        message=printable(message),
        fix=printable(group.fix),
        allowed=group.allowed,
        paths=tuple(map(printable, paths)),
        symbols=tuple(map(printable, symbols)),
    )

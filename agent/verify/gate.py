"""Reads an AAR and its neighbours, and runs every rule over them."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.errors import UsageError
from agent.verify.aar import Aar, read_aar
from agent.verify.app import App
from agent.verify.archive import ArchiveError, LimitError
from agent.verify.inventory import Inventory, take_inventory
from agent.verify.policy import Policy
from agent.verify.report import Report, findings_of
from agent.verify.rules import all_rules
from agent.verify.rules.registry import RULES, Hit
from agent.verify.text import printable
from agent.verify.unchecked import unchecked_in


def verify(aar: Path, policy: Policy) -> Report:
    """Blocking. Whatever is wrong with `aar` is a finding; a bad one of `others` is an error."""
    with TemporaryDirectory(prefix="aar-agent-gate-") as scratch:
        others = [_read_other(path, Path(scratch)) for path in _distinct(aar, policy.others)]
        try:
            app = App(read_aar(aar, Path(scratch)), others, policy)
        except ArchiveError as error:
            return _unreadable(aar, error, policy)
        return _judge(app)


def inventory_of(aar: Path) -> Inventory | None:
    """Blocks."""
    with TemporaryDirectory(prefix="aar-agent-gate-") as scratch, suppress(ArchiveError, OSError):
        return take_inventory(read_aar(aar, Path(scratch)))
    return None


def require_inventory(path: Path) -> Inventory:
    """Raises `UsageError` for what is no readable AAR. Blocks."""
    with TemporaryDirectory(prefix="aar-agent-gate-") as scratch:
        try:
            aar = read_aar(path, Path(scratch))
        except (ArchiveError, OSError) as error:
            reason = printable(str(error))
            raise UsageError(f"cannot compare {path}: {reason}; fetch or build it again") from None
        if problem := aar.manifest.problem:
            raise UsageError(f"cannot compare {path}: {printable(problem)}; name an AAR")
        return take_inventory(aar)


def _distinct(aar: Path, others: tuple[Path, ...]) -> list[Path]:
    """A glob over an app's AARs also names the one in hand, which does not clash with itself."""
    paths = {path.resolve(): path for path in others}
    paths.pop(aar.resolve(), None)
    return list(paths.values())


def _read_other(path: Path, scratch: Path) -> Aar:
    try:
        return read_aar(path, scratch)
    except ArchiveError as error:
        reason = printable(str(error))
        raise UsageError(f"cannot use {path}: {reason}; fetch it again or leave it out") from None


def _unreadable(aar: Path, error: ArchiveError, policy: Policy) -> Report:
    fix = "Strip or split the AAR, if it is one." if isinstance(error, LimitError) else None
    hit = Hit(error.entry or aar.name, f"{error}. Nothing else was checked.", fix=fix)
    findings = findings_of(RULES["AAR-SHAPE"], [hit], policy.allow)
    return Report(findings, take_inventory(Aar(aar.name, aar.stat().st_size)))


def _judge(app: App) -> Report:
    findings = [
        finding
        for rule in all_rules()
        for finding in findings_of(rule, rule.check(app), app.policy.allow)
    ]
    findings.sort(key=lambda finding: (finding.allowed, finding.severity))
    return Report(
        findings,
        take_inventory(app.aar),
        unchecked=tuple(map(printable, unchecked_in(app))),
        loads=tuple(printable(str(flow.value)) for flow in app.loading.files.values()),
        unknown_loads=tuple(map(printable, app.loading.computed_in)),
        native_methods=sum(len(java_class.natives) for java_class in app.aar.classes.values()),
        library_sizes={printable(f"{each.abi}/{each.name}"): each.size for each in app.files()},
    )

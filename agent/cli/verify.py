"""`aar-agent verify`: the gate, on any AAR."""

import difflib
import fnmatch
import json
import os
import sys
from collections import Counter
from pathlib import Path

import click

from agent.errors import UsageError
from agent.model import Finding
from agent.verify import gate
from agent.verify.java import api_levels
from agent.verify.policy import Allowance, Policy
from agent.verify.report import Report
from agent.verify.rules import rule_ids
from agent.verify.rules.registry import RULES, Gate
from agent.verify.system import has_stubs

_AAR = click.Path(exists=True, dir_okay=False, path_type=Path)
_COLOURS = {"error": "red", "warning": "yellow", "allowed": "cyan"}
_PATHS_SHOWN = 8


@click.command()
@click.argument("aar", type=_AAR)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--with",
    "others",
    type=_AAR,
    multiple=True,
    metavar="OTHER.aar",
    help="Another AAR of the same app. Repeatable.",
)
@click.option(
    "--strict", is_flag=True, help="These AARs are everything: what they lack is an error."
)
@click.option(
    "--unread-dependencies",
    is_flag=True,
    help="With --strict: a dependency that is not named here may bring an absent library.",
)
@click.option("--own", is_flag=True, help="It is your own build: Prefab faults are errors.")
@click.option("--size-budget", type=click.IntRange(0), metavar="BYTES", help="Refuse a larger AAR.")
@click.option(
    "--allow",
    multiple=True,
    metavar="RULE[:PATH[:SYMBOL]]",
    help="Show these findings, but do not fail on them. Globs; repeatable.",
)
@click.option(
    "--ndk",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Take symbol levels from this NDK.  [default: $ANDROID_NDK_HOME]",
)
@click.option(
    "--sdk",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Take the levels of Java's API from this Android SDK.  [default: $ANDROID_HOME]",
)
@click.option(
    "--ignore-environment", is_flag=True, help="Take no NDK or SDK from environment variables."
)
def verify(
    aar: Path,
    as_json: bool,
    others: tuple[Path, ...],
    strict: bool,
    unread_dependencies: bool,
    own: bool,
    size_budget: int | None,
    allow: tuple[str, ...],
    ndk: Path | None,
    sdk: Path | None,
    ignore_environment: bool,
) -> None:
    """Check that an AAR would load on every device that it claims to support."""
    environment = {} if ignore_environment else dict(os.environ)
    policy = Policy(
        strict=strict,
        others=others,
        allow=tuple(map(parse_allowance, allow)),
        own=own,
        has_unread_dependencies=unread_dependencies,
        ndk=_find_ndk(ndk, environment),
        sdk=_find_sdk(sdk, environment),
        size_budget=size_budget,
    )
    report = gate.verify(aar, policy)
    if as_json:
        click.echo(json.dumps(report.to_json(), indent=2))
    else:
        _print(aar, report, strict=strict)
    sys.exit(0 if report.ok else 1)


def parse_allowance(text: str) -> Allowance:
    rule, path, symbol = [*text.split(":", 2), "", ""][:3]
    rule, known = rule.upper(), rule_ids()
    if not fnmatch.filter(known, rule):
        close = difflib.get_close_matches(rule, known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the rules are {', '.join(known)}"
        raise UsageError(f"--allow: there is no rule {rule!r}; {hint}")
    return Allowance(rule, path or None, symbol or None)


def _find_ndk(given: Path | None, environment: dict[str, str]) -> Path | None:
    if given and not has_stubs(given):
        raise UsageError(
            f"--ndk: {given} has no stub libraries under toolchains/llvm/prebuilt; "
            "name the top folder of an NDK, r19 or later"
        )
    home = environment.get("ANDROID_NDK_HOME")
    return given or (Path(home) if home else None)


def _find_sdk(given: Path | None, environment: dict[str, str]) -> Path | None:
    if given and not api_levels.find_table(given):
        raise UsageError(
            f"--sdk: {given} has no {api_levels.PATTERN}; name the top folder of an Android SDK "
            'that has a platform, such as `sdkmanager "platforms;android-35"` installs'
        )
    home = environment.get("ANDROID_HOME") or environment.get("ANDROID_SDK_ROOT")
    return given or (Path(home) if home else None)


def _label(finding: Finding) -> str:
    return "allowed" if finding.allowed else finding.severity


def _print(aar: Path, report: Report, *, strict: bool) -> None:
    # Libraries that share a fault word for word share a paragraph.
    paragraphs: dict[tuple[str, str, str, str], list[str]] = {}
    for finding in report.findings:
        key = (_label(finding), finding.rule, finding.message, finding.fix)
        paragraphs.setdefault(key, []).extend(_abbreviate(finding.paths))
    for (label, rule, message, fix), paths in paragraphs.items():
        more = f" and {len(paths) - _PATHS_SHOWN} more" if paths[_PATHS_SHOWN:] else ""
        heading = click.style(f"{label} {rule}", fg=_COLOURS[label], bold=True)
        click.echo(f"{heading} {', '.join(paths[:_PATHS_SHOWN])}{more}")
        click.echo(f"  {message}\n  Fix: {fix}\n")

    if report.loads:
        click.echo(f"Java loads: {', '.join(report.loads)}")
    for sentence in report.unchecked:
        click.echo(f"Not checked: {sentence}")
    warned = (RULES[each.rule] for each in report.findings if _label(each) == "warning")
    if not strict and any(rule.gate is Gate.IF_STRICT for rule in warned):
        click.echo("If no other AAR of the app supplies what is missing, run again with --strict.")
    counts = Counter(map(_label, report.findings))
    tallies = [
        f"{count} {label}{'s' if count > 1 and label != 'allowed' else ''}"
        for label, count in counts.items()
    ]
    tally = ", ".join([*tallies, "not everything was checked"] if report.unchecked else tallies)
    verdict = "passes" if report.ok else "is refused"
    if report.only_large_pages:
        verdict += " for 16 KB pages alone; it passes for devices with 4 KB pages"
    click.echo(f"{click.format_filename(aar.name)} {verdict} ({tally or 'no findings'})")


def _abbreviate(paths: tuple[str, ...]) -> list[str]:
    """One library in several ABIs, as a shell would write it."""
    parts = [path.split("/", 2) for path in paths]
    if paths[1:] and all(part[0] == "jni" and part[2:] == parts[0][2:] for part in parts):
        return ["/".join(["jni", f"{{{','.join(part[1] for part in parts)}}}", *parts[0][2:]])]
    return list(paths)

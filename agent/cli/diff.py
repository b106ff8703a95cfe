"""`aar-agent diff`: what one AAR lacks of another."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from agent.units import format_size
from agent.verify.gate import require_inventory
from agent.verify.inventory import Inventory, differences
from agent.verify.offers.difference import Difference
from agent.verify.text import printable

_AAR = click.Path(exists=True, dir_okay=False, path_type=Path)
_MARKS = {"missing": ("-", "red"), "changed": ("~", "yellow"), "added": ("+", "green")}
_SHOWN = 50  # of one kind, unless they are missing


@click.command()
@click.argument("old", type=_AAR)
@click.argument("new", type=_AAR)
@click.option("--json", "as_json", is_flag=True, help="Print the differences as JSON.")
def diff(old: Path, new: Path, as_json: bool) -> None:
    """Compare two AARs, and fail if NEW lacks something that OLD offers."""
    before, after = require_inventory(old), require_inventory(new)
    found = differences(before, after)
    ok = all(each.verdict != "missing" for each in found)
    if as_json:
        sizes = {name: {"old": a, "new": b} for name, a, b in _sizes(before, after)}
        lists = {verdict: _as_json(found, verdict) for verdict in _MARKS}
        click.echo(json.dumps({"ok": ok, **lists, "sizes": sizes}, indent=2))
    else:
        _print(found)
        for name, a, b in _sizes(before, after):
            change = format_size(b - a, signed=True) if a != b else "unchanged"
            click.echo(f"{name:<12} {format_size(a)} -> {format_size(b)} ({change})")
        counts = Counter[str](each.verdict for each in found)
        tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _MARKS)
        words = "offers all that {} does" if ok else "lacks some of what {} offers"
        old_name, new_name = map(click.format_filename, (old, new))
        click.secho(f"{new_name} {words.format(old_name)} ({tally})", bold=True)
    sys.exit(0 if ok else 1)


def _as_json(found: list[Difference], verdict: str) -> list[dict[str, Any]]:
    chosen = (each for each in found if each.verdict == verdict)
    return [{"kind": each.kind, "name": each.name, "detail": each.detail} for each in chosen]


def _sizes(before: Inventory, after: Inventory) -> Iterator[tuple[str, int, int]]:
    yield "aar", before["size"], after["size"]
    for abi in before["abi_sizes"] | after["abi_sizes"]:
        yield abi, before["abi_sizes"].get(abi, 0), after["abi_sizes"].get(abi, 0)


def _print(found: list[Difference]) -> None:
    for kind, group in groupby(found, lambda each: each.kind):
        click.secho(kind, bold=True)
        of_kind = list(group)
        for verdict, (mark, colour) in _MARKS.items():
            chosen = [each for each in of_kind if each.verdict == verdict]
            shown = chosen if verdict == "missing" else chosen[:_SHOWN]
            for each in shown:
                click.secho(f"  {mark} {printable(str(each))}", fg=colour)
            if rest := len(chosen) - len(shown):
                click.echo(f"  {mark} and {rest} more, which --json lists")
        click.echo()

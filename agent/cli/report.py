"""Runs as text."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from agent.model import AbiStatus, Artifact, Change, Removal, Run, State
from agent.process.diagnostics import clean
from agent.process.marks import errors_of, failure_of
from agent.store.folder import StateFolder
from agent.units import format_duration, format_size

_COLOURS = {State.SUCCEEDED: "green", State.FAILED: "red"}
_SHOWN_LINES, _SHOWN_BYTES = 30, 16384


def plain(text: str) -> str:
    """Replace control characters, so that users' text cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


def headline(run: Run) -> str:
    where = f"{run.project}/{run.variant} {run.ref_name} {run.commit[:10]}"
    return plain(f"run {run.id}  {where}  {run.subject}")


def describe(status: AbiStatus) -> str:
    words = ["cached" if status.cached else str(status.state)]
    if status.waiting_for:
        words = [f"waiting for {status.waiting_for}"]
    if status.state is State.RUNNING and status.progress:
        done, total = status.progress
        filled = min(20, 20 * done // max(total, 1))
        words.append(f"[{'#' * filled:.<20}] {done}/{total}")
    if status.seconds is not None:
        words.append(f"in {format_duration(status.seconds)}")
    if status.worker:
        words.append(f"on {status.worker}")
    if status.attempts > 1:
        words.append(f"(attempt {status.attempts})")
    return plain(" ".join(words))


def progress_lines(run: Run) -> list[str]:
    lines = [headline(run), *(f"  {abi:<14}{describe(s)}" for abi, s in run.abis.items())]
    steps = (step.name for step in run.steps if not (step.abi or step.state.final))
    return lines + [f"  {name:<14}running" for name in steps]


def _removals(change: Change) -> Iterator[str]:
    for each in (Removal("exports", change.removed_count, change.removed_symbols), *change.removed):
        if each.count:
            more = f" and {each.count - 3} more" if each.count > 3 else ""
            names = "; ".join(each.names[:3])
            yield f"missing {each.kind} since the last publication: {names}{more}"


def print_runs(
    runs: Sequence[Run], *, as_json: bool = False, files: Mapping[str, list[Path]] | None = None
) -> None:
    """`files` are those that `build --out` has left, by coordinates."""

    def paths(artifact: Artifact) -> list[str]:
        return list(map(str, files[artifact.coordinates])) if files else [artifact.path]

    def document(run: Run) -> dict[str, object]:
        left = [path for artifact in run.artifacts for path in paths(artifact)]
        return run.to_json() | ({} if files is None else {"files": left})

    if as_json:
        click.echo(json.dumps(list(map(document, runs)), indent=2))
        return
    for run in runs:
        click.echo("\n".join(progress_lines(run)))
        took = "" if run.seconds is None else f" in {format_duration(run.seconds)}"
        click.secho(f"{run.state}{took}", fg=_COLOURS.get(run.state), bold=True)
        for artifact in run.artifacts:
            click.echo(f"  {artifact.coordinates} ({format_size(artifact.size)})")
            click.echo("\n".join(f"  {path}" for path in paths(artifact)))
        for line in _removals(run.change) if run.change else ():
            click.secho(plain(f"  {line}"), fg="yellow")
        for each in run.findings:
            if each.severity == "warning" and not each.allowed:
                click.secho(plain(f"  {each.rule} in {each.path}: {each.message}"), fg="yellow")
        for sentence in run.unchecked:
            click.echo(plain(f"  Not checked: {sentence}"))
        for target in (target for target in run.targets if target.state is State.SUCCEEDED):
            click.echo(plain(f"  {target.target}: {target.detail or target.state}"))
        if run.error:
            for line in run.error.splitlines():
                click.echo(f"  {plain(line)}")


def print_failed_log(state: StateFolder, run: Run) -> None:
    """A CI job's disk is gone by the time that someone reads its output."""
    failed = [(abi, s.attempts) for abi, s in run.abis.items() if s.state is State.FAILED]
    steps = sorted(state.run(run.id).glob("*.1.log")) if run.state is State.FAILED else []
    paths = [state.log(run.id, *each) for each in failed[:1]]
    paths += [p for p in steps if p.name.removesuffix(".1.log") not in run.abis and failure_of(p)]
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            start = file.seek(max(0, path.stat().st_size - _SHOWN_BYTES))
            earlier, *ending = file.read().rsplit(b"\n", _SHOWN_LINES + 1)
            first = errors_of(path).first
            if len(ending) <= _SHOWN_LINES:
                earlier, ending = b"", [earlier, *ending]
            if first is not None and first < start + len(earlier):
                file.seek(first)
                _print_lines(f"The first error in {path}:", file.read(_SHOWN_BYTES).splitlines())
        _print_lines(f"The end of {path}:", ending)


def _print_lines(title: str, lines: list[bytes]) -> None:
    texts = (plain(clean(line.decode(errors="replace")))[:500] for line in lines[:_SHOWN_LINES])
    click.echo("\n".join([title, *(f"  {text}" for text in texts if text)]))

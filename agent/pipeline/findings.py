"""Keeps the gate's findings: in the run's record, in the step's log, and in full in a file."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from agent import files
from agent.logs import log
from agent.model import Finding, Run
from agent.pipeline.recorder import Recorder
from agent.store.documents import adapter
from agent.verify.report import Report

_FILE = "findings.json"  # in the run's folder
_SYMBOLS = 200  # of one finding in the record, which is read for every list of runs


async def record(recorder: Recorder, report: Report) -> None:
    run = recorder.run
    brief = [
        replace(each, symbols=each.symbols[:_SYMBOLS], more_symbols=len(each.symbols[_SYMBOLS:]))
        for each in report.findings
    ]
    if brief != report.findings:
        await asyncio.to_thread(_write, recorder.folder / _FILE, report.findings)
    run.findings, run.unchecked = brief, list(report.unchecked)
    for finding in brief:
        log.warning(finding.message, rule=finding.rule, path=finding.path, allowed=finding.allowed)
    for sentence in report.unchecked:
        log.info(f"Not checked: {sentence}")
    await asyncio.to_thread(recorder.note, "verify", _lines(report))


def in_full(run: Run, folder: Path) -> list[Finding]:
    """With every symbol, unless retention has removed the run's folder. Blocks."""
    if any(finding.more_symbols for finding in run.findings):
        with suppress(OSError, ValidationError):
            return adapter(list[Finding]).validate_json((folder / _FILE).read_bytes())
    return run.findings


def _write(path: Path, findings: list[Finding]) -> None:
    files.write_atomically(path, adapter(list[Finding]).dump_json(findings))


def _lines(report: Report) -> Iterator[str]:
    for each in report.findings:
        severity = "allowed" if each.allowed else each.severity
        yield f"{severity}: {each.rule} in {', '.join(each.paths)}: {each.message}"
        yield from (f"  {symbol}" for symbol in each.symbols)
        yield f"  Fix: {each.fix}"
    yield from (f"Not checked: {sentence}" for sentence in report.unchecked)
    if report.ok:
        yield report.summary()

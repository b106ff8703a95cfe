"""Everything that may refuse a finished run: the load rules, the parts, the project's check."""

import asyncio
import fnmatch
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agent import files
from agent.config.pom import Dependency
from agent.errors import AgentError, DamagedState, GateError, PackageError
from agent.logs import log
from agent.model import GRADLE
from agent.package.maven.library import Library
from agent.package.parts.dependencies import Dependencies
from agent.pipeline import findings
from agent.pipeline.drafts import Draft
from agent.pipeline.recorder import Recorder
from agent.plan.plan import Plan
from agent.process.runner import Runners
from agent.publish.bundle import problems_for
from agent.publish.folder import FolderRepository
from agent.verify.gate import inventory_of, verify
from agent.verify.inventory import Inventory, compare
from agent.verify.policy import Policy
from agent.verify.report import Report
from agent.verify.rules import rule_ids


async def inspect(
    recorder: Recorder,
    plan: Plan,
    drafts: Sequence[Draft],
    runners: Runners,
    repository: FolderRepository,
) -> Inventory:
    """Returns the AAR's inventory, for the next run to compare with."""
    run, aar = recorder.run, drafts[0].files[0].path
    policy, report = await _judge(plan, drafts[0])
    await findings.record(recorder, report)
    if status := run.abis.get(GRADLE):
        status.libraries = report.library_sizes
    unknown = (a.rule for a in plan.gate.allow if not fnmatch.filter(rule_ids(), a.rule))
    recorder.warn(f"allow: the gate has no rule {rule}; see `aar-agent check`" for rule in unknown)
    if previous := await _baseline(recorder, plan, repository):
        run.change = await asyncio.to_thread(compare, previous, report.inventory)
    try:
        if not report.ok:
            raise GateError(
                f"{report.summary()} A finding that does no harm can be listed in `allow`."
            )
        _require_acceptable_pom(plan, drafts[0])
        for draft in drafts:
            for part in draft.plan.parts:
                await part.test(draft.assembly, draft.contents)
        if plan.check_command:
            env = {
                "AAR_FILE": str(aar),
                "AAR_COORDINATES": str(drafts[0].plan.identity.coordinates),
            }
            async with runners.open("check", reads=[aar]) as runner:
                await replace(runner, subject="check_command")([*plan.check_command, aar], env=env)
            await asyncio.to_thread(_require_unchanged, drafts)
    except DamagedState:
        raise
    except AgentError as error:
        if not aar.is_file():
            raise
        run.refused = str(aar.replace(recorder.folder / "refused.aar"))
        repeat = "" if report.ok else await asyncio.to_thread(_how_to_repeat, policy, run.refused)
        raise GateError(f"{error}\nThe refused AAR is kept at {run.refused}{repeat}") from error
    return report.inventory


async def _judge(plan: Plan, aar: Draft) -> tuple[Policy, Report]:
    async def judged(libraries: Sequence[Library], *, is_whole: bool) -> tuple[Policy, Report]:
        policy = await asyncio.to_thread(_policy, plan, aar, libraries, is_whole)
        return policy, await asyncio.to_thread(verify, aar.files[0].path, policy)

    policy, report = await judged(aar.contents.libraries, is_whole=True)
    part = next((each for each in aar.plan.parts if isinstance(each, Dependencies)), None)
    if report.ok or not (part and aar.contents.libraries):
        return policy, report
    # An app also gets what the dependencies need at run time. Only a refusal is worth fetching it.
    try:
        libraries = await part.at_run_time(aar.assembly)
    except PackageError as error:
        log.warning(f"What the dependencies need at run time could not be read. {error}")
        return await judged(aar.contents.libraries, is_whole=False)
    if libraries == aar.contents.libraries:
        return policy, report
    return await judged(libraries, is_whole=True)


def _policy(plan: Plan, aar: Draft, libraries: Sequence[Library], is_whole: bool) -> Policy:
    """`is_whole` says that `libraries` is all that came of the dependencies that were resolved."""
    resolved = {(each.coordinates.group, each.coordinates.artifact) for each in libraries}
    if libraries:  # some of these stand only for their own dependencies, and have no file
        resolved |= {(each.group, each.artifact) for each in aar.assembly.dependencies}
    unread = (each for each in aar.dependencies if (each.group, each.artifact) not in resolved)
    return replace(
        plan.gate,
        others=tuple(_named_files(libraries, aar.assembly.out)),
        allow=tuple(each for each in plan.gate.allow if fnmatch.filter(rule_ids(), each.rule)),
        has_unread_dependencies=not is_whole or any(map(_may_be_native, unread)),
        own=plan.gate.own and all(build.abi != GRADLE for build in plan.native),
    )


def _may_be_native(dependency: Dependency) -> bool:
    is_kotlin = dependency.group == "org.jetbrains.kotlin"
    return not (dependency.type == "jar" or dependency.is_bom or is_kotlin)


def _named_files(libraries: Sequence[Library], folder: Path) -> Iterator[Path]:
    """Under names that mean something in a finding."""
    for library in (each for each in libraries if each.matters_to_loading):
        link = folder / f"{library.coordinates}.aar"
        link.unlink(missing_ok=True)
        link.symlink_to(library.file.absolute())
        yield link


def _how_to_repeat(policy: Policy, refused: str) -> str:
    """The dependencies are kept beside the AAR, since the cache may drop them."""
    aar = Path(refused)
    others = tuple(Path(shutil.copy(each, aar.parent)) for each in policy.others)
    return f"\nTo repeat the verdict: {replace(policy, others=others).command_for(aar)}"


def _require_acceptable_pom(plan: Plan, aar: Draft) -> None:
    """The plan has checked the same, but without the dependencies that parts add."""
    for target in plan.policy.targets:
        if problems := problems_for(target, aar.plan.pom, aar.dependencies):
            raise GateError(f"{target.label} would refuse this: {'. '.join(problems)}.")


async def _baseline(
    recorder: Recorder, plan: Plan, repository: FolderRepository
) -> Inventory | None:
    for name in plan.policy.baselines:
        if known := await recorder.journal.recall("inventory", name):
            return dict(known)
    coordinates = plan.publications[0].identity.coordinates
    before = None if plan.policy.baselines else await repository.release_before(coordinates)
    aars = [file.path for file in before.files if file.extension == "aar"] if before else []
    return await asyncio.to_thread(inventory_of, aars[0]) if aars else None


def _require_unchanged(drafts: Sequence[Draft]) -> None:
    for file in (file for draft in drafts for file in draft.files):
        if not file.path.is_file() or files.file_digest(file.path) != file.sha256:
            raise GateError(
                f"check_command changed {file.path.name}, after the gate had read it. "
                "Have the command work on a copy."
            )

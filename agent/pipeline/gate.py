"""Everything that may refuse a finished run: the load rules, the parts, the project's check."""

import asyncio
import fnmatch
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agent.errors import AgentError, GateError
from agent.logs import log
from agent.pipeline.drafts import Draft
from agent.pipeline.recorder import Recorder
from agent.plan.plan import Plan
from agent.process.runner import Runners
from agent.verify.gate import verify
from agent.verify.inventory import compare
from agent.verify.rules import rule_ids


async def inspect(recorder: Recorder, plan: Plan, drafts: Sequence[Draft], runners: Runners) -> Any:
    """Returns the AAR's inventory, for the next run to compare with."""
    run, aar = recorder.run, drafts[0].files[0].path
    policy = replace(plan.gate, unpacked=drafts[0].contents.unpacked)
    report = await asyncio.to_thread(verify, aar, policy)
    run.findings = report.findings
    unknown = (a.rule for a in policy.allow if not fnmatch.filter(rule_ids(), a.rule))
    recorder.warn(f"allow: the gate has no rule {rule}; see `aar-agent check`" for rule in unknown)
    for finding in report.findings:
        log.warning(finding.message, rule=finding.rule, path=finding.path, allowed=finding.allowed)
    if previous := await recorder.journal.recall("inventory", plan.policy.baseline):
        run.change = await asyncio.to_thread(compare, previous, report.inventory)
    try:
        if not report.ok:
            raise GateError(report.summary())
        for draft in drafts:
            for part in draft.plan.parts:
                await part.test(draft.assembly, draft.contents)
        if plan.check_command:
            env = {
                "AAR_FILE": str(aar),
                "AAR_COORDINATES": str(drafts[0].plan.identity.coordinates),
            }
            async with runners.open("check") as runner:
                await replace(runner, subject="check_command")([*plan.check_command, aar], env=env)
    except AgentError as error:
        run.refused = str(aar.replace(recorder.folder / "refused.aar"))
        raise GateError(f"{error} The refused AAR is kept at {run.refused}") from error
    return report.inventory

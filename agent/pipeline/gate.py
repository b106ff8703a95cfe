"""Everything that may refuse a finished AAR: the load rules, a real load, the project's check."""

import asyncio
import fnmatch
from typing import Any

import structlog

from agent import package, verify
from agent.errors import AgentError, BuildError, GateError
from agent.model import AbiResult
from agent.pipeline.assembly import Bundle, Java
from agent.pipeline.context import Context
from agent.recipes.toolchain import find_ndk
from agent.source.tree import Tree
from agent.store import notes

log = structlog.get_logger()


def inventory_key(bundle: Bundle) -> str:
    return f"{bundle.aar.coordinates.group}:{bundle.aar.coordinates.artifact}"


async def inspect(
    ctx: Context, tree: Tree, java: Java, bundle: Bundle, results: dict[str, AbiResult]
) -> Any:
    """Returns the AAR's inventory, for the next run to compare with."""
    aar = bundle.aar.files[0].path
    report = await asyncio.to_thread(lambda: verify.verify(aar, _policy(ctx, java, results)))
    ctx.run.findings = report.findings
    unknown = (a.rule for a in ctx.project.allow if not fnmatch.filter(verify.rule_ids(), a.rule))
    ctx.warn(f"allow: the gate has no rule {rule}; see `aar-agent check`" for rule in unknown)
    for finding in report.findings:
        log.warning(finding.message, rule=finding.rule, path=finding.path, allowed=finding.allowed)
    if previous := await ctx.database.call(notes.get, "inventory", inventory_key(bundle)):
        ctx.run.change = await asyncio.to_thread(verify.compare, previous, report.inventory)
    try:
        if not report.ok:
            raise GateError(report.summary())
        if bundle.desktop and (host := package.host_target()) in ctx.project.desktop:
            jar = bundle.desktop.files[0].path
            await package.smoke_test(java.blueprint, jar, [results[host]], ctx.cache)
        if ctx.project.check_command:
            await _own_check(ctx, tree, bundle)
    except AgentError as error:
        ctx.run.refused = str(aar.replace(ctx.state.run(ctx.run.id) / "refused.aar"))
        raise GateError(f"{error} The refused AAR is kept at {ctx.run.refused}") from error
    return report.inventory


def _policy(ctx: Context, java: Java, results: dict[str, AbiResult]) -> verify.Policy:
    project = ctx.project
    ndk = find_ndk(project.ndk, project.sdk)
    unpacked = {
        f"jni/{abi}/{name}": ctx.cache.blob_path(blob)
        for abi in ctx.variant.settings.build_abis
        for name, blob in results[abi].libraries.items()
    }
    return verify.Policy(
        strict=True,
        own=True,
        allow=tuple(verify.Allowance(a.rule, a.path, a.symbol) for a in project.allow),
        has_dependencies=bool(ctx.variant.layout.dependencies),
        ndk=ndk if ndk and ndk.is_dir() else None,
        ort_api=project.recipe == "onnxruntime",
        size_budget=project.size_budget,
        unpacked={} if java.packager else unpacked,  # another packager may rewrite libraries
    )


async def _own_check(ctx: Context, tree: Tree, bundle: Bundle) -> None:
    aar = str(bundle.aar.files[0].path)
    env = {"AAR_FILE": aar, "AAR_COORDINATES": str(bundle.aar.coordinates)}
    async with ctx.checkout("check", tree) as commands:
        try:
            await commands.run([*ctx.project.check_command, aar], env=env)
        except BuildError as error:
            raise GateError(str(error).replace("The build", "check_command", 1)) from error

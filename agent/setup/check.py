"""Finds early what would stop a run. It takes no lock, and leaves the state folder alone."""

import asyncio
import fnmatch
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from agent import redact
from agent.config.problems import nearest
from agent.config.project import Project
from agent.config.publish import Target
from agent.config.root import Config
from agent.config.settings import Settings
from agent.errors import AgentError, ConfigError
from agent.plan.catalog import Catalog, Variants
from agent.plan.configuration import load_config
from agent.plan.variants import Variant, make_variant
from agent.publish.bundle import problems_for
from agent.publish.targets import check_target
from agent.setup import classes, machine, sandbox, source, tools, unit
from agent.setup.results import Note, Result, Status
from agent.verify.rules import rule_ids

_PATIENCE = 30
Check = Iterator[Note] | AsyncIterator[Note]  # the first kind blocks


async def check_all(path: Path) -> list[Result]:
    try:
        config = await asyncio.to_thread(load_config, path)
    except ConfigError as error:
        problems = map(redact.mask, error.problems)
        return [Result(None, "configuration", Status.INVALID, problem) for problem in problems]
    checks: list[tuple[str | None, str, Check]] = [
        (None, "configuration", iter([(Status.OK, str(path))])),
        (None, "git", tools.git(config)),
        (None, "packages", machine.packages(config)),
        (None, "systemd", unit.check(config, path)),
        (None, "state", machine.state(config)),
        (None, "listen", machine.listen(config)),
        (None, "cluster", machine.cluster(config)),
    ]
    catalog = Catalog()
    for project in config.projects:
        variants = await asyncio.to_thread(catalog.load, project)
        of_project = await asyncio.to_thread(_checks_of, config, project, variants)
        checks += [(project.name, *check) for check in of_project]
    found = await asyncio.gather(*(_perform(*check) for check in checks))
    return list(dict.fromkeys(result for results in found for result in results))


def _checks_of(config: Config, project: Project, found: Variants) -> list[tuple[str, Check]]:
    # What the project's own keys ask for is checked even while every settings file is broken.
    variants = list(found.valid.values()) or _stand_in(project)
    plans = list(map(source.plan_blindly, variants))
    tree = project.folder if found.valid else None  # it may refuse a stand-in's parameters
    return [
        ("variant", _variants(found)),
        ("allow", _allowances(project)),
        ("source", source.check(project, variants)),
        ("state", machine.state_for(config, plans)),
        ("toolchain", tools.native(plans, tree, elsewhere=bool(config.cluster))),
        ("sandbox", sandbox.check(project, config.limits)),
        ("java", classes.check(project, variants, config)),
        *(("publish", _target(target, variants)) for target in project.publish),
    ]


def _stand_in(project: Project) -> list[Variant]:
    try:
        return [make_variant(project, "default", Settings(build_params=()))]
    except ConfigError:
        return []


async def _perform(project: str | None, name: str, check: Check) -> list[Result]:
    """Whatever ends one check is its last result, and stops no other."""
    notes: list[Note] = []
    try:
        async with asyncio.timeout(
            None if name == "java" else _PATIENCE
        ):  # compilers have their own
            if isinstance(check, Iterator):
                await asyncio.to_thread(notes.extend, check)
            else:
                async for note in check:
                    notes.append(note)
    except TimeoutError:
        notes.append((Status.FAILED, f"No answer in {_PATIENCE} s. Check the address and network."))
    except ConfigError as error:
        notes += [(Status.INVALID, problem) for problem in error.problems]
    except AgentError as error:
        notes.append((Status.FAILED, str(error)))
    except OSError as error:
        notes.append((Status.FAILED, f"{error}. Check the path and its rights."))
    return [Result(project, name, status, redact.mask(message)) for status, message in notes]


def _variants(found: Variants) -> Iterator[Note]:
    for name, variant in found.valid.items():
        yield Status.OK, f"{name} publishes {variant.group}:{variant.artifact}"
        yield from ((Status.WARNING, warning) for warning in variant.warnings)
    for problems in found.broken.values():
        yield from ((Status.INVALID, problem) for problem in problems.splitlines())


def _allowances(project: Project) -> Iterator[Note]:
    known = rule_ids()
    for rule in (allow.rule for allow in project.allow if not fnmatch.filter(known, allow.rule)):
        hint = nearest(rule, known, cutoff=0.6) or "; choose from those in docs/gate.md"
        yield Status.INVALID, f"{rule!r} is no rule of the gate{hint}"


async def _target(target: Target, variants: list[Variant]) -> AsyncIterator[Note]:
    for variant in variants:
        for problem in problems_for(target, variant.pom, variant.dependencies):
            yield Status.INVALID, f"{target.label}: {problem}"
    try:
        yield Status.OK, f"{target.label}: {await check_target(target)}"
    except AgentError as error:
        named = "" if target.label in str(error) else f"{target.label}: "
        yield Status.FAILED, f"{named}{error}"

"""What a run's dependencies excuse, and the command that repeats a refusal."""

import json
import shlex

import pytest

from tests.support.elf import calling, defining, library, manifest
from tests.support.machine import agent, write
from tests.support.maven import MavenFolder, needs

DEPENDENCY = library(defining("api"), soname="libdep.so")
WITH_LIBRARY = {"AndroidManifest.xml": manifest(), "jni/x86_64/libdep.so": DEPENDENCY}
WITHOUT = {"AndroidManifest.xml": manifest()}


@pytest.fixture
def maven(project):
    """The project's library needs libdep.so, which it does not ship."""
    write(project.root, {"libdep.so": DEPENDENCY})
    project.hook('set -- "$ROOT/libdep.so"')
    project.commit({"tiny.c": calling("api")})
    return MavenFolder(project.root / "maven")


def rules(run):
    return {finding.rule: finding.severity for finding in run.findings}


@pytest.mark.parametrize(
    ("dependency", "severity"),
    [("a:b:1@jar", "error"), ("a:b:1", "warning"), ("a:b:1@aar", "warning")],
)
async def test_an_unresolved_dependency_may_bring_a_library(project, maven, dependency, severity):
    project.configure(f'dependencies = ["{dependency}"]')
    assert rules(await project.run()) == {"NEEDED-MISSING": severity}


@pytest.mark.parametrize(
    ("entries", "at_run_time", "expected"),
    [
        (WITH_LIBRARY, None, {}),
        (WITHOUT, None, {"NEEDED-MISSING": "error"}),
        (WITHOUT, "a:native:1", {}),
        (WITHOUT, "a:unpublished:1", {"NEEDED-MISSING": "warning"}),
        (WITHOUT | {"jni/x86_64/libdep.so": library()}, None, {"SYM-UNDEF": "error"}),
    ],
)
async def test_a_resolved_one_excuses_what_it_has(project, maven, entries, at_run_time, expected):
    maven.add("a:native:1", packaging="aar", entries=WITH_LIBRARY)
    more = [needs(at_run_time, scope="runtime")] if at_run_time else []
    maven.add("a:b:1", *more, packaging="aar", entries=entries)
    project.configure('dependencies = ["a:b:1"]\nrepositories = ["./maven"]')
    assert rules(await project.run()) == expected


async def test_a_refused_run_names_the_command_that_repeats_its_verdict(project, maven):
    maven.add("a:b:1", packaging="aar", entries=WITHOUT | {"jni/x86_64/libdep.so": library()})
    project.configure(
        """dependencies = ["a:b:1"]
        repositories = ["./maven"]
        size_budget = "1KB"
        allow = [{ rule = "SIZE-BUDGET", path = "*.aar" }, { rule = "SYM-*", symbol = "a b" }]"""
    )
    run = await project.run()
    program, *arguments = shlex.split(run.error.partition("To repeat the verdict: ")[2])
    assert program == "aar-agent"

    repeated = agent(*arguments, "--json")
    assert repeated.returncode == 1
    found = [
        (f["rule"], f["severity"], f["allowed"]) for f in json.loads(repeated.stdout)["findings"]
    ]
    assert found == [(each.rule, each.severity, each.allowed) for each in run.findings]
    assert found == [("SYM-UNDEF", "error", False), ("SIZE-BUDGET", "error", True)]

"""Grouping, allowances, the inventory, and the command."""

import json
import sys

import pytest

from agent.model import ABIS
from agent.verify.inventory import compare
from agent.verify.policy import Allowance
from tests.support.elf import PLAIN, calling, defining, library, make_aar
from tests.support.machine import agent, sh
from tests.verify.sdk import SDK

X = "jni/x86_64/libx.so"


def everywhere(source):
    return {f"jni/{abi}/libx.so": library(source, abi=abi, needs=("libc.so",)) for abi in ABIS}


def test_one_finding_for_all_abis_and_symbols(check):
    report = check(everywhere(calling("glob", "getrandom")))
    [finding] = report.findings
    assert finding.paths == tuple(f"jni/{abi}/libx.so" for abi in ABIS)
    assert finding.symbols == ("getrandom", "glob")
    assert report.summary() == (
        "The gate refused the AAR. SYM-API in jni/armeabi-v7a/libx.so and 3 more: On devices older "
        "than API 28 (minSdkVersion is 24): UnsatisfiedLinkError: dlopen failed: cannot locate "
        'symbol "getrandom" referenced by "libx.so". Likewise glob. '
        "Fix: Compile for the minSdkVersion, or raise it."
    )


@pytest.mark.parametrize(
    ("allowance", "blocking"),
    [
        (Allowance("SYM-API"), []),
        (Allowance("SYM-*", "jni/*/libx.so", "g*"), []),
        (Allowance("SYM-API", symbol="glob"), [(4, ("getrandom",))]),
        (Allowance("SYM-API", path="jni/x86*/*"), [(2, ("getrandom", "glob"))]),
    ],
)
def test_an_allowance_covers_what_it_names_and_stays_visible(check, allowance, blocking):
    report = check(everywhere(calling("glob", "getrandom")), allow=(allowance,))
    assert [(len(f.paths), f.symbols) for f in report.blocking] == blocking
    assert report.findings[-1].allowed


def test_a_finding_holds_for_each_of_its_paths(check):
    more = library(calling("glob", "getrandom"), needs=("libc.so",))
    report = check(everywhere(calling("glob")) | {X: more})
    assert [(len(f.paths), f.symbols) for f in report.findings] == [
        (4, ("glob",)),
        (1, ("getrandom",)),
    ]


def test_change_since_the_last_publication(check):
    old = library(defining("a", "b", "Java_t_A_f"))
    new = library(defining("a", "c") + "char table[9000] = {1};")
    x86 = library(defining("only_x86"), abi="x86")
    before = json.loads(json.dumps(check({X: old, "jni/x86/libx.so": x86}).inventory))
    after = check({"jni/x86_64/libmoved.so": new}).inventory
    change = compare(before, after)
    assert change.size == after["size"] - before["size"]
    assert change.abi_sizes == {"x86_64": len(new) - len(old), "x86": -len(x86)}
    assert (change.removed_symbols, change.removed_count) == (("Java_t_A_f", "b"), 2)


def test_names_cannot_drive_the_terminal(check):
    [finding] = check({"jni/\x1b[2J/libx.so": library()}).findings
    assert finding.path == "jni/\\x1b[2J/libx.so"
    assert finding.message.isprintable()


def test_command_refuses_and_allows(tmp_path):
    aar = make_aar(tmp_path / "x.aar", {X: library(PLAIN, "-Wl,-z,max-page-size=4096")})
    refused = agent("verify", aar, "--json")
    report = json.loads(refused.stdout)
    assert (refused.returncode, report["ok"], report["ok_on_4k_pages"]) == (1, False, True)
    expected = {"rule": "PAGE-ALIGN", "severity": "error", "path": X}
    assert expected.items() <= report["findings"][0].items()

    allowed = agent("verify", aar, "--allow", "page-align:jni/*")
    assert allowed.returncode == 0
    assert f"allowed PAGE-ALIGN {X}\n" in allowed.stdout


def test_command_resolves_against_other_aars(tmp_path):
    aar = make_aar(tmp_path / "x.aar", {X: library(needs=("libdep.so",))})
    other = make_aar(tmp_path / "y.aar", {"jni/x86_64/libdep.so": library()})
    assert agent("verify", aar, "--strict").returncode == 1
    done = agent("verify", aar, "--strict", "--with", other, "--with", aar)
    assert (done.returncode, done.stdout) == (0, "x.aar passes (no findings)\n")


def test_command_says_what_it_could_not_check(tmp_path, jar):
    aar = make_aar(tmp_path / "x.aar", {X: library(), "classes.jar": jar("Direct")})
    without = agent("verify", aar, env={"ANDROID_HOME": "", "ANDROID_SDK_ROOT": ""})
    assert "Not checked: The API levels that the classes use" in without.stdout
    assert without.stdout.endswith("x.aar passes (not everything was checked)\n")
    with_sdk = agent("verify", aar, env={"ANDROID_HOME": str(SDK)})
    assert with_sdk.stdout == "Java loads: x\nx.aar passes (no findings)\n"


@pytest.mark.parametrize(
    ("options", "text"),
    [
        (["--allow", "PAGE-ALING"], "did you mean PAGE-ALIGN?"),
        (["--with", "junk"], "junk is not a zip file"),
        (["--with", "absent"], "does not exist"),
        (["--ndk", "."], "no stub libraries"),
        (["--sdk", "."], "has no platforms/*/data/api-versions.xml"),
    ],
)
def test_bad_usage(tmp_path, options, text):
    (tmp_path / "junk").write_text("junk")
    done = agent("verify", make_aar(tmp_path / "x.aar", {}), *options, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert text in done.stderr


def test_the_command_imports_nothing_heavy():
    modules = sh(sys.executable, "-c", "import sys, agent.cli.verify; print(*sys.modules)").split()
    assert not {"pydantic", "aiohttp", "structlog"} & set(modules)

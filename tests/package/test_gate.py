"""What packaging writes, judged by the gate."""

import pytest

from agent.verify.gate import verify
from agent.verify.policy import Policy
from tests.package.samples import (
    TRIPLES,
    aar,
    compile_java,
    entries,
    jar,
    library,
    result,
    sample,
)
from tests.package.test_handles import STAND_IN

FILES = {
    "java/com/example/demo/Demo.java": """package com.example.demo;
        class Demo { static { NativeLoader.load("top"); } native int f(); }""",
    "java/org/other/Result.java": "package org.other; class Result {}",
    "include/core.h": "int core(void);",
}
TOP = """const char *found_by_name[] = {"com/example/demo/Demo", "org/other/Result"};
int core(void);
int Java_com_example_demo_Demo_f(void) { return core(); }"""


@pytest.fixture
def results(tmp_path, cache):
    built = []
    for abi in TRIPLES:
        core = library(tmp_path / abi / "libcore.so", "int core(void) { return 1; }", abi=abi)
        top = library(tmp_path / abi / "libtop.so", TOP, core, abi=abi)
        built.append(result(cache, abi, {core.name: core, top.name: top}))
    return built


async def test_prefab_the_loader_and_the_keep_rules_pass(tmp_path, cache, results):
    android = await compile_java(sample(tmp_path / "android", STAND_IN, java=(".",)), cache)
    fields = {"java": ("java",), "headers": "include", "android_jar": android.jar}
    out = await aar(
        sample(tmp_path / "src", FILES, loader=True, prefab=True, **fields), cache, results
    )
    strict = Policy(strict=True, own=True)
    report = verify(out, strict)
    assert report.findings == []
    assert report.loads == ("top",)

    unkept = jar(tmp_path / "unkept.aar", entries(out) | {"proguard.txt": b""})
    assert {finding.rule for finding in verify(unkept, strict).findings} == {"KEEP-RULES"}

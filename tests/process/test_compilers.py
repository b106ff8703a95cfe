"""What real compilers print, in colour, between warnings that look like errors and much noise."""

import os
from contextlib import closing

import pytest

from agent.config.root import Limits
from agent.errors import BuildError, TransientBuildError
from agent.process.finder import text_of
from agent.process.marks import errors_of
from agent.process.output import BuildLog
from agent.process.runner import Runner
from agent.recipes.cargo import CargoRecipe
from tests.support.machine import TOOLS, need, write

NOISE = "yes '[1/2] Building C object a.c.o' | head -n 40000"
DECOY = "z.c:1:2: error: No space left on device"
C = f"#warning {DECOY}\nint f(void) {{ return one; }}\nint g(void) {{ return two; }}\n"
UNDEFINED = "int gone(void);\nint main(void) { return gone(); }\n"
JAVA = f'class A {{\n  Object o = new Integer("{DECOY}");\n  int f() {{ return one; }}\n}}\n'
KOTLIN = f'@Deprecated("{DECOY}") fun old() = 1\nfun f() = old() + one\n'
RUST = f'#[deprecated = "{DECOY}"]\nfn old() {{}}\npub fn f() -> i32 {{ old(); "one" }}\n'
CARGO = '[package]\nname = "a"\nversion = "1.0.0"\nedition = "2021"\n'
heavy = pytest.mark.heavy


@pytest.mark.parametrize(
    ("program", "arguments", "files", "cause", "quoted", "count"),
    [
        ("gcc", "-fdiagnostics-color -c a.c", {"a.c": C}, "a.c:2:22: error: ", "return two;", 2),
        ("clang", "-fcolor-diagnostics -c a.c", {"a.c": C}, "a.c:2:22: error: ", "return two;", 2),
        ("gcc", "a.c", {"a.c": UNDEFINED}, "undefined reference to `gone'", "", 1),
        (
            "clang",
            "-fuse-ld=lld -Wl,--color-diagnostics a.c",
            {"a.c": UNDEFINED},
            "ld.lld: error: undefined symbol: gone",
            ">>> referenced by a.c",
            1,
        ),
        pytest.param(
            *("javac", "-Xlint A.java", {"A.java": JAVA}),
            *("A.java:3: error: cannot find symbol", "symbol:   variable one", 1),
            marks=heavy,
        ),
        pytest.param(
            *(
                f"{TOOLS}/kotlin/libexec/kotlin/bin/kotlinc",
                "-J-XX:TieredStopAtLevel=1 a.kt",
                {"a.kt": KOTLIN},
            ),
            *("a.kt:2:19: error: unresolved reference", "fun f() = old() + one\n", 1),
            marks=heavy,
        ),
        pytest.param(
            *(f"{TOOLS}/rust/bin/cargo", "build --offline --color always"),
            {"Cargo.toml": CARGO, "src/lib.rs": RUST},
            *("error[E0308]: mismatched types", "3 | pub fn f()", 1),
            marks=heavy,
        ),
    ],
    ids=["gcc", "clang", "ld", "lld", "javac", "kotlinc", "cargo"],
)
async def test_policy_message_and_viewer_agree(
    tmp_path, program, arguments, files, cause, quoted, count
):
    write(tmp_path, files)
    path, tool = tmp_path / "a.1.log", need(program)
    env = os.environ | {"CARGO_HOME": str(tmp_path / "cargo")}
    env["PATH"] = f"{os.path.dirname(tool)}:{env['PATH']}"
    own = CargoRecipe.failures if "cargo" in program else ()
    with closing(BuildLog(path, 200_000)) as log:
        run = Runner(tmp_path, env, log, Limits(), failures=own)
        with pytest.raises(BuildError) as raised:
            await run(["sh", "-c", f"{NOISE}; {tool} {arguments}; {NOISE}; exit 1"])
        log.conclude(raised.value)

    first, _, rest = str(raised.value).partition("\n")
    assert not isinstance(raised.value, TransientBuildError)
    assert cause in first
    assert quoted in rest
    assert DECOY not in first + rest
    assert "\x1b" not in first + rest
    found = errors_of(path)
    assert cause in text_of(path.read_bytes()[found.first :].splitlines()[0])
    assert len(found.errors) == count

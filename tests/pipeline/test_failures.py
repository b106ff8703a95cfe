"""What a failed run says, and the logs that it leaves."""

from agent.cli.report import print_failed_log
from agent.model import State
from agent.pipeline.findings import in_full
from agent.process.marks import failure_of
from agent.store.folder import StateFolder
from tests.support.project import Project

BAD_C = {"tiny.c": "int answer(void) { return nothing; }\n"}
FIELDS = "".join(f"  Gone{number} field{number};\n" for number in range(8))
BAD_JAVA = {"java/t/A.java": f"package t;\nclass A {{\n{FIELDS}}}\n"}


def undefined(count):
    names = [f"gone{number}" for number in range(count)]
    declared = "".join(f"int {name}(void);\n" for name in names)
    return {"tiny.c": f"{declared}int f(void) {{ return {'() + '.join(names)}(); }}\n"}


def failed_logs(project):
    return sorted(path.name for path in project.state.glob("runs/1/*.log") if failure_of(path))


async def test_a_c_error_and_eight_java_errors_are_all_quoted_with_their_lines(tmp_path):
    project = Project(tmp_path, ("x86", "x86_64"), BAD_C | BAD_JAVA, project='java = "java"')
    native, java = (await project.run()).error.split("\n\n")
    first, source, caret = native.split("\n")
    assert first == (
        "x86, x86_64: The build failed (exit 1) because a source does not compile: "
        "tiny.c:1:27: error: use of undeclared identifier 'nothing'"
    )
    assert caret.index("^") == source.index("nothing")
    assert java.startswith("javac failed with 8 errors: java/t/A.java:3: error: cannot find")
    assert all(f"\n      Gone{number} field{number};\n      ^\n" in java for number in range(8))
    assert failed_logs(project) == ["java.1.log", "x86.1.log", "x86_64.1.log"]


async def test_abis_that_wait_for_jni_headers_are_said_to_be_unbuilt(tmp_path):
    project = Project(tmp_path, files=BAD_JAVA, project='java = "java"\njni_headers = true')
    run = await project.run()
    assert run.error.startswith("javac failed with 8 errors")
    assert run.error.endswith("since it needs the JNI headers that javac writes.")
    assert project.builds == []


async def test_each_step_of_the_timeline_has_a_log(project):
    run = await project.run()
    logs = {
        path.name.split(".")[0]: path.read_text() for path in project.state.glob("runs/1/*.log")
    }
    assert logs.keys() == {"snapshot", "x86_64", "package", "verify", "publish"}
    assert run.commit in logs["snapshot"]
    assert run.artifact.sha256 in logs["package"]
    assert run.artifact.path in logs["publish"]


async def test_an_error_of_no_tool_ends_the_log_of_its_step(tmp_path):
    project = Project(tmp_path, project='assets = "nowhere"')
    run = await project.run()
    assert failed_logs(project) == ["snapshot.1.log"]
    assert f"aar-agent: {run.error}" in (project.state / "runs/1/snapshot.1.log").read_text()


async def test_a_ci_job_is_shown_the_first_error_as_well_as_the_end(project, capsys):
    project.hook("echo 'a.c:1:2: error: no'; echo ' detail'; seq 9000; exit 1")
    run = await project.run()
    capsys.readouterr()
    print_failed_log(StateFolder(project.state), run)
    first, end = capsys.readouterr().out.split("The end of ")
    assert ".log:\n  a.c:1:2: error: no\n   detail\n" in first
    assert "\n  9000\n  aar-agent: The build failed" in end


async def test_a_finding_keeps_every_symbol_outside_the_runs_record(tmp_path):
    project = Project(tmp_path, files=undefined(250))
    run = await project.run()
    assert run.state is State.FAILED
    assert [(len(each.symbols), each.more_symbols) for each in run.findings] == [(200, 50)]
    assert [len(each.symbols) for each in in_full(run, project.state / "runs/1")] == [250]
    assert in_full(run, tmp_path / "removed") == run.findings
    assert failed_logs(project) == ["verify.1.log"]

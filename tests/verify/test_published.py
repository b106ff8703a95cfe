import json

import pytest

from agent.verify.gate import verify
from agent.verify.policy import Policy
from tests.support.elf import zipped
from tests.support.machine import need, real_aar, reference, sh, write


@pytest.mark.parametrize(
    "name", ["ort", "ns-android", "rn-0.70", "hermes-0.11", "reanimated", "tor"]
)
def test_the_errors_are_exactly_the_expected_ones(name):
    listed = json.loads(reference("real-aars.json").read_text())["aars"]
    [expected] = [entry for entry in listed if entry["id"] == name]
    report = verify(real_aar(name), Policy(strict=name in ("ort", "ns-android")))
    errors = {finding.rule for finding in report.blocking}
    if "PAGE-ALIGN" in errors:
        errors.discard("PAGE-RELRO")
    assert errors == set(expected["errors"])
    assert report.native_methods == expected["native_methods"]
    if name == "ort":  # its telemetry class also tries the core, and carries on without it
        assert report.loads == ("onnxruntime4j_jni", "onnxruntime")


def test_the_loaders_of_onnx_runtime_and_tflite(check, tmp_path):
    stand_ins = {
        "ai.onnxruntime.OrtProvider": """enum OrtProvider {
            A; static OrtProvider mapFromName(String name) { return A; } }""",
        "android.content.Context": """interface Context {
            android.content.res.AssetManager getAssets(); }""",
        "android.content.res.AssetManager": """interface AssetManager {
            AssetFileDescriptor openFd(String name); }""",
        "android.content.res.AssetFileDescriptor": """interface AssetFileDescriptor
            extends java.io.Closeable { AssetFileDescriptor getParcelFileDescriptor(); int getFd();
            long getLength(); long getStartOffset(); long getDeclaredLength();
            java.io.FileDescriptor getFileDescriptor(); }""",
        "android.util.Log": "class Log { public static void e(String a, String b, Object c) {} }",
        "t.Classifier": """class Classifier { static final String LIB = "task_vision_jni";
            long open(android.content.Context context) throws Exception {
              return org.tensorflow.lite.task.core.TaskJniUtils
                  .createHandleFromFdAndOptions(context, null, LIB, "model.onnx", ""); } }""",
    }
    for name, body in stand_ins.items():
        package, _, simple = name.rpartition(".")
        write(tmp_path, {f"{simple}.java": f"package {package}; public {body}"})
    loaders = [reference(f"reference/{name}.java") for name in ("OnnxRuntime", "TaskJniUtils")]
    sh(need("javac"), "-d", tmp_path / "out", *loaders, *tmp_path.glob("*.java"))
    jar = zipped({path.name: path.read_bytes() for path in tmp_path.rglob("*.class")})

    report = check({"classes.jar": jar, "assets/model.onnx": "m"}, strict=True)
    assert report.loads == ("onnxruntime4j_jni", "task_vision_jni")
    assert [finding.rule for finding in report.blocking].count("LOAD-NAME") == 2
    assert "ASSET-COMPRESSED" in {finding.rule for finding in report.findings}

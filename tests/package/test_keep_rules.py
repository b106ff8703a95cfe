import pytest

from tests.package.samples import aar, entries, library, result, sample
from tests.support.machine import android_sdk, need, sh, write

CLASSES = {
    "Api": "class Api extends Base { native Result run(Options[] options); }",
    "Base": "class Base { long handle; }",
    "Options": "class Options { int level; }",
    "Result": "class Result { Detail detail; }",
    "Detail": "class Detail {}",
    "Failure": "class Failure extends Exception {}",
    "Unused": "class Unused {}",
}
CODE = 'const char *thrown(void) { return "a/Failure"; }'


async def made_with(tmp_path, cache, **keys):
    files = {f"java/a/{name}.java": f"package a; {text}" for name, text in CLASSES.items()}
    plan = sample(tmp_path / "src", files | {"own.pro": "-dontwarn b.**"}, java=("java",), **keys)
    built = {"liba.so": library(tmp_path / "liba.so", CODE, abi="x86_64")}
    return entries(await aar(plan, cache, [result(cache, "x86_64", built)]))


async def test_keep_jni_covers_what_native_code_can_reach(tmp_path, cache):
    rules = (await made_with(tmp_path, cache, keep="jni"))["proguard.txt"].decode()
    assert rules.splitlines()[1:] == [
        f"-keep,includedescriptorclasses class a.{name} {{ *; }}"
        for name in ("Api", "Base", "Failure", "Options", "Result")
    ]


async def test_keep_none_ships_only_the_projects_own_rules(tmp_path, cache):
    assert "proguard.txt" not in await made_with(tmp_path, cache, keep="none")
    own = await made_with(tmp_path, cache, keep="none", proguard=("own.pro",))
    assert own["proguard.txt"] == b"-dontwarn b.**\n"


@pytest.mark.heavy
async def test_proguard_shrinks_the_rest_and_renames_no_type_of_a_kept_member(tmp_path, cache):
    made = await made_with(tmp_path, cache, keep="jni")
    app = write(tmp_path / "app", {name: made[name] for name in ("classes.jar", "proguard.txt")})
    platform = android_sdk() / "platforms/android-23/android.jar"
    jars = ("-injars", "classes.jar", "-outjars", "small.jar", "-libraryjars", platform)
    sh(need("proguard"), *jars, "@proguard.txt", cwd=app)
    left = {name.removeprefix("a/").removesuffix(".class") for name in entries(app / "small.jar")}
    assert left == CLASSES.keys() - {"Unused"}

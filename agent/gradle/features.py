"""Finds what a module uses that only Gradle can build.

Of the Android plugin's settings, every one that is not listed here counts as such, so that a new
one is never passed over.
"""

import re

from agent.gradle.blocks import Record
from agent.gradle.known_plugins import is_harmless, is_known
from agent.gradle.reading import RELEASE, Reading, last_of
from agent.gradle.values import likely

# Settings below `android` that we read, or that leave the release AAR as it is.
_UNDERSTOOD = re.compile(
    r"(compileSdk\w*|buildToolsVersion|ndkVersion|ndkPath|namespace|testNamespace|resourcePrefix|"
    r"lint|lintOptions|testOptions|testCoverage|testBuildType|testFixtures|jacoco|signingConfigs|"
    r"publishing|publishNonDefault|defaultPublishConfig|dexOptions|adbOptions|installation|splits|"
    r"aaptOptions|androidResources|bundle|dependenciesInfo|flavorDimensions|productFlavors|"
    r"compileOptions|kotlinOptions|packaging|prefab|buildFeatures|"
    r"dataBinding|viewBinding|composeOptions|(library|application|test|unitTest)Variants|"
    r"variantFilter|logger|sourceCompatibility|targetCompatibility|useLibrary|enableKotlin)(\..*)?|"
    r"sourceSets\.((?!main\.|release\.|\*\.).*|[^.]+\.(jni\..*|root|\w+(\.srcDirs|\.srcFile)?))|"
    r"(defaultConfig\.)?externalNativeBuild\.\w+\.(path|version|buildStagingDirectory)|"
    r"buildTypes\.(?!release\.|\*\.).*|"
    r"(defaultConfig|buildTypes\.[^.]+)\.(minSdk|targetSdk|versionCode|versionName\w*|test\w+|"
    r"applicationId\w*|\w*[pP]roguardFiles?|buildConfigFields?|ndk|"
    r"vectorDrawables|multiDex\w+|\w*[dD]ebuggable|signingConfig|minifyEnabled|shrinkResources|"
    r"zipAlignEnabled|crunchPngs|matchingFallbacks|missingDimensionStrategy|resConfigs?|"
    r"resourceConfigurations|enable\w+Coverage|renderscript\w+|javaCompileOptions|default|"
    r"externalNativeBuild\.\w+\.(arguments|c(pp)?Flags|abiFilters|targets|version)|"
    r"manifestPlaceholders|useProguard|sourceCompatibility|targetCompatibility)(\..*)?"
)
_SWITCHES = {
    "compose": (r"android\.buildFeatures\.compose", "uses Compose"),
    "dataBinding": (
        r"android\.(buildFeatures\.dataBinding|dataBinding\.enabled?)",
        "uses data binding",
    ),
    "viewBinding": (
        r"android\.(buildFeatures\.viewBinding|viewBinding\.enabled?)",
        "uses view binding",
    ),
    "mlModelBinding": (r"android\.buildFeatures\.mlModelBinding", "binds ML models"),
    "minifyEnabled": (rf"{RELEASE}\.minifyEnabled", "shrinks its release with R8"),
}
_FILES = {
    "rs": "RenderScript",
    "shaders": "shaders",
    "baseline-prof.txt": "a baseline profile",
    "baselineProfiles": "a baseline profile",
    "generated/baselineProfiles": "a baseline profile",
    "keepRules": "a folder of keep rules",
}
# The tasks that make a release AAR, by name or type.
_BUILD_TASK = re.compile(
    r"(?!.*(Debug|Test|Lint|Javadoc|Dokka|Pom|Metadata))(pre\w*Build|\*|(Java|Kotlin)\w*Compile|"
    r"(compile|generate|merge|package|process|bundle|javaPreCompile|copy|strip)\w*Release\w*|"
    r"externalNativeBuild.*|(configure|build)(CMake|Ndk).*|generateJsonModel.*)"
)
_GENERATING = (
    r".*\.(register\w+GeneratingTask|addGenerated\w+|registerGenerated\w+|transform\w*)|"
    r"android\.libraryVariants.*\.(buildConfigField|resValue)"
)
_OF_VARIANTS = (
    r"androidComponents\.(before|on)Variants\.(.+\.)?(minSdk|namespace|buildConfigFields|"
    r"resValues|manifestPlaceholders|externalNativeBuild|packaging|addStatic\w+)(\..+)?"
)
_ENCODING = r"(android\.compileOptions|tasks\.JavaCompile\.options)\.encoding"
_NATIVE = "ndk_?build|build_?ndk|cargo"
_CHORES = "javadoc|dokka|sources?jar|^sign|publish|upload|lint|spotless|detekt|checkstyle|^clean"
_HOOKS = ("dependsOn", "finalizedBy", "doFirst", "doLast")


def find_features(reading: Reading, manifest: str) -> None:
    """Adds to `reading.needs_gradle`. `manifest` is that file's text."""
    found, project = reading.needs_gradle, reading.project
    for each in (*project.plugins.applied.values(), *reading.unseen_above):
        if each.is_script and not each.only_publishes:
            found[each.name] = f"relies on {each.name}, which could not be read"
        elif not (each.is_script or is_harmless(each.name)):
            effect = "changes" if is_known(each.name) else "may change"
            found[each.name] = f"applies the plugin {each.name}, which {effect} the AAR"
    if flavours(reading):
        found["productFlavors"] = "has product flavours"
    for name, (pattern, what) in _SWITCHES.items():
        if reading.is_on(pattern):
            found[name] = what
    for record in reading.records(r"android\..+"):
        is_setting = record.values or record.named
        if is_setting and not _UNDERSTOOD.fullmatch(record.path.removeprefix("android.")):
            found[record.name] = f"uses {record.path} at {record.place}"
    for record in reading.records(rf"{RELEASE}\.manifestPlaceholders.*"):
        if re.search(r"\$\{(?!applicationId})", manifest):
            found["manifestPlaceholders"] = f"fills in manifest placeholders at {record.place}"
    for record in reading.records(_GENERATING):
        found[record.name] = f"calls {record.name} at {record.place}"
    for record in reading.records(_OF_VARIANTS):
        if record.values:
            found["androidComponents"] = f"changes its variants at {record.place}"
    encoding = likely(last_of(reading.records(_ENCODING)))
    if isinstance(encoding, str) and not re.fullmatch("(?i)utf-?8|(us-)?ascii", encoding):
        found["encoding"] = f"has Java sources in {encoding}"
    for library in map(likely, reading.items(r"android\.useLibrary")):
        if not str(library).startswith("android.test."):
            found["useLibrary"] = f"compiles against the optional library {library}"
    for folder in ("main", "release"):
        for name, what in _FILES.items():
            if reading.files.holds(path := (project.folder / f"src/{folder}/{name}").path):
                found[path] = f"has {what} in {path}"
    for record in project.records:
        if (task := _hooked_task(record)) and not _adds_only(f"{_NATIVE}|{_CHORES}", record):
            where = "the build" if task == "*" else task
            found[f"tasks.{task}"] = f"adds work of its own to {where} at {record.place}"


def flavours(reading: Reading) -> list[str]:
    """The first of each dimension, or the one that is marked as its default."""
    names = (r.path.split(".")[2] for r in reading.records(r"android\.productFlavors\..+"))
    chosen: dict[object, str] = {}
    for name in dict.fromkeys(names):
        prefix = rf"android\.productFlavors\.{re.escape(name)}\."
        dimension = str(likely(reading.last(f"{prefix}dimension")))
        if name != "*" and (dimension not in chosen or reading.is_on(f"{prefix}default")):
            chosen[dimension] = name
    order = [likely(each) for each in reading.items(r"android\.flavorDimensions")]
    return [chosen[d] for d in order if d in chosen] or list(chosen.values())


def _hooked_task(record: Record) -> str | None:
    *way, name = record.path.split(".")
    task = way[-1] if way[:1] == ["tasks"] or len(way) == 1 else ""
    is_variants = way[-1:] and re.fullmatch(
        r"(javaCompile\w*|preBuild\w*|merge\w+Provider)", way[-1]
    )
    task = task or (way[-1] if is_variants else "")
    return task if name in _HOOKS and (is_variants or _BUILD_TASK.fullmatch(task)) else None


def builds_native_code(hook: Record) -> bool:
    """Whether all that it adds is a run of ndk-build or cargo, which are recipes of ours."""
    return _adds_only(_NATIVE, hook)


def _adds_only(tasks: str, hook: Record) -> bool:
    names = hook.references if hook.name in ("dependsOn", "finalizedBy") else []
    return bool(names) and all(re.search(tasks, name.lower()) for name in names)

"""A build for Debian's Android Gradle plugin, and a project around any Gradle build."""

from pathlib import Path
from xml.etree import ElementTree

from tests.support.elf import defining, library
from tests.support.machine import TOOLS, need
from tests.support.project import Project

MAVEN = "/usr/share/maven-repo"
JSR305 = "com.google.code.findbugs:jsr305:debian"
ANDROID = 'xmlns:android="http://schemas.android.com/apk/res/android"'

TOP = f"""
buildscript {{
    repositories {{ maven {{ url 'file://{MAVEN}' }} }}
    dependencies {{
        classpath 'com.android.tools.build:gradle:debian'
        classpath 'org.glassfish.jaxb:jaxb-runtime:debian'
    }}
}}
allprojects {{ repositories {{ maven {{ url 'file://{MAVEN}' }} }} }}
"""

# The plugin's own action crashes on today's JDK, so this one calls the plugin's merger directly.
_MERGE_RESOURCES = """
import com.android.ide.common.res2.*
afterEvaluate {
    tasks.withType(com.android.build.gradle.tasks.MergeResources) { task ->
        task.deleteAllActions().doLast {
            def merger = new ResourceMerger(task.minSdk)
            for (set in task.inputResourceSets) {
                set.loadFromFiles(task.getILogger())
                merger.addDataSet(set)
            }
            delete(task.outputDir)
            def writer = MergedResourceWriter.createWriterWithoutPngCruncher(mkdir(task.outputDir),
                task.publicFile, null, new NoOpResourcePreprocessor(), task.temporaryDir)
            merger.mergeData(writer, false)
        }
    }
}
"""

_LIBRARY = f"""
android.defaultConfig {{
    versionName VERSION_NAME
    consumerProguardFiles 'consumer-rules.pro'
    buildConfigField 'int', 'LIMIT', '7'
    buildConfigField 'String', 'LIBRARY_PACKAGE_NAME', '"org.example.store"'
}}
dependencies {{
    compile('{JSR305}') {{ exclude group: 'org.unwanted' }}
    provided 'org.glassfish.jaxb:txw2:debian'
}}
"""

_STORE = """package org.example.store;

public class Store {
    public static final int LIMIT = BuildConfig.LIMIT;
    static { System.loadLibrary("store"); }

    protected IStore remote;
    public static native int count();
    @javax.annotation.Nullable public String title(android.content.Context context) {
        return context.getString(R.string.store_title);
    }
    public static class Service extends android.app.Service {
        public android.os.IBinder onBind(android.content.Intent intent) { return null; }
    }
}
"""

_MANIFEST = f"""<manifest {ANDROID} package="org.example.store">
  <uses-permission android:name="android.permission.VIBRATE"/>
  <application><service android:name=".Store$Service" android:exported="false"/></application>
</manifest>"""


def sdk():
    return need(str(TOOLS / "android-sdk"))


def wrapper(gradle, home):
    """A real one would download its Gradle. The JVM's flags only save time."""
    return f"""#!/bin/sh
export JAVA_TOOL_OPTIONS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' GRADLE_USER_HOME='{home}'
exec '{need(str(gradle))}' --offline "$@"
"""


def script(plugin, rest):
    (tools,) = (TOOLS / "android-sdk/build-tools").iterdir()
    return f"""{_MERGE_RESOURCES}
apply plugin: 'com.android.{plugin}'
android {{
    compileSdkVersion 23
    buildToolsVersion '{tools.name}'
    defaultConfig {{ minSdkVersion 21; targetSdkVersion 23 }}
}}
{rest}"""


def native_library():
    return library(defining("Java_org_example_store_Store_count"), "-g", soname="libstore.so")


def module():
    """With all that this plugin can put into an AAR."""
    main = {
        "AndroidManifest.xml": _MANIFEST,
        "java/org/example/store/Store.java": _STORE,
        "aidl/org/example/store/IStore.aidl": (
            "package org.example.store;\ninterface IStore { int size(in Bundle options); }\n"
        ),
        "res/values/strings.xml": '<resources><string name="store_title">Shop</string></resources>',
        "res/values/sizes.xml": """<resources>
            <dimen name="store.gap">4dp</dimen>
            <declare-styleable name="Shelf"><attr name="rows" format="integer"/></declare-styleable>
            </resources>""",
        "res/values-de/all.xml": '<resources><string name="store_title">Laden</string></resources>',
        "res/layout-sw600dp/shelf.xml": f'<View {ANDROID} android:id="@+id/shelf"/>',
        "assets/store/words.txt": "one two\n",
        "resources/org/example/store/defaults.properties": "rows=3\n",
        "jniLibs/x86_64/libstore.so": native_library(),
    }
    return {
        "store/build.gradle": script("library", _LIBRARY),
        "store/consumer-rules.pro": "# For JNI.\n-keep class org.example.store.Store { *; }\n",
        **{f"store/src/main/{name}": content for name, content in main.items()},
    }


class GradleProject(Project):
    """`files` hold the Gradle build, whose library is in store/."""

    def __init__(self, root, files, keys=""):
        super().__init__(root, files={".gitignore": "build/\n.gradle/\n", **files})
        self.use(keys)

    def use(self, keys="", **sections):
        self.configure(f'recipe = "gradle"\nmodule = "store"\n{keys}', **sections)
        self.config.write_text(self.config.read_text().replace('command = ["./build.sh"]\n', ""))


def beside(run, ending):
    """Another file of a run's publication."""
    return Path(run["artifact"]["path"].removesuffix(".aar") + ending)


def pom_entries(run):
    """The words of each dependency."""
    found = ElementTree.parse(beside(run, ".pom")).iterfind(".//{*}dependency")
    return [" ".join(" ".join(each.itertext()).split()) for each in found]

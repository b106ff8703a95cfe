"""Small JNI projects, laid out as people lay them out."""

JAVA = """\
// package of this file: see below
package org.acme.checksum;

public final class Adler {
    static { System.loadLibrary("checksum"); }

    public static native int update(int sum, int value);
}
"""

JNI = """\
#include <jni.h>
#include "{header}"

JNIEXPORT jint JNICALL
Java_org_acme_checksum_Adler_update(JNIEnv *env, jclass type, jint sum, jint value) {{
    return (sum + value) % 65521;
}}
"""

PLAIN = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.18)
# project(Old VERSION 0.0.1)
project(Checksum VERSION 2.3.1 LANGUAGES C)
option(CHECKSUM_BUILD_TESTS "Build the tests" ON)
option(CHECKSUM_SKIP_EXAMPLES "Leave the examples out" ON)
find_package(JNI REQUIRED)
add_library(checksum native/adler.c)
target_include_directories(checksum PUBLIC include ${JNI_INCLUDE_DIRS})
if(CHECKSUM_BUILD_TESTS)
  add_subdirectory(tests)
endif()
""",
    "tests/CMakeLists.txt": "find_package(GTest REQUIRED)\n",
    "include/adler.h": "int adler(int sum, int value);\n",
    "native/adler.c": JNI.format(header="org_acme_checksum_Adler.h"),
    "src/main/java/org/acme/checksum/Adler.java": JAVA,
    "src/main/java/org/acme/checksum/test/Vectors.java": (
        "package org.acme.checksum.test;\npublic class Vectors {}\n"
    ),
    "src/test/java/org/acme/checksum/AdlerTest.java": (
        "package org.acme.checksum;\nimport org.junit.Test;\nclass AdlerTest {}\n"
    ),
    "examples/Main.java": "class Main {}\n",
    "state/machine.h": "enum state { IDLE };\n",
}

STUDIO = {
    "settings.gradle.kts": 'include(":app", ":lib")\n',
    "app/build.gradle": """\
plugins { id 'com.android.application' }
android { externalNativeBuild { cmake { path 'CMakeLists.txt' } } }
""",
    "app/CMakeLists.txt": "project(showcase)\nadd_library(showcase SHARED main.c)\n",
    "app/src/main/java/org/acme/app/Main.java": (
        "package org.acme.app;\nimport androidx.Activity;\nclass Main {}\n"
    ),
    "lib/build.gradle.kts": """\
plugins { id("com.android.library") }
version = "0.9.0"
android {
    namespace = "org.acme.checksum"
    defaultConfig {
        minSdk = 26
        ndk { abiFilters += listOf("arm64-v8a") }
        externalNativeBuild { cmake { arguments += listOf(
            "-DFAST=1",
            "-DANDROID_STL=none") } }
    }
    compileOptions { sourceCompatibility = JavaVersion.VERSION_11 }
    externalNativeBuild { cmake { path = file("src/main/cpp/CMakeLists.txt") } }
}
""",
    "lib/src/main/cpp/CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.4.1)
project("checksum" C)
add_library(${CMAKE_PROJECT_NAME} SHARED adler.c)
""",
    "lib/src/main/cpp/adler.c": JNI.format(header="include/adler.h"),
    "lib/src/main/cpp/include/adler.h": "int adler(int sum, int value);\n",
    "lib/src/main/java/org/acme/checksum/Adler.java": JAVA,
    "lib/src/debug/java/org/acme/checksum/Adler.java": JAVA,
    "lib/src/androidTest/java/org/acme/checksum/OnDevice.java": "package org.acme.checksum;\n",
}

# A module with every key of the fast way, beside its sample app.
FULL = {
    "settings.gradle": """\
dependencyResolutionManagement { repositories { maven { url "$rootDir/m2" } } }
include ':app', ':lib'
""",
    "m2/README": "",
    "gradlew": "",
    "gradle.properties": "GROUP=org.acme\nVERSION_NAME=1.4.0-SNAPSHOT\nPOM_NAME=The $um\n",
    "lib/gradle.properties": "POM_ARTIFACT_ID=sum-android\nPOM_LICENSE_NAME=MIT\n",
    "build.gradle": """\
plugins {
    id 'com.android.library' version '8.7.0' apply false
}
ext {
    levels = [min: 21, target: 35]
    okio = findProperty('okioVersion') ?: '3.9.0'
}
subprojects {
    afterEvaluate { each ->
        if (each.hasProperty('android')) {
            android.defaultConfig {
                minSdkVersion levels.min
                targetSdkVersion levels.target
            }
        }
    }
}
""",
    **{name: text for name, text in STUDIO.items() if name.startswith("app/")},
    "lib/build.gradle.kts": """\
plugins {
    id("com.android.library")
    kotlin("android")
    id("com.vanniktech.maven.publish") version "0.30.0"
}
val okio: String by rootProject.extra
android {
    namespace = "org.acme.checksum"
    compileSdk = 35
    defaultConfig {
        consumerProguardFiles("consumer-rules.pro")
        buildConfigField("String", "VERSION", "\\"1.4.0-SNAPSHOT\\"")
        buildConfigField("boolean", "FAST", "true")
        buildConfigField("long", "LIMIT", "5L")
        externalNativeBuild {
            cmake {
                arguments += "-DFAST=1"
                cppFlags("-std=c++17", "-O2")
                targets("checksum")
                abiFilters += setOf("arm64-v8a", "x86_64")
            }
        }
    }
    sourceSets["main"].java.srcDir("../shared")
    kotlinOptions { freeCompilerArgs += listOf("-Xjvm-default=all") }
    buildFeatures {
        buildConfig = true
        prefabPublishing = true
    }
    prefab { create("checksum") { headers = "include" } }
    packaging { jniLibs { excludes += "**/libother.so" } }
    externalNativeBuild { cmake { path = file("CMakeLists.txt") } }
}
dependencies {
    api("com.squareup.okio:okio:$okio")
    compileOnly("org.acme:annotations:1.0") { exclude(module = "old") }
    implementation(files("libs/extra.jar"))
    testImplementation("junit:junit:4.13.2")
}
""",
    "lib/CMakeLists.txt": "add_library(checksum SHARED adler.c)\n",
    "lib/include/adler.h": "",
    "lib/consumer-rules.pro": "-keep class org.acme.checksum.Adler { *; }\n",
    "lib/libs/extra.jar": "",
    "lib/src/main/java/org/acme/checksum/Adler.java": JAVA,
    "shared/Sums.kt": "",
}

NDK_BUILD = {
    "jni/Android.mk": "LOCAL_MODULE := sum\ninclude $(BUILD_SHARED_LIBRARY)\n",
    "jni/Application.mk": "APP_ABI := x86 \\\n arm64-v8a # x86_64\nAPP_PLATFORM := android-23\n",
}

CARGO = {
    "Cargo.toml": '[workspace]\nmembers = ["core", "ffi"]\n',
    "core/Cargo.toml": '[package]\nname = "core"\n',
    "ffi/Cargo.toml": '[package]\nname = "sum"\nversion = "0.4.0"\n[lib]\ncrate-type = ["cdylib"]',
}

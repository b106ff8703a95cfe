"""What plugins do to an AAR, by their ids."""

import re

VANNIKTECH = "com.vanniktech.maven.publish"
KOTLIN = "org.jetbrains.kotlin.android"
RUST = r".*(rust-android|cargo-ndk|cargo-ndk-android|android-rust|androidrust).*"
# The fast way does their work, or they leave the AAR as it is.
_HARMLESS = re.compile(
    rf"com\.android\.(library|application)|{KOTLIN}|{RUST}|"
    r"base|distribution|idea|eclipse|signing|maven|maven-publish|ivy-publish|project-report|checkstyle|pmd|"
    r"com\.vanniktech\.maven\.publish.*|com\.github\.dcendents\.android-maven|android-maven|"
    r"digital\.wup\.android-maven-publish|com\.jfrog\..*|.*bintray-release|com\.gradleup\.nmcp.*|"
    r"org\.jreleaser|io\.github\.gradle-nexus\..*|io\.codearte\.nexus-staging|de\.marcphilipp\..*|"
    r"com\.github\.ben-manes\.versions|de\.undercouch\.download|de\.mannodermaus\.android-junit5?|"
    r".*(dokka|ktlint|kotlinter|ktfmt|detekt|spotless|spotbugs|findbugs|errorprone|jacoco|kover|"
    r"sonarqube|binary-compatibility-validator|metalava|licen[sc]e|test-logger|dexcount|"
    r"cache-fix|dependency-analysis|dependencycheck|cyclonedx|google-java-format).*"
)
# They change the classes, and set none of the values that we read.
_COMPILERS = re.compile(r"(org\.jetbrains\.)?kotlin[.-].*|com\.google\.(devtools\.ksp|protobuf)")


def is_harmless(plugin: str) -> bool:
    """A plugin may also be named by its class."""
    return bool(_HARMLESS.fullmatch(plugin.removesuffix("Plugin").lower()))


def is_known(plugin: str) -> bool:
    return is_harmless(plugin) or bool(_COMPILERS.fullmatch(plugin))

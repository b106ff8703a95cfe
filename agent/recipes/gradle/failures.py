"""How Gradle says why it has failed. The first signature that matches decides."""

from agent.errors import BuildError, OutOfMemory, TransientBuildError
from agent.process.failures import SIGNATURES, Signature

# Their advice is for other builds, and plugins log missing classes that they can do without.
_MISLEADING = ("Gradle cannot compile the Java sources", "a Java class is missing")

FAILURES = (
    Signature(
        OutOfMemory,
        "it ran out of memory",
        r"java\.lang\.OutOfMemoryError|^(> )?(Java heap space|Metaspace)$|GC overhead limit"
        r"|garbage collector is thrashing|insufficient memory for the Java Runtime",
        "Raise org.gradle.jvmargs in gradle.properties, or lower limits.jobs.",
    ),
    Signature(
        TransientBuildError,
        "Gradle's daemon vanished",
        r"daemon disappeared unexpectedly"
        r"|(Could not|Timeout waiting to) connect to the Gradle daemon",
    ),
    Signature(
        BuildError,
        "a source does not compile",
        r"^e: .*\.kts?\b|\.java:\d+: error: ",
        quotes_all=True,
    ),
    Signature(
        BuildError,
        "it has no Android SDK",
        r"SDK location not found",
        "Set ANDROID_HOME, or `sdk`.",
    ),
    Signature(
        BuildError,
        "the Android SDK lacks a package",
        r"licences have not been accepted|not accepted the license agreements|NDK not configured"
        r"|(?i:Failed to find (target with hash|Build Tools revision))|No version of NDK matched",
        "Install it with sdkmanager, and accept its licence.",
        after=1,
    ),
    Signature(
        BuildError,
        "it needs another JDK",
        r"requires (Java|JVM) \d+|Unsupported class file major version"
        r"|Could not determine java version",
        "Point JAVA_HOME at one that the project's Gradle supports.",
    ),
    Signature(
        BuildError,
        "a repository refused a download",
        r"Received status code 40[13] from server",
        "If its credentials come from variables, list those in `env`.",
    ),
    Signature(
        TransientBuildError,
        "the network failed",
        r"java\.net\.(SocketTimeout|Socket|Connect|NoRouteToHost)Exception|Could not (GET|HEAD) '"
        r"|(HTTP response code:|Received status code) (429|5\d\d)|Premature end of Content-Length",
        after=1,
    ),
    Signature(
        TransientBuildError, "a lock was taken", r"Timeout of \d+ reached waiting for exclusive"
    ),
    *(each for each in SIGNATURES if each.what and each.what not in _MISLEADING),
    # Whatever else Gradle can explain is a fault of the build, and would only happen again.
    Signature(BuildError, "", r"What went wrong:", after=4),
)

"""Reads a failed build's output: is another attempt worth it, and which lines matter?"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from agent.errors import BuildError, LockTimeout, OutOfMemory, SomethingMissing, TransientBuildError


@dataclass(frozen=True)
class Signature:
    error: type[BuildError]  # which decides whether, and how, the build is tried again
    what: str
    pattern: str
    advice: str = ""
    before: int = 0  # lines of context to quote
    after: int = 0


OLD_CMAKE = r"CMake [\d.]+ or higher is required"
NETWORK = (
    r"Could not resolve host|Temporary failure in name resolution|Network is unreachable"
    r"|Connection (reset|refused|timed out)|SSL connect error|Each download failed"
    r"|status_code: (6|7|18|28|35|52|56)\b|curl: \((6|7|18|28|35|52|56)\)"
    r"|returned error: (429|5\d\d)|HTTP Error (429|5\d\d)|Read timed out|early EOF"
    r"|UnknownHostException|Could not (GET|HEAD) '|Downloading from \S+ failed"
)

# The first signature that matches decides, so causes stand above the errors that they bring.
SIGNATURES = (
    Signature(
        OutOfMemory,
        "it ran out of memory",
        r"unable to execute command: Killed|LLVM ERROR: out of memory|Killed signal terminated"
        r"|terminated with signal 9|\bError 137\b|\[code=137\]|virtual memory exhausted"
        r"|out of memory allocating|died with <Signals.SIGKILL|\(signal: 9, SIGKILL",
        "Lower limits.jobs or limits.builds, or add memory.",
    ),
    Signature(
        BuildError,
        "the disk is full",
        r"No space left on device|Disk quota exceeded",
        "Free some space, or lower the limits under [retention].",
    ),
    Signature(
        BuildError,
        "a download has the wrong hash",
        r"does not match expected value|(?i:(hash|checksum) mismatch)|did NOT match",
        "The archive changed at its source: update its URL or hash.",
        before=2,
        after=2,
    ),
    Signature(
        BuildError,
        "its command cannot be run",
        r"aar-agent: cannot run ",
        "Check that the file is committed and executable, and has a valid #! line.",
    ),
    Signature(
        BuildError,
        "CMake is too old",
        OLD_CMAKE,
        "Put a newer CMake on PATH.",
    ),
    Signature(
        BuildError,
        "a dependency is too old for CMake 4",
        r"Compatibility with CMake < 3\.5 has been removed",
        "Define CMAKE_POLICY_VERSION_MINIMUM=3.5 in build_params.",
        before=1,
    ),
    Signature(
        BuildError,
        "it refuses to run as root",
        r"Running as root is not allowed",
        "Add --allow_running_as_root to build_params, or run as another user.",
    ),
    Signature(
        BuildError,
        "its arguments are wrong",
        r"\.py: error: (unrecognized arguments|argument )",
        "Correct build_params.",
    ),
    Signature(
        BuildError,
        "Gradle cannot compile the Java sources",
        # That task also fails when it cannot download its class path.
        r"compile\w*Java\w* FAILED(?![\s\S]{0,3000}?(Could not (GET|HEAD) '|Timeout waiting to))"
        r"|requires (Java|JVM) \d+|Unsupported class file major version",
        "Check that JAVA_HOME is a JDK 17.",
        after=3,
    ),
    Signature(
        BuildError,
        "a source does not compile",
        r"(\.\w+|[a-z>]:\d+):\d+(:\d+)?: (fatal )?error\b|^error\[E\d+\]"
        r"|(clang|cc|\+\+)[\d-]*: error: (unknown|unrecognized|unsupported|no such file)",
        after=2,
    ),
    Signature(
        BuildError,
        "it does not link",
        r"undefined reference to|multiple definition of|cannot find -l"
        r"|error: (undefined|duplicate) (hidden )?symbol|\b(ld|lld): error:",
        after=2,
    ),
    Signature(
        BuildError,
        "a download does not exist",
        r"downloading '\S+' failed\s+status_code: 22[\s\S]{0,6000}?returned error: 404"
        r"|returned error: 404|HTTP Error 404",
        "Update its URL.",
        before=1,
    ),
    Signature(TransientBuildError, "the network failed", NETWORK, before=1, after=1),
    Signature(LockTimeout, "a lock was taken", r"Timeout waiting to lock"),
    Signature(TransientBuildError, "a lock was taken", r"could not lock config file"),
    # These two stand below the network, since a broken download can leave either missing.
    Signature(
        BuildError,
        "Python cannot import a module",
        r"^(ImportError|ModuleNotFoundError): ",
        "Install it for the Python that the build runs.",
    ),
    Signature(
        BuildError,
        "a Java class is missing",
        r"Could not find or load main class|\b(ClassNotFoundException|NoClassDefFoundError)\b"
        r"|Unable to access jarfile",
        "Check that its jar, such as Gradle's gradle-wrapper.jar, is committed.",
    ),
    Signature(
        BuildError,
        "CMake cannot configure it",
        r"CMake Error.*\n\s*(Could NOT find |Could not find a package configuration file"
        r"|Cannot find source file|Parse error|Unknown CMake command|By not providing )",
        after=3,
    ),
    Signature(TransientBuildError, "", r"What went wrong:|CMake Error", after=3),
    Signature(TransientBuildError, "", r"(?i:\b(error|fatal)\b[:\]])", after=1),
    Signature(TransientBuildError, "", r"^FAILED: ", after=3),
)

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Our echo of the command, build.py's dump of its options, Python's account of a failed child,
# and CMake's discarding what is left of a download that an earlier attempt broke off.
_NOISE = re.compile(
    r"^\$ .*|^.*Namespace\(.*|^Traceback \(most recent call last\):(\n .*)*"
    r"(\nsubprocess\.CalledProcessError(?!.*SIGKILL).*)?"
    r"|(does not match expected value(\n.*){2,5})?File already exists but hash mismatch.*",
    re.MULTILINE,
)
_NOT_FOUND = re.compile(r"(?i)not found|not find|unable to find|undefined symbol")
_TEMPFAIL, _KILLED = 75, 137
_NOT_RUNNABLE = (126, 127)
_LINE = 300


def diagnose(
    code: int, output: str, own: Sequence[Signature] = (), subject: str = "The build"
) -> BuildError:
    """The error for a command that ended with `code` after printing `output`.

    Its `own` signatures rank below only a lack of memory and a full disk.
    """
    lines = (line[: 2 * _LINE] for line in _COLOUR.sub("", output).splitlines())
    signature, quote = _recognise(
        _NOISE.sub("", "\n".join(lines)), (*SIGNATURES[:2], *own, *SIGNATURES[2:])
    )
    if code == _KILLED:
        signature = SIGNATURES[0]
    elif code in _NOT_RUNNABLE and not signature.what:
        signature = Signature(BuildError, "a program is missing", "", "Install it.")
    error = TransientBuildError if code == _TEMPFAIL else signature.error
    if error is BuildError and _NOT_FOUND.search(quote):
        error = SomethingMissing
    reason = f" because {signature.what}" if signature.what and code != _TEMPFAIL else ""
    message = f"{subject} failed (exit {code}){reason}: {quote or 'it printed nothing'}"
    return error(f"{message.rstrip('.')}. {signature.advice}" if signature.advice else message)


def _recognise(text: str, signatures: Sequence[Signature]) -> tuple[Signature, str]:
    for signature in signatures:
        if match := re.search(signature.pattern, text, re.MULTILINE):
            start = text.rfind("\n", 0, match.start()) + 1
            earlier = _lines(text[max(0, start - 4000) : start])
            later = _lines(text[start : start + 4000])
            context = earlier[len(earlier) - signature.before :] if signature.before else []
            return signature, " | ".join(context + later[: signature.after + 1])
    return SIGNATURES[-1], " | ".join(_lines(text[-4000:])[-4:])


def _lines(text: str) -> list[str]:
    words = (line.split() for line in text.split("\n"))
    return [" ".join(line)[:_LINE] for line in words if any(map(str.isalpha, "".join(line)))]

"""Reads a failed build's output: is another attempt worth it, and which lines matter?"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from agent.errors import BuildError, LockTimeout, OutOfMemory, SomethingMissing, TransientBuildError
from agent.process import diagnostics


@dataclass(frozen=True)
class Signature:
    error: type[BuildError]  # which decides whether, and how, the build is tried again
    what: str
    pattern: str
    advice: str = ""
    before: int = 0  # lines of context to quote
    after: int = 0
    quotes_all: bool = False  # every error from there on, each with its details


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
        diagnostics.COMPILER
        + r"|(clang|cc|\+\+)[\d-]*: error: (unknown|unrecognized|unsupported|no such file)",
        quotes_all=True,
    ),
    Signature(
        BuildError,
        "it does not link",
        diagnostics.LINKER + r"|error: (undefined|duplicate) (hidden )?symbol|\b(ld|lld): error:",
        quotes_all=True,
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
    Signature(TransientBuildError, "", f"{diagnostics.ERROR}|{diagnostics.CAUSE}", after=1),
    Signature(TransientBuildError, "", r"^FAILED: ", after=4),
)
_UNRECOGNISED = Signature(TransientBuildError, "", "", before=3)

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
_LINE = 600


def diagnose(
    code: int,
    output: str,
    own: Sequence[Signature] = (),
    subject: str = "The build",
    folder: str = "",
) -> BuildError:
    """The error for a command that ended with `code` after printing `output`.

    Its `own` signatures rank below only a lack of memory and a full disk. Paths below `folder`
    are quoted without it, so that the same mistake reads the same for every ABI.
    """
    printed = [diagnostics.clean(line) for line in output.split("\n")]
    short = (line.replace(f"{folder}/", "") if folder else line for line in printed)
    text = "\n".join(line[:_LINE] for line in short)
    lines = _NOISE.sub(lambda noise: "\n" * noise[0].count("\n"), text).split("\n")
    signature, cause = _recognise(lines, (*SIGNATURES[:2], *own, *SIGNATURES[2:]))
    quoted, telling = _quote(lines, cause, signature)
    if code == _KILLED:
        signature = SIGNATURES[0]
    elif code in _NOT_RUNNABLE and not signature.what:
        signature = Signature(BuildError, "a program is missing", "", "Install it.")
    kind = TransientBuildError if code == _TEMPFAIL else signature.error
    if kind is BuildError and any(map(_NOT_FOUND.search, quoted)):
        kind = SomethingMissing
    reason = f" because {signature.what}" if signature.what and code != _TEMPFAIL else ""
    opening = f"{subject} failed (exit {code}){reason}"
    error = kind(diagnostics.message(opening, quoted, signature.advice, telling))
    error.line = printed[cause] if quoted else ""
    return error


def _recognise(lines: list[str], signatures: Sequence[Signature]) -> tuple[Signature, int]:
    """With the index of the line that tells the cause; where none does, of the last one."""
    judged = ["" if diagnostics.is_aside(lines, i) else line for i, line in enumerate(lines)]
    text = "\n".join(judged)
    for signature in signatures:
        if match := re.search(signature.pattern, text, re.MULTILINE):
            return signature, text.count("\n", 0, match.start())
    worded = [i for i, line in enumerate(lines) if _has_words(line)]
    return _UNRECOGNISED, max((i for i in worded if judged[i]), default=max(worded, default=0))


def _quote(lines: list[str], cause: int, signature: Signature) -> tuple[list[str], int]:
    """The lines to quote, and the index of the cause among them."""
    if signature.quotes_all:
        errors = [cause, *diagnostics.errors_in(lines, cause + 1)]
        return diagnostics.quote_errors(lines, errors), 0
    earlier = list(filter(_has_words, lines[:cause]))[::-1][: signature.before][::-1]
    later = list(filter(_has_words, lines[cause:]))[: signature.after + 1]
    return [*earlier, *later], len(earlier)


def _has_words(line: str) -> bool:
    return any(map(str.isalpha, line))

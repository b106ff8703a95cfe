"""A guess as the text of agent.toml."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agent.config.settings import Settings
from agent.setup.guess import Guess

_WIDTH = 100
_COMMENTS = {
    "module": "its src/main supplies the sources, manifest and resources",
    "cmake_dir": "holds the top CMakeLists.txt",
    "java": "source roots",
    "jni_headers": "the native code includes what `javac -h` writes",
    "headers": "shipped in the AAR",
    "version": "the main branch publishes its -SNAPSHOT",
    "keep": "what has native methods; the module's own rules keep the rest",
}


def config_text(guess: Guess, *, state: str, source: str, trigger: str, settings: str) -> str:
    lines = [
        "# `aar-agent check` tests this file, `build` builds once, and `run` keeps building.",
        _key("state_dir", state, "checkouts, logs and the Maven repository; git ignores it"),
        "\n[[project]]",
        _key("name", guess.name),
        _key("source", source, "a folder or a git URL"),
        _key("trigger", trigger, '"commit" builds commits; "save" uncommitted edits too'),
        _key("tags", ["v*"], "a new tag such as v1.2.3 publishes that release"),
        _key("settings", settings, "each *.json in there is a variant"),
        *(_comment(f"Gradle builds it, since the module {reason}.") for reason in guess.reasons),
        *_found(guess, settings),
        "\n# [[project.publish]]",
        '# url = "https://repo.example.org/releases"',
        '# username = "ci"',
        '# password = "${MAVEN_PASSWORD}"',
    ]
    return "\n".join(lines) + "\n"


def _found(guess: Guess, settings: str) -> Iterator[str]:
    keys = {"recipe": guess.recipe, **guess.keys}
    if keys.get("cmake_dir") == ".":
        del keys["cmake_dir"]
    pom = keys.pop("pom", {})
    for name, value in keys.items():
        if why := guess.unsure.get(name):
            yield _comment(f"UNSURE {name}: {why}")
        yield _key(name, value, _COMMENTS.get(name, ""))
    if "group" not in keys:
        yield "# " + _key("group", "com.example", "your own, before publishing to a server")
    for name, why in guess.unsure.items():
        if name not in keys:
            where = f" in {settings}/default.json" if name in Settings.model_fields else ""
            yield _comment(f"UNSURE {name}{where}: {why}")
    if guess.left_to_gradle:
        yield "\n# Gradle takes these, and perhaps more, from the module. Other recipes need them."
        for name, value in guess.left_to_gradle.items():
            yield from map(_comment, _key(name, value).split("\n"))
    if pom:
        yield "\n[project.pom]"
        yield from (_key(name, value) for name, value in pom.items())


def _comment(text: str) -> str:
    return "# " + "".join(c if c.isprintable() else " " for c in text)


def _key(name: str, value: Any, comment: str = "") -> str:
    line = f"{name} = {_value(value)}"
    if len(line) > _WIDTH and isinstance(value, list):
        return "".join([f"{name} = [\n", *(f"    {_value(each)},\n" for each in value), "]"])
    if len(line) > _WIDTH and isinstance(value, dict):
        return "\n".join(f"{name}.{_pair(key, each)}" for key, each in value.items())
    return f"{line:<30}  # {comment}" if comment else line


def _pair(key: str, value: Any) -> str:
    return f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else json.dumps(key)} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_pair(key, each) for key, each in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    # JSON's strings and numbers are TOML's too, but for the delete character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f").replace("$", "$$")

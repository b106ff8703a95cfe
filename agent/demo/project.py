"""Writes the sample: a git repository, a settings folder and an agent.toml."""

import json
import shutil
import socket
from pathlib import Path

from agent.errors import UsageError
from agent.model import host_target
from agent.source.git import git

_CONFIG = """\
state_dir = "state"

[server]
listen = "127.0.0.1:{port}"

[[project]]
name = "demo"
source = "source"
settings = "settings"
tags = ["v*"]                   # `git tag v1.0.0` publishes a release
recipe = "cmake"
ignore = ["*.md", "assets/"]    # no input to the native build
java = ["java"]
headers = "include"
assets = "assets"
group = "com.example"
artifact = "demo"
namespace = "com.example.demo"
version_file = "VERSION_NUMBER"
loader = true
{desktop}"""
_DESKTOP = 'desktop = ["{}"]\nsmoke_class = "com.example.demo.Demo"\n'
_AUTHOR = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {"NAME": "aar-agent demo", "EMAIL": "demo@example.org"}.items()
}


async def write_sample(folder: Path) -> Path:
    """The path of its agent.toml, which is written last: a sample that has one is whole."""
    config, source = folder / "agent.toml", folder / "source"
    if config.exists() and (source / "java/com/example/demo").is_dir():
        return config
    if folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} holds other files. Choose a new or empty folder with --dir.")
    shutil.copytree(Path(__file__).with_name("sample"), source, copy_function=shutil.copyfile)
    (folder / "settings").mkdir()
    settings = {"build_params": [], "android_min_sdk_version": 24}
    (folder / "settings/default.json").write_text(json.dumps(settings, indent=2) + "\n")
    commit = ("commit", "--no-gpg-sign", "-m", "Count and fingerprint words")
    for command in (("init", "-b", "main"), ("add", "."), commit):
        await git(source / ".git", *command, tree=source, env=_AUTHOR)
    host = host_target()
    config.write_text(_CONFIG.format(port=_port(), desktop=_DESKTOP.format(host) if host else ""))
    return config


def _port() -> int:
    """The usual one, unless that is taken."""
    try:
        listener = socket.create_server(("127.0.0.1", 8642))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        return int(listener.getsockname()[1])

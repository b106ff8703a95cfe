"""An ONNX Runtime tree, real or not, and the commands that a user runs in it."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from agent.store.folder import StateFolder
from tests.support.machine import AGENT, write


def compiled_in(log):
    """The names of the source files, sorted."""
    return sorted(re.findall(r"Building (?:C|CXX|ASM) object \S*?([^/\s]+)\.o$", log, re.MULTILINE))


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}


def aar_of(run):
    return entries(run["artifact"]["path"])


class Checkout:
    def __init__(self, root):
        self.root = Path(root).resolve()
        self.root.mkdir(exist_ok=True)
        self.source = self.root / "onnxruntime"
        self.build_dir = self.source / "build/android_aar"
        self.settings_file = self.root / "settings/default.json"
        self.env = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}

    def write_settings(self, keys):
        write(self.root, {self.settings_file: json.dumps(keys)})

    def start(self, *argv, env=None):
        return subprocess.Popen(
            list(map(str, argv)),
            cwd=self.source,
            env=os.environ | self.env | (env or {}),
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def run(self, *argv, env=None, code=0):
        process = self.start(*argv, env=env)
        done = subprocess.CompletedProcess(argv, None, *process.communicate())
        assert process.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def package(self, *flags, **options):
        return self.run(*AGENT, "package", *flags, self.settings_file, **options)

    def packaged(self, *flags, **options):
        """The run, as JSON."""
        return json.loads(self.package("--json", *flags, **options).stdout)[0]

    def configure(self, project=""):
        """Write an agent.toml; `project` is further TOML for its one project."""
        head = 'name = "ort"\nsource = "onnxruntime"\nrecipe = "onnxruntime"'
        top = '[server]\nlisten = "127.0.0.1:0"\n[retry]\ndelay = 0.01'
        write(self.root, {"agent.toml": f"{top}\n[[project]]\n{head}\n{project}"})

    def built(self, *args, **options):
        """The runs of `aar-agent build`."""
        done = self.run(*AGENT, "build", "-c", self.root / "agent.toml", "--json", *args, **options)
        return json.loads(done.stdout)

    def log(self, run, abi="x86_64"):
        """The first attempt's, in a run of `package` or else of `build`."""
        states = (self.build_dir / ".aar-agent", self.root / "state")
        paths = (StateFolder(state).log(run["id"], abi, 1) for state in states)
        return next(path for path in paths if path.exists()).read_text()

    def compiled(self, run, abi="x86_64"):
        return compiled_in(self.log(run, abi))

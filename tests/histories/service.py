"""The real daemon, seen from outside: its configuration, its life, and when it has settled."""

import json
from dataclasses import dataclass, replace

from tests.support.machine import wait_for
from tests.support.ndk import hosted_ndk
from tests.support.project import Daemon

CONFIG = """\
[server]
listen = "127.0.0.1:0"
[limits]
grace = 0.5
[retry]
delay = 0.01
[retention]
runs = 1000000
snapshots = 1000000

[[project]]
name = "tiny"
source = "source"
settings = "{settings}"
recipe = "cmake"
ndk = "{ndk}"
group = "org.example"
java = ["java"]
assets = "{keys.assets}"
branches = ["{keys.branches}"]
tags = ["{keys.tags}"]
[[project.publish]]
url = "published"
"""


@dataclass(frozen=True)
class Keys:
    """The keys of agent.toml that a history changes."""

    assets: str = "assets"
    branches: str = "*"
    tags: str = "v*"


def replace_file(path, text):
    """In one step, so that the daemon never reads half of it."""
    partial = path.with_name(f".{path.name}.new")
    partial.write_text(text)
    partial.replace(path)


class Service:
    def __init__(self, root, settings_file):
        self.state, self.settings_file = root / "state", settings_file
        self.repositories = (self.state / "maven", root / "published")
        self.keys = Keys()
        self._config = root / "agent.toml"
        self._daemon = None
        self._last_reported = 0
        self.configure()

    def start(self):
        """The daemon, which is started unless it is running."""
        if not self._daemon:
            self._daemon = Daemon(self._config, self.state)
            self._daemon.ready()
        return self._daemon

    def stop(self, how):
        if daemon := self._daemon:
            self._daemon = None
            daemon.stop(how)
            assert "Traceback" not in daemon.log, daemon.log[daemon.log.find("Traceback") :][:5000]

    def configure(self, **changes):
        """A daemon that is running has reloaded when this returns."""

        def reloads():
            return self._daemon.log.count("configuration reloaded")

        before = self._daemon and reloads()
        self.keys = replace(self.keys, **changes)
        text = CONFIG.format(keys=self.keys, settings=self.settings_file.parent, ndk=hosted_ndk())
        replace_file(self._config, text)
        if self._daemon:
            wait_for(lambda: reloads() > before)

    def catch_up(self):
        """Wait until the daemon has queued the runs for every change so far.

        Often it should queue none, so there is no run to wait for. But each look at the source
        begins by reading the settings. So once a broken settings file has been reported, and the
        report has gone with the file, one whole look has been taken since this call.
        """
        barrier = self.settings_file.with_name("barrier.json")
        self.start()
        replace_file(barrier, "broken")
        wait_for(lambda: barrier.name in json.dumps(self._status()["problems"]))
        barrier.unlink()
        wait_for(lambda: barrier.name not in json.dumps(self._status()["problems"]))

    def wait_for_progress(self, steps):
        """Wait until some run has begun that many steps of its timeline, or none is left."""

        def reached():
            runs = [self.start().request(f"/api/runs/{r['id']}") for r in self._status()["queue"]]
            return not runs or any(len(run["steps"]) >= steps for run in runs)

        wait_for(reached)

    def settle(self):
        """Wait until the daemon has nothing more to do. Returns the runs since the last call."""
        while True:
            self._wait_until_idle()
            newest = self._newest_run()
            self.catch_up()
            if self._is_idle() and self._newest_run() == newest:
                break
        ids, self._last_reported = range(self._last_reported + 1, newest + 1), newest
        return [self.start().request(f"/api/runs/{id_}") for id_ in ids]

    def _wait_until_idle(self):
        try:
            wait_for(self._is_idle, 180)
        except AssertionError as error:
            error.add_note(f"The daemon's status: {self._status()}")
            raise

    def _newest_run(self):
        return max((run["id"] for run in self.start().request("/api/runs?limit=1")), default=0)

    def _status(self):
        return self.start().request("/api/status")

    def _is_idle(self):
        status = self._status()
        return not status["queue"] and not status["problems"]

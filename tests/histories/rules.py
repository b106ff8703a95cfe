"""What the daemon promises about a history, checked whenever it has settled."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path
from xml.etree import ElementTree

from tests.histories.oracle import Oracle, Setup
from tests.histories.source import SETTINGS

ARTIFACT = "org/example/tiny"


@dataclass
class Tag:
    commit: str
    watched: bool  # when it was made
    left: dict[str, datetime] = field(default_factory=dict)  # when it was moved off each commit

    def move(self, commit):
        self.left[self.commit] = datetime.now(UTC)
        self.commit = commit


class Rules:
    def __init__(self, source, service):
        self.tags = {}  # by name
        self.published = {}  # the runs that published each AAR, by its path below ARTIFACT
        self._source, self._service = source, service
        self._oracle = Oracle(source.folder)
        self._settings_are_committed = service.settings_file.is_relative_to(source.folder)
        self._checked_files = set()
        self._moments = []
        self.observe()

    def observe(self):
        """Called after each step. A run may use whatever was in force since the daemon settled."""
        setup = Setup(self._service.settings_file.read_text(), self._service.keys.assets)
        self._moments.append((f"refs/heads/{self._source.checked_out}", setup))

    def check(self, runs):
        """`runs` are those that have ended since the last check."""
        for run in runs:
            self._check_outcome(run)
            if run["artifact"]:
                self._check_artifact(run)
        self._moments = self._moments[-1:]
        for repository in self._service.repositories:
            folder = repository / ARTIFACT
            self._check_new_files(folder)
            for branch in self._source.tips:
                if fnmatch(branch, self._service.keys.branches):
                    self._check_newest_snapshot(folder, branch)
            for name, tag in self.tags.items():
                if tag.watched and fnmatch(name, self._service.keys.tags):
                    assert (folder / _release(name)).exists(), f"{folder} lacks the release {name}"

    def _check_outcome(self, run):
        if run["state"] == "succeeded":
            assert run["artifact"], f"{_title(run)} published nothing"
        elif run["state"] == "failed":
            name = run["ref"].removeprefix("refs/tags/")
            moved_after_release = _release(name) in self.published and self.tags[name].left
            assert moved_after_release, f"{_title(run)}: {run['error']}"
            assert "already" in run["error"], f"{_title(run)}, not by a conflict: {run['error']}"

    def _check_artifact(self, run):
        aar, version = Path(run["artifact"]["path"]), self._version(run["ref"], run["commit"])
        assert run["artifact"]["coordinates"] == f"org.example:tiny:{version}", _title(run)
        assert _sha256(aar) == run["artifact"]["sha256"], f"{_title(run)}: {aar} has another hash"
        self._check_content(aar, run["ref"], run["commit"], _title(run))
        if run["ref"].startswith("refs/tags/"):
            self._check_release(run)
        self.published.setdefault(f"{version}/{aar.name}", []).append(run)

    def _check_release(self, run):
        tag = self.tags[run["ref"].removeprefix("refs/tags/")]
        assert tag.watched, f"{_title(run)} released a tag that was made while it was not watched"
        if run["commit"] != tag.commit:
            # Looking at the tag and publishing cannot be one step, but the look follows the gate.
            gate = next(step["started_at"] for step in run["steps"] if step["name"] == "verify")
            in_time = tag.left[run["commit"]] > datetime.fromisoformat(gate)
            assert in_time, f"{_title(run)} released a commit that its tag had left"

    def _check_new_files(self, folder):
        for aar in set(folder.glob("[!.]*/*.aar")) - self._checked_files:
            runs = self.published.get(str(aar.relative_to(folder)))
            assert runs, f"No run says that it published {aar}"
            assert _sha256(aar) == runs[0]["artifact"]["sha256"], f"{aar} has another hash"
            self._checked_files.add(aar)

    def _check_newest_snapshot(self, folder, branch):
        ref, tip = f"refs/heads/{branch}", self._source.tips[branch]
        version = self._version(ref, tip)
        metadata = folder / version / "maven-metadata.xml"
        assert metadata.exists(), f"{folder} has no snapshot of {branch} at {tip:.7}"
        value = ElementTree.parse(metadata).findtext(".//snapshotVersion[extension='aar']/value")
        name = f"{version}/tiny-{value}.aar"
        run = self.published[name][-1]
        title = f"The newest snapshot of {branch} in {folder}, from {_title(run)},"
        assert run["commit"] == tip, f"{title} is not of the tip {tip:.7}"
        self._check_content(folder / name, ref, tip, title)

    def _check_content(self, aar, ref, commit, title):
        report = [f"{title} differs from a clean build."]
        for setup in self._possible_setups(ref, commit):
            if not (differences := self._oracle.differences(aar, commit, setup)):
                return
            report += [f"With {setup}:", *differences]
        raise AssertionError("\n".join(report))

    def _possible_setups(self, ref, commit):
        """The newest first. After `check` has dropped the earlier moments, there is only one."""
        checked_out, setups = zip(*reversed(self._moments), strict=True)
        settings = [setup.settings for setup in setups]
        if self._settings_are_committed:
            own = [self._source.read(commit, SETTINGS)]
            follows_folder = [ref == other for other in checked_out]
            settings = settings * any(follows_folder) + own * (not all(follows_folder))
        return dict.fromkeys(Setup(text, setup.assets) for text in settings for setup in setups)

    def _version(self, ref, commit):
        if ref == "refs/heads/main":
            return f"{self._source.read(commit, 'VERSION_NUMBER')}-SNAPSHOT"
        if ref.startswith("refs/heads/"):
            return f"branch-{ref.removeprefix('refs/heads/')}-SNAPSHOT"
        return ref.removeprefix("refs/tags/v")


def _release(tag):
    version = tag.removeprefix("v")
    return f"{version}/tiny-{version}.aar"


def _title(run):
    return f"run {run['id']} ({run['ref']} at {run['commit']:.7}, {run['state']})"


def _sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()

"""The steps that make up a history. Each says what it did, or returns None if it does not apply.

No choice depends on the daemon's timing, except that of the file to damage, so a seed replays.
"""

import random
import signal
from fnmatch import fnmatch

from tests.histories import library
from tests.histories.damage import damage_a_file
from tests.histories.rules import Rules, Tag
from tests.histories.service import Service, replace_file
from tests.histories.source import SETTINGS, Source
from tests.support.machine import write

BRANCHES = ("main", "topic", "fix")


class History:
    def __init__(self, root, seed, committed_settings, plain):
        self.chance = random.Random(seed)
        self.committed_settings = committed_settings
        settings = {SETTINGS: library.settings()}
        self.source = Source(root, settings if committed_settings else {}, plain)
        home = self.source.folder if committed_settings else write(root, settings)
        self.service = Service(root, home / SETTINGS)
        self.rules = Rules(self.source, self.service)

    def step(self):
        """Take one step, without waiting for the runs that it starts."""
        while not (description := self._choose(STEPS)(self)):
            pass
        self.rules.observe()
        return description

    def check(self):
        self.rules.check(self.service.settle())

    def _choose(self, weights):
        return self.chance.choices(list(weights), list(weights.values()))[0]

    def _branch(self):
        return self.chance.choice(["main", *self.source.tips])

    def _recent_commit(self):
        return self.chance.choice(self.source.commits[-8:])

    def _commit(self, branch, description, amend=False):
        self.source.commit(branch, amend=amend)
        return f"{branch} at {self.source.tips[branch]:.7}: {description}"

    def edit(self):
        branch, amend = self._branch(), self.chance.random() < 0.15
        description = self._choose(library.EDITS)(self.source.open(branch), self.chance)
        return self._commit(branch, "amend to " * amend + description, amend)

    def revert(self):
        branch = self._branch()
        log = self.source.git("rev-list", "--first-parent", "-4", self.source.tips[branch]).split()
        if len(log) > 1:
            commit = self.chance.choice(log[:-1])  # never the root, which holds the library
            self.source.open(branch)
            if self.source.attempt("revert", "--no-commit", "--mainline=1", commit):
                return self._commit(branch, f"revert {commit:.7}")
        return None

    def merge(self):
        branch, other = self._branch(), self._branch()
        options = ("--no-commit", "--no-ff", "--allow-unrelated-histories", "-Xtheirs")
        self.source.open(branch)
        if branch != other and self.source.attempt("merge", *options, self.source.tips[other]):
            return self._commit(branch, f"merge {other}")
        return None

    def place_branch(self):
        branch, commit = self.chance.choice(BRANCHES), self._recent_commit()
        verb = "reset" if branch in self.source.tips else "create"
        self.source.move(branch, commit)
        return f"{verb} {branch} at {commit:.7}"

    def switch_branch(self):
        if (branch := self._branch()) == self.source.checked_out:
            return None
        self.source.switch(branch)
        return f"check out {branch}"

    def delete_branch(self):
        if (branch := self._branch()) in ("main", self.source.checked_out):
            return None
        self.source.delete(branch)
        return f"delete {branch}"

    def make_tag(self):
        name, commit = f"v0.{len(self.rules.tags)}", self._recent_commit()
        self.source.git("tag", *self.chance.choice(([], ["-m", "Release"])), name, commit)
        self.rules.tags[name] = Tag(commit, watched=fnmatch(name, self.service.keys.tags))
        description = f"tag {commit:.7} as {name}"
        if self.chance.random() < 0.3:
            self.service.catch_up()
            description += f", and once the daemon has seen that, {self.move_tag()}"
        return description

    def move_tag(self):
        """Only while `tags` treats it as when it was made: no rule covers the other case."""
        if not self.rules.tags:
            return None
        (name, tag), commit = list(self.rules.tags.items())[-1], self._recent_commit()
        if tag.watched != fnmatch(name, self.service.keys.tags):
            return None
        self.source.git("tag", "--force", name, commit)
        tag.move(commit)
        return f"move {name} to {commit:.7}"

    def change_settings(self):
        text = library.random_settings(self.chance)
        if self.committed_settings and self.chance.random() < 0.7:
            branch = self._branch()
            write(self.source.open(branch), {SETTINGS: text})
            return self._commit(branch, f"set {text}")
        replace_file(self.service.settings_file, text)
        return f"save the settings {text}"

    def _toggle(self, key, usual, other):
        """A key soon returns to its usual value, under which there is more to check."""
        is_usual = getattr(self.service.keys, key) == usual
        if is_usual and self.chance.random() < 0.6:
            return None
        self.service.configure(**{key: other if is_usual else usual})
        return f"configure {self.service.keys}"

    def toggle_assets(self):
        return self._toggle("assets", "assets", "other-assets")

    def toggle_branches(self):
        return self._toggle("branches", "*", "main")

    def toggle_tags(self):
        """The daemon cannot tell whether a tag or a reload came first, unless it looks between."""
        self.service.catch_up()
        description = self._toggle("tags", "v*", "none")
        self.service.catch_up()
        return description

    def trigger(self):
        request = {"ref": self._branch(), "clean": self.chance.random() < 0.3}
        self.service.start().request("/api/projects/tiny/trigger", request)
        return f"trigger {request}"

    def restart(self):
        """The daemon stops at a random stage of its work, and the next steps may find it down."""
        how = self.chance.choice((signal.SIGTERM, signal.SIGKILL))
        stages, stay_down = self.chance.randrange(7), self.chance.random() < 0.5
        self.service.catch_up()
        self.service.wait_for_progress(stages)
        self.service.stop(how)
        if not stay_down:
            self.service.start()
        return f"stop the daemon with {how.name}" + ", and start it" * (not stay_down)

    def damage(self):
        self.check()
        # How many choices this takes depends on the files, so they come from a stream of their own.
        description = damage_a_file(self.service.state, random.Random(self.chance.random()))
        # An edit may replace the damaged file, whereas the same commit again would reuse it.
        return f"{description}, and {self.trigger()}" if self.chance.random() < 0.4 else description


STEPS = {  # and how often each is chosen
    History.edit: 54,
    History.revert: 4,
    History.merge: 4,
    History.place_branch: 6,
    History.switch_branch: 3,
    History.delete_branch: 4,
    History.make_tag: 3,
    History.move_tag: 1,
    History.change_settings: 4,
    History.toggle_assets: 1,
    History.toggle_branches: 3,
    History.toggle_tags: 3,
    History.trigger: 3,
    History.restart: 4,
    History.damage: 6,
}

"""The git repository that the daemon watches."""

import subprocess

from tests.histories import library
from tests.support.machine import write
from tests.support.project import git, repository

SETTINGS = "settings/default.json"


class Source:
    """Commits are made in a second, detached worktree, so that changing a branch never switches
    the one that is checked out in `folder`."""

    def __init__(self, root, files, plain):
        self.folder, self.worktree = root / "source", root / "worktree"
        library.create(self.folder, plain)
        repository(self.folder, files)
        # Edits see files as they are stored, whatever .gitattributes says. No clone inherits this.
        write(self.folder, {".git/info/attributes": "* -text -ident !eol\n"})
        self.git("config", "gc.auto", "0")  # commits that no branch has any more are used again
        self.git("worktree", "add", "--detach", self.worktree)
        self.commits = [self.git("rev-parse", "HEAD")]  # oldest first
        self.tips = {"main": self.commits[0]}
        self.checked_out = "main"
        self.move("topic", self.commits[0])  # so that a short history has something to merge

    def git(self, *args):
        return git(self.folder, *args)

    def open(self, branch):
        """The worktree, with the files of that branch's tip."""
        git(self.worktree, "reset", "-q", "--hard", self.tips[branch])
        return self.worktree

    def attempt(self, *args):
        """Whether a merge or a revert in the worktree went through without a conflict."""
        done = subprocess.run(["git", "-C", self.worktree, *args], capture_output=True, text=True)
        assert done.returncode == 0 or "CONFLICT" in done.stdout, done.stdout + done.stderr
        return done.returncode == 0

    def commit(self, branch, *, amend=False):
        """Commit the worktree, with the files that .gitignore names, and move the branch there."""
        subject = f"Change {len(self.commits)}"
        git(self.worktree, "add", "--all", "--force")
        git(self.worktree, "commit", "-q", "--allow-empty", "-m", subject, *["--amend"] * amend)
        self.commits.append(git(self.worktree, "rev-parse", "HEAD"))
        self.move(branch, self.commits[-1])

    def move(self, branch, commit):
        if branch == self.checked_out:
            self.git("reset", "-q", "--hard", commit)
        else:
            self.git("branch", "--force", branch, commit)
        self.tips[branch] = commit

    def switch(self, branch):
        self.git("checkout", "-q", "--force", branch)
        self.checked_out = branch

    def delete(self, branch):
        self.git("branch", "-D", branch)
        del self.tips[branch]

    def read(self, commit, name):
        return self.git("show", f"{commit}:{name}")

import pytest

from agent.native import seal
from agent.native.seal import Seal
from tests.support.damage import flip_a_byte
from tests.support.machine import write


@pytest.fixture
def root(tmp_path, monkeypatch):
    write(tmp_path, {"build/a/x.o": "object", "boot": "1"})
    monkeypatch.setattr(seal, "_BOOT_ID", tmp_path / "boot")
    Seal(tmp_path / "seal").close([tmp_path / "build"])
    return tmp_path


def why_broken(root):
    return Seal(root / "seal").why_broken()


def test_new_files_and_new_times_do_not_break_it(root):
    write(root, {"build/new": "", "boot": "2"})
    (root / "build/a/x.o").touch()
    assert why_broken(root) is None


@pytest.mark.parametrize("damage", [flip_a_byte, lambda path: path.unlink()])
def test_a_damaged_file_is_named(root, damage):
    damage(root / "build/a/x.o")
    assert why_broken(root) == f"{root}/build/a/x.o is damaged"


def test_a_damaged_seal_vouches_for_nothing(root):
    (root / "seal").write_text("[1, 2]")
    assert why_broken(root) == "there is no record of its files"


def test_what_a_killed_build_wrote_is_not_vouched_for(root):
    (killed := Seal(root / "seal")).open()
    write(root, {"build/y.o": ""})
    assert killed.why_broken() is None
    assert killed.unsealed([root / "build"]) == {f"{root}/build/y.o"}
    write(root, {"build/a/x.o": "compiled again"})
    assert why_broken(root) == "the last build was killed"

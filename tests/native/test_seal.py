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


def test_a_killed_build_goes_on_unless_the_machine_stopped_too(root):
    Seal(root / "seal").open()
    write(root, {"build/a/x.o": "compiled again"})
    assert why_broken(root) is None
    write(root, {"boot": "2"})
    assert why_broken(root) == "the machine stopped during a build"

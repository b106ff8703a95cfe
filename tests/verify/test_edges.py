import pytest

from agent.verify.gate import verify
from agent.verify.inventory import compare
from agent.verify.policy import Policy
from tests.support.elf import defining, library, make_aar, patched

X = "jni/x86_64/libx.so"


@pytest.mark.parametrize("name", ["assets/../../x", "/x"])
def test_an_entry_that_would_unpack_elsewhere_is_refused(check, name):
    (finding,) = check({name: ""}).blocking
    assert "outside its folder" in finding.message


def test_an_encrypted_entry_is_named_as_such(tmp_path):
    aar = make_aar(tmp_path / "x.aar", {})
    data = aar.read_bytes()
    aar.write_bytes(patched(data, data.rindex(b"PK\1\2") + 8, "H", 1))
    assert "is encrypted" in verify(aar, Policy()).summary()


def test_an_aar_may_use_all_of_its_budget(tmp_path):
    aar = make_aar(tmp_path / "x.aar", {})
    assert verify(aar, Policy(size_budget=aar.stat().st_size)).ok
    assert not verify(aar, Policy(size_budget=aar.stat().st_size - 1)).ok


def test_many_removed_symbols_are_counted_and_sampled(check):
    before = check({X: library(defining("kept", *(f"f{number}" for number in range(50))))})
    change = compare(before.inventory, check({X: library(defining("kept"))}).inventory)
    assert change.removed_count == 50
    assert len(change.removed_symbols) == 20

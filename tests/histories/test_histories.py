"""The real daemon follows a random history, and all that it publishes must equal a clean build.

AAR_TEST_SEED and AAR_TEST_STEPS choose another history than the usual short one.
"""

import os
import signal

import pytest

from tests.histories.steps import History

SEED = int(os.environ.get("AAR_TEST_SEED", "1"))
STEPS = int(os.environ.get("AAR_TEST_STEPS", "40"))


@pytest.mark.heavy
@pytest.mark.timeout(600 + 10 * STEPS)
@pytest.mark.parametrize(("settings", "cmake"), [("outside", "writing"), ("committed", "plain")])
def test_what_is_published_equals_a_clean_build(tmp_path, settings, cmake):
    print(f"AAR_TEST_SEED={SEED}, with the settings {settings}, in {tmp_path}")
    history = History(tmp_path, f"{SEED} {settings}", settings == "committed", cmake == "plain")
    try:
        history.check()
        for number in range(1, STEPS + 1):
            print(f"{number:4}", history.step())
            pace = history.chance.random()
            if pace < 0.4:
                print("     settle and check")
                history.check()
            elif pace < 0.6:  # the next step meets a run that is under way
                history.service.catch_up()
        history.check()
    finally:
        history.service.stop(signal.SIGTERM)
    print(f"{STEPS} steps, {len(history.rules.published)} AARs, {len(history.rules.tags)} tags")

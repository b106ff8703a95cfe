"""When a delivery is tried again."""

import random

# Everything behind a delivery waits for it, so the gaps stop growing at ten minutes.
GAPS = (0.5, 1, 2, 5, 15, 30, 60, 120, 300, 600)
LONGEST_PAUSE = 86400  # the most that a server can ask for


def delay(attempts: int) -> float:
    """Seconds to wait after that many failed attempts."""
    return GAPS[min(attempts, len(GAPS)) - 1] * random.uniform(0.8, 1.2)


def exhausted(attempts: int, expires: float, now: float) -> bool:
    """Age is not enough: what expired while the daemon was down still gets its retries."""
    return now >= expires and attempts >= len(GAPS)

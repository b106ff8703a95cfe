"""An SDK whose table has only the few classes that the tests use, at their true API levels."""

from pathlib import Path

SDK = Path(__file__).parent

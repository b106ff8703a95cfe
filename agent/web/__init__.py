"""The page, the API, push hooks and the embedded repository, over HTTP."""

from agent.web.control import Control
from agent.web.server import serving

__all__ = ["Control", "serving"]

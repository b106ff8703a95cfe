"""Builds ABIs on other machines. Temporal says who builds; all else goes over the daemon's HTTP.

In the daemon, `executor` starts a `workflow` for each attempt and lists it in `remote_jobs`, where
the HTTP `routes` find it. In a worker, `worker` takes the activity, and `job_runner` builds it,
calling those routes through a `link`. `messages` and `routing` are what both sides agree on.
"""

from importlib.util import find_spec

from agent.errors import UsageError


def require_sdk() -> None:
    """Call this before importing a module that needs Temporal's SDK."""
    if find_spec("temporalio") is None:
        raise UsageError("A cluster needs Temporal's SDK. Run: pip install 'aar-agent[cluster]'")

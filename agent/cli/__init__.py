"""The commands: the only code that prints or exits."""

import gc
import importlib
import io
import sys
from typing import Any

import click

from agent import __version__, redact
from agent.errors import AgentError

# Each command is imported when it is used, so that none pays for another's libraries.
_MODULES = {
    "demo": "demo",
    "init": "init",
    "check": "check",
    "run": "run",
    "build": "build",
    "package": "package",
    "verify": "verify",
    "diff": "diff",
    "trace": "trace",
    "symbolize": "symbolize",
    "status": "status",
    "logs": "logs",
    "trigger": "control",
    "cancel": "control",
    "dismiss": "control",
    "pause": "control",
    "resume": "control",
    "republish": "resend",
    "deliveries": "deliveries",
    "notify-test": "notify",
    "worker": "worker",
    "completion": "completion",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        gc.disable()  # imports make no garbage, and searching them for it takes a tenth of the time
        module = importlib.import_module(f"agent.cli.{_MODULES[cmd_name]}")
        gc.freeze()
        gc.enable()
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (AgentError, OSError) as error:
            click.echo(f"error: {redact.mask(str(error))}", err=True)
            sys.exit(error.exit_code if isinstance(error, AgentError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="aar-agent", message="%(prog)s %(version)s")
def cli() -> None:
    """Turn each commit of a native Android library into a verified, published AAR."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="surrogateescape")  # for paths that are not UTF-8
    cli(prog_name="aar-agent")

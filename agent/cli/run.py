"""`aar-agent run`."""

import asyncio
from pathlib import Path

import click

from agent import logs
from agent.cli.options import config_option
from agent.daemon.daemon import serve


@click.command()
@config_option
def run(config_path: Path) -> None:
    """Run the daemon: watch, build, verify, publish and notify."""
    logs.configure()
    asyncio.run(serve(config_path))

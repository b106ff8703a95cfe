"""`aar-agent run`."""

import asyncio
from pathlib import Path

import click

from agent import logs
from agent.cli.options import config_option


@click.command()
@config_option
def run(config_path: Path) -> None:
    """Run the daemon: watch, build, verify, publish and notify."""
    from agent.daemon.daemon import serve

    logs.configure()
    asyncio.run(serve(config_path))

"""`aar-agent completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands, options and variants.

    \b
    bash, in ~/.bashrc:   eval "$(aar-agent completion bash)"
    zsh, in ~/.zshrc:     eval "$(aar-agent completion zsh)"
    fish, in config.fish: aar-agent completion fish | source
    """
    script = _SHELLS[shell](ctx.find_root().command, {}, "aar-agent", "_AAR_AGENT_COMPLETE")
    click.echo(script.source())

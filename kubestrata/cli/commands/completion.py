import click
from click.shell_completion import get_completion_class

from kubestrata.cli.options import result


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, clusters, nodes and addresses.

    For bash, put this into ~/.bashrc: eval "$(kubestrata completion bash)"
    """
    completion = get_completion_class(shell)
    assert completion
    result(completion(ctx.find_root().command, {}, "kubestrata", "_KUBESTRATA_COMPLETE").source())

"""The `kubestrata` command."""

import importlib
import sys
from pathlib import Path

import click

from kubestrata import __version__
from kubestrata.base.console import say, status
from kubestrata.base.errors import KubestrataError
from kubestrata.base.startup import be_quick


class _Commands(click.Group):
    """Each module of `commands/` is a command, imported only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(path.stem for path in (Path(__file__).parent / "commands").glob("[a-z]*.py"))

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.commands.{name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "directory", type=Path, default=".", metavar="DIR", help="The project's folder.")
@click.version_option(__version__, prog_name="kubestrata", message="%(prog)s %(version)s")
@click.pass_context
def cli(ctx: click.Context, directory: Path) -> None:
    """Self-hosted Kubernetes from Proxmox VMs to Helm releases, as two Pulumi stacks."""
    ctx.obj = directory


def main() -> None:
    be_quick()
    try:
        code = cli.main(prog_name="kubestrata", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = 1  # not click's 2, which here means changes
    except click.Abort:
        say("Stopped.")
        code = 1
    except KubestrataError as error:
        say(f"error: {error}")
        code = 1
    except OSError as error:
        if not error.filename:
            raise
        say(f"error: {error.filename}: {error.strerror}.")
        code = 1
    status()
    sys.exit(code)

import signal
import subprocess
import sys

import click

from kubestrata.base.errors import KubestrataError
from kubestrata.cli import completion
from kubestrata.cli.options import with_project
from kubestrata.engine.machines import live_cluster, machine_named
from kubestrata.engine.session import Session
from kubestrata.runner.shell import RootShell
from kubestrata.spec.project import Project


@click.command("ssh", context_settings={"allow_interspersed_args": False})
@click.argument("name", shell_complete=completion.clusters)
@click.argument("node", shell_complete=completion.nodes)
@click.argument("words", nargs=-1, metavar="[COMMAND]...")
@with_project
def command(project: Project, name: str, node: str, words: tuple[str, ...]) -> int:
    """Log in to a node, or run a command there, with the project's user, key, bastion and known hosts."""
    with live_cluster(Session.open(project, name)) as live:
        if (member := machine_named(live, node)).local:
            raise KubestrataError(f"{member.name} is the machine that runs this.")
        terminal = ["-t"] if sys.stdin.isatty() and sys.stdout.isatty() else []
        signal.signal(signal.SIGINT, lambda *_: None)  # it is ssh's to act on
        given = words[1:] if words[:1] == ("--",) else words
        return subprocess.call([*RootShell.of(live).login(member, *terminal, "--"), *given])

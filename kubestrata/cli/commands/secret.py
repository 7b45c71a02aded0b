import sys

import click

from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import IMPLICIT
from kubestrata.cli.options import result, with_project
from kubestrata.engine.session import Session
from kubestrata.spec.base import nearest
from kubestrata.spec.load import LAYERS
from kubestrata.spec.project import Project
from kubestrata.spec.text import MAX_BYTES, bounded, decode


def _piped() -> str:
    data = bounded(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input")
    return decode(data, "standard input").replace("\r\n", "\n")


@click.group("secret")
def command() -> None:
    """Keep the values of ${secret.KEY}, encrypted, in the stacks' files."""


@command.command("set")
@click.argument("words", nargs=-1, required=True, metavar="[NAME] KEY")
@with_project
def set_secret(project: Project, words: tuple[str, ...]) -> None:
    """Read a value from standard input into the stacks that use it."""
    if len(words) > 2:
        raise click.UsageError("give the value on standard input, not as an argument.")
    key = words[-1]
    session = Session.open(project, words[0] if len(words) == 2 else None)
    spec = session.spec
    used = {layer: spec.secret_keys(layer) for layer in LAYERS}
    used["cluster"].update(IMPLICIT)
    if spec.cluster.ssh.bastion:
        used["apps"].update(IMPLICIT[:1])  # that stack opens the tunnel
    # The user's own Python may ask for any key.
    layers = [layer for layer in LAYERS if key in used[layer]] or [x for x in LAYERS if getattr(spec, x).python]
    if not layers:
        hint = nearest(key, set().union(*used.values())) or f" Write ${{secret.{key}}} in its file first."
        raise KubestrataError(f"{spec.name} uses no secret {key}.{hint}")
    value = click.prompt(key, hide_input=True, err=True) if sys.stdin.isatty() else _piped()
    if not value.strip():
        raise KubestrataError(f"standard input was empty, so {key} was not set. Pipe the value in.")
    for layer in layers:
        session.stack(layer).set_secret(key, value)
    result(f"{key} is set. Commit {' and '.join(session.stack(layer).settings_file.name for layer in layers)}.")

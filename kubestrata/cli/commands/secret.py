import os
import sys
from collections.abc import Collection

import click

from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import IMPLICIT, SSH_KEY, in_namespace, variable
from kubestrata.cli import completion
from kubestrata.cli.options import name_argument, result, table, with_project
from kubestrata.engine.session import Session
from kubestrata.engine.stack import Stack
from kubestrata.spec import sops
from kubestrata.spec.base import nearest
from kubestrata.spec.load import LAYERS, Layer, Spec
from kubestrata.spec.project import Project
from kubestrata.spec.text import MAX_BYTES, bounded, decode


def _piped() -> str:
    data = bounded(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input")
    return decode(data, "standard input").replace("\r\n", "\n")


@click.group("secret")
def command() -> None:
    """Keep the values of ${secret.KEY}, encrypted, in the stacks' files."""


def _opened(project: Project, words: tuple[str, ...]) -> tuple[Session, str]:
    if len(words) > 2:
        raise click.UsageError("give the value on standard input, not as an argument.")
    return Session.open(project, words[0] if len(words) == 2 else None), words[-1]


def _used(spec: Spec) -> dict[Layer, set[str]]:
    used = {layer: spec.secret_keys(layer) for layer in LAYERS}
    used["cluster"].update(IMPLICIT)
    if spec.cluster.ssh.bastion:
        used["apps"].add(SSH_KEY)  # that stack opens the tunnel
    return used


def _stored(stack: Stack) -> Collection[str]:
    """The keys alone, which as a rule takes no passphrase."""
    keys = stack.saved.configured
    return set(stack.saved.secrets() if keys is None else in_namespace(dict.fromkeys(keys)))


def _to_commit(stacks: list[Stack]) -> str:
    return f"Commit {' and '.join(stack.settings_file.name for stack in stacks)}."


@command.command("list")
@name_argument
@with_project
def list_secrets(project: Project, name: str | None) -> None:
    """Show each secret's key, its stack and where its value comes from. No value is read."""
    session = Session.open(project, name)
    spec, rows = session.spec, []
    for layer, used in _used(spec).items():
        stored, named = _stored(session.stack(layer)), spec.secret_keys(layer)
        for key in sorted({*used, *stored}):
            if key in stored:
                origin = session.stack(layer).settings_file.name + ", not in use" * (key not in used)
            elif os.environ.get(variable(key)):
                origin = variable(key)
            else:
                origin = spec.provided.origin(key) if key in spec.provided else "nowhere" * (key in named)
            rows += [("(all)" if sops.KEY.fullmatch(key) else key, spec.stack(layer), origin)] if origin else []
    result(table([("KEY", "STACK", "FROM"), *dict.fromkeys(rows)]) if rows else f"{spec.name} has no secrets.")


@command.command("rm")
@click.argument("words", nargs=-1, required=True, metavar="[NAME] KEY", shell_complete=completion.clusters)
@with_project
def remove_secret(project: Project, words: tuple[str, ...]) -> None:
    """Take a stored value out of the stacks' files."""
    session, key = _opened(project, words)
    spec, stored = session.spec, {layer: _stored(session.stack(layer)) for layer in LAYERS}
    if not (stacks := [session.stack(layer) for layer in LAYERS if key in stored[layer]]):
        hint = nearest(key, set().union(*stored.values())) or " `kubestrata secret list` says where each comes from."
        raise KubestrataError(f"{spec.name} has stored no secret {key}.{hint}")
    is_named = any(key in spec.secret_keys(layer) for layer in LAYERS)
    if is_named and key not in spec.provided and not os.environ.get(variable(key)):
        raise KubestrataError(
            f"{spec.name} still uses {key}, and has it from nowhere else. Take ${{secret.{key}}} out of its file, or "
            "add the key under secrets."
        )
    for stack in stacks:
        stack.remove_secret(key)
    result(f"{key} is removed. {_to_commit(stacks)}")


@command.command("set")
@click.argument("words", nargs=-1, required=True, metavar="[NAME] KEY", shell_complete=completion.clusters)
@with_project
def set_secret(project: Project, words: tuple[str, ...]) -> None:
    """Read a value from standard input into the stacks that use it."""
    session, key = _opened(project, words)
    spec, used = session.spec, _used(session.spec)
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
    result(f"{key} is set. {_to_commit([session.stack(layer) for layer in layers])}")

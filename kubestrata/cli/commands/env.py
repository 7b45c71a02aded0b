import contextlib
import shlex

import click

from kubestrata import toolchain
from kubestrata.backend.environment import ensure_passphrase, environment
from kubestrata.base.console import say
from kubestrata.base.errors import SpecError, ToolError
from kubestrata.cli.options import result, with_project
from kubestrata.engine.session import plugins
from kubestrata.proxmox.connection import trust_variables
from kubestrata.spec.load import load
from kubestrata.spec.project import Project


@click.command("env")
@with_project
def command(project: Project) -> None:
    """Print the shell exports under which plain pulumi works here.

    Use it as: eval "$(kubestrata env)". It also puts kubectl, helm and ansible on PATH.
    """
    needed = {"command", "kubernetes"}
    trust: dict[str, str] = {}
    for name in project.cluster_names:
        with contextlib.suppress(SpecError):  # pulumi reports it when that cluster's stack runs
            spec = load(project, name)
            needed.update(plugins(spec))
            trust |= trust_variables(spec)
    for tool in ("kubectl", "helm"):
        toolchain.ensure(tool)
    try:
        variables = environment(project, needed)
    except ToolError as error:
        variables = environment(project, needed - {"proxmoxve"})
        say(f"warning: {error}")
    ensure_passphrase(project, variables)
    result("\n".join(f"export {name}={shlex.quote(value)}" for name, value in (variables | trust).items()))

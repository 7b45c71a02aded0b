import shlex
import sys
from pathlib import Path
from typing import Any

import click
from pydantic import TypeAdapter, ValidationError

from kubestrata.base.console import say, status
from kubestrata.base.errors import KubestrataError, SpecError
from kubestrata.cli.options import result
from kubestrata.importing import report
from kubestrata.importing.draft import Draft
from kubestrata.importing.move import make_draft
from kubestrata.importing.writing import cluster_file, write_draft
from kubestrata.spec.base import DnsLabel
from kubestrata.spec.load import LAYERS, load
from kubestrata.spec.project import Project

_EXISTING = click.Path(exists=True, path_type=Path)


@click.command("import")
@click.argument("name")
@click.option("--inventory", type=_EXISTING, help="kubespray's inventory: a file or a folder.")
@click.option(
    "--tfstate", "states", type=_EXISTING, multiple=True, help="terraform.tfstate, or what `tofu show -json` printed."
)
@click.option("--kubeconfig", type=_EXISTING, help="The cluster's kubeconfig, if there is no inventory.")
@click.option("--context", metavar="NAME", help="The context that Tofu uses, if its provider blocks do not say.")
@click.option("--catalog", type=_EXISTING, help="The folder with helm_default_values/, or a file of cluster_values/.")
@click.option(
    "--store-secrets", is_flag=True, help="Also put sensitive values into the stacks, which opens the backend."
)
@click.option("-C", "directory", type=Path, metavar="DIR", help="The project's folder.")
def command(name: str, store_secrets: bool, directory: Path | None, **sources: Any) -> int:
    """Write the cluster file for a Tofu and kubespray set-up. Reads files, and connects to nothing."""
    try:
        TypeAdapter(DnsLabel).validate_python(name)
    except ValidationError:
        raise KubestrataError(f"{name!r} cannot name a cluster. Use lower-case letters, digits and hyphens.") from None
    if not (sources["inventory"] or sources["states"] or sources["catalog"]):
        raise click.UsageError("name what to import: --inventory, --tfstate or --catalog.")
    project = _project(directory or click.get_current_context().obj)
    draft = make_draft(name, project.root, **sources)
    if not draft.cluster:
        raise KubestrataError(
            "\n".join(["there is nothing to take over, so nothing was written.", *report.left_behind(draft)])
        )
    if name not in project.cluster_names:
        result("\n".join(f"wrote {file}" for file in write_draft(draft)))
        project = Project(project.root)
    elif not store_secrets:
        raise KubestrataError(f"{project.cluster_file(name)} exists already. Move it away, or use another name.")
    for line in report.left_behind(draft):
        result(line)
    try:
        spec = load(project, name)
    except SpecError as error:
        say(f"\n{error}\nComplete {cluster_file(draft)}, until `kubestrata validate {name}` passes.")
        used, code = set(draft.secrets), 1
    else:
        used, code = {key for layer in LAYERS for key in spec.secret_keys(layer)}, 0
        if store_secrets:
            _store(project, draft)
    again = [*sys.argv[1:], *["--store-secrets"] * (not store_secrets)]
    storing = None if store_secrets and not code else shlex.join(["kubestrata", *again])
    is_here = Path.cwd().resolve().is_relative_to(project.root)
    program = "kubestrata" if is_here else shlex.join(["kubestrata", "-C", str(project.root)])
    result("\n".join(report.next_steps(draft, program, storing, used)))
    return code


def _project(folder: Path) -> Project:
    """A folder that is in no project becomes one."""
    try:
        found = Project.find(folder)
    except KubestrataError:
        return Project(folder.resolve())
    # Repositories of Tofu and Flux have folders named clusters/ too.
    return found if (found.root / "Pulumi.yaml").exists() else Project(folder.resolve())


def _store(project: Project, draft: Draft) -> None:
    from kubestrata.engine.session import Session

    session, count = Session.open(project, draft.name), 0
    for layer in LAYERS:
        known = {key: value for key in sorted(session.spec.secret_keys(layer)) if (value := draft.secrets.get(key))}
        stored = session.stack(layer).secrets().stored if known else {}
        for key in (key for key in known if key not in stored):
            status(f"storing {key}")
            session.stack(layer).set_secret(key, f"{known[key]}\n")  # Pulumi takes one line break off
            count += 1
    result(
        f"\nStored {count} secret{'' if count == 1 else 's'}. Commit Pulumi.{draft.name}-*.yaml."
        if count
        else "\nNo secret was left to store."
    )

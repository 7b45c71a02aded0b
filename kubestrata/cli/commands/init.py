import shlex
from pathlib import Path

import click

from kubestrata.backend.environment import project_settings
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.cli.options import result
from kubestrata.schedule import files
from kubestrata.spec.project import Project
from kubestrata.spec.scaffold import STARTERS, write_missing, write_project


@click.command("init")
@click.argument("directory", type=Path, metavar="DIR")
@click.option("--starter", type=click.Choice(list(STARTERS)), default="sandbox", help="The first cluster file.")
@click.option("--backend", metavar="URL", help="Where Pulumi keeps the state, such as s3://bucket/path.")
@click.option("--ci", type=click.Choice(list(files.WORKFLOWS)), help="Whose workflow to write. Defaults to github.")
@click.option("--runner", metavar="LABEL", help=f"The workflow's runner. Defaults to {files.DEFAULT_RUNNER}.")
@click.option("--source", metavar="URL", help="Where kubestrata is installed from: a URL or a ./path.")
@click.option("--no-workflow", is_flag=True, help="Write no workflow.")
@click.option("--timer", is_flag=True, help="Also write a systemd service and timer that check from this machine.")
def command(
    directory: Path,
    starter: str,
    backend: str | None,
    ci: str | None = None,
    runner: str | None = None,
    source: str | None = None,
    no_workflow: bool = False,
    timer: bool = False,
) -> None:
    """Write a new project, or add what an existing one lacks."""
    if backend and "://" not in backend:
        raise KubestrataError(f"--backend {backend} is not a URL. Use one such as s3://bucket or file:///srv/state.")
    if backend and (directory / "Pulumi.yaml").exists():
        raise KubestrataError(
            f"{directory} has a Pulumi.yaml already. Move the state first, then set backend.url there."
        )
    if (ci or runner or source) and no_workflow:
        raise click.UsageError("--ci, --runner and --source are for the workflow. Leave them out, or --no-workflow.")
    ci = ci or ("gitlab" if (directory / files.PIPELINE).exists() else "github")
    workflow = files.WORKFLOWS[ci]
    if (runner or source) and (directory / workflow).exists():
        raise KubestrataError(f"{directory} has {workflow} already. Edit it, or delete it to have a new one.")
    source = source or files.own_source()
    extras = {} if no_workflow else files.workflow(runner or files.DEFAULT_RUNNER, source, ci)
    written = write_project(directory, starter=starter, backend=backend, source=source)
    settings = project_settings(Project(directory))
    units = files.timer(directory, str(settings["name"])) if timer else {}
    written += write_missing(directory, extras | units)
    for name in written:
        result(f"wrote {directory / name}")
    if workflow in written and not settings.get("backend"):
        say("note: this project has no shared backend, so the workflow cannot see its state until it gets one.")
    if workflow in written and not source:
        say("note: the workflow needs the repository's variable KUBESTRATA_SOURCE: where to install kubestrata from.")
    if workflow in written and files.PIPELINE in extras.keys() - set(written):
        say(f"note: add `- local: {workflow}` under `include:` in {files.PIPELINE}.")
    if units:
        paths = shlex.join(str(directory.resolve() / name) for name in units)
        result(f"To start the timer: systemctl --user link {paths}")
        result(f"              then: systemctl --user enable --now {Path(max(units)).name}")
    result(f"Next: kubestrata -C {directory} plan")

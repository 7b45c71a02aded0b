import click

from kubestrata.cli.options import name_argument, result, with_project
from kubestrata.doctor.examination import examine
from kubestrata.engine.session import Session
from kubestrata.spec.project import Project


@click.command("doctor")
@name_argument
@with_project
def command(project: Project, name: str | None) -> int:
    """Check tools, Proxmox, SSH and capacity before a long run.

    It changes nothing on Proxmox or the machines, and exits 1 if a check fails.
    """
    session = Session.open(project, name)
    failures = 0
    for finding in examine(session):
        result(str(finding))
        failures += finding.status == "FAIL"
    result(f"{session.spec.name}: {failures} to mend before `up`." if failures else f"{session.spec.name} is ready.")
    return int(failures > 0)

import json
from dataclasses import asdict

import click

from kubestrata.base.console import say
from kubestrata.cli.options import name_argument, result, table, with_project
from kubestrata.engine.outdated import outdated
from kubestrata.engine.session import Session
from kubestrata.spec.project import Project


@click.command("outdated")
@name_argument
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@with_project
def command(project: Project, name: str | None, as_json: bool) -> int:
    """List newer charts, kubespray and Kubernetes versions, with the next step of each."""
    report = outdated(session := Session.open(project, name))
    if as_json:
        result(json.dumps(asdict(report), indent=2))
    elif report.newer:
        rows = ((each.what, each.now, each.next or "-", each.newest, each.remark) for each in report.newer)
        result(table([("WHAT", "NOW", "NEXT", "NEWEST", ""), *rows]))
    elif not report.errors:
        result(f"{session.spec.name} has nothing newer to go to.")
    for note in report.notes:
        say(f"note: {note}")
    for error in report.errors:
        say(f"error: {error}")
    return int(bool(report.errors))

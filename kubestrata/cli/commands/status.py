import json

import click

from kubestrata.cli.options import name_argument, result, table, with_project
from kubestrata.cli.overview import last_backup, overview
from kubestrata.engine.apps import has_left
from kubestrata.engine.session import Session
from kubestrata.spec.project import Project


@click.command("status")
@name_argument
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
@with_project
def command(project: Project, name: str | None, as_json: bool) -> None:
    """Show nodes, versions, releases, the last good backup and when the certificates expire."""
    session = Session.open(project, name)
    kubeconfig = session.kubeconfig()
    has_left(session, kubeconfig)
    report = overview(kubeconfig)
    backup = None if session.spec.cluster.kubeconfig else last_backup(session.spec, kubeconfig)
    if as_json:
        return result(json.dumps(report | {"backup": backup}, indent=2))
    result(f"{session.spec.name}: Kubernetes {report.pop('version')} at {report.pop('server')}")
    if backup:
        result(f"Last good backup: {backup['summary']}")
    for title, rows in report.items():
        if not rows:
            reason = " (the sandbox has no kubelet)" if title == "nodes" and session.spec.cluster.sandbox else ""
            result(f"\nNo {title}{reason}.")
            continue
        result("\n" + table([[column.upper() for column in rows[0]], *(list(map(str, row.values())) for row in rows)]))
    return None

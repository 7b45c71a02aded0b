import click

from kubestrata.apps.accounts import account_kubeconfig
from kubestrata.cli.options import name_argument, result, with_project
from kubestrata.engine.session import Session
from kubestrata.kube.client import Kube
from kubestrata.spec.project import Project


@click.command("kubeconfig")
@name_argument
@click.option("--as", "account", metavar="NAMESPACE/ACCOUNT", help="With just the rights of this service account.")
@with_project
def command(project: Project, name: str | None, account: str | None) -> None:
    """Print the cluster's kubeconfig."""
    session = Session.open(project, name)
    kubeconfig = session.kubeconfig()
    if account is not None:
        with Kube(kubeconfig, directory=project.root) as kube:
            kubeconfig = account_kubeconfig(kube, kubeconfig, session.spec.name, account)
    result(kubeconfig.rstrip())

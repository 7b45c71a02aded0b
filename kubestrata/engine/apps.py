"""Plans, applies and destroys the apps stack, which has no meaning without its cluster."""

from kubestrata.engine.events import Outcome
from kubestrata.engine.session import Session


def plan_apps(session: Session) -> Outcome:
    return session.stack("apps").preview(session.settings) if session.cluster_outputs() else Outcome()


def up_apps(session: Session) -> Outcome:
    session.kubeconfig()
    return session.stack("apps").up()


def destroy_apps(session: Session, *, cluster_goes_too: bool) -> Outcome:
    """`cluster_goes_too` is true when the machines, or the sandbox, are about to be deleted or reset."""
    return session.stack("apps").destroy()

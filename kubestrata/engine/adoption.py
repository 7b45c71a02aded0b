"""The first plan of apps with `adopted: true`, while the cluster stack has no kubeconfig to give the engine."""

from kubestrata.apps.ownership import Ownership
from kubestrata.apps.record import AppsRecord
from kubestrata.apps.survey import AppsSurvey
from kubestrata.drift.adoption import settle_adoptions
from kubestrata.engine.environment import owner
from kubestrata.engine.events import Change, Outcome
from kubestrata.engine.session import Session
from kubestrata.kube.client import Kube
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.section import declare


def plan_adoption(session: Session) -> Outcome:
    project, spec = session.project, session.spec
    declared = declare(spec.apps, spec.root, spec.scope)
    notes = [f"What {file} adds is known once the cluster is up." for file in spec.apps.python]
    if spec.cluster.kubeconfig:
        with Kube(existing_kubeconfig(spec, session.stack("cluster").secrets()), directory=project.root) as kube:
            ownership = Ownership(owner(project, spec.name), spec.apps.adopt)
            survey = AppsSurvey(LiveObjects(kube), spec.apps, declared, (), AppsRecord(), ownership)
            survey.run()
            settle_adoptions(project, spec, session.stack("apps").secrets(), survey)
        addresses = survey.adopted
    else:
        needed = {address for address, item in declared.objects.items() if item.if_missing}
        addresses = [address for address in declared.needs if address not in needed]
        notes.append("The apps are compared with the file once the cluster is adopted, before any of them is.")
    return Outcome([Change(spec.stack("apps"), address, "adopt") for address in addresses], {"notes": notes})

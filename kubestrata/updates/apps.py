"""The checks of the apps stack: before anything is registered, at the moment of a step, and after the last one."""

from collections.abc import Mapping
from typing import Any

from kubestrata.apps.ownership import Ownership, scope_objection
from kubestrata.apps.permissions import broken_promises
from kubestrata.apps.record import STAND_IN, AppsRecord
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.channel import ProgramReport, tell_cli
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.base.secrets import Secrets
from kubestrata.base.state import Snapshot
from kubestrata.drift.adoption import settle_adoptions
from kubestrata.drift.from_python import python_resources
from kubestrata.kube.live import LiveObjects
from kubestrata.kube.managers import become_sole_manager
from kubestrata.spec.declare import storage
from kubestrata.spec.declare.kinds import is_built_in
from kubestrata.spec.declare.model import address_of
from kubestrata.spec.load import Spec
from kubestrata.updates.situation import Log

_ACCESS_KINDS = ("Role", "RoleBinding", "ServiceAccount")
_GRANTING = ("role/", "clusterrole/", "rolebinding/", "clusterrolebinding/", "release/", "namespace/")


def survey_apps(spec: Spec, secrets: Secrets, saved: Snapshot, live: LiveObjects, owner: str) -> AppsSurvey:
    """Raises every refusal that can be known before anything is registered."""
    record = AppsRecord.read(saved)
    if record.describes_another(live.identity):
        raise Refused(
            f"the state of {spec.stack('apps')} describes another cluster than the one at {live.kube.server}. "
            f"If it was rebuilt, `kubestrata up {spec.name}` drops that state and installs everything again."
        )
    stand_ins = {each.name for each in saved.resources if each.type == STAND_IN}
    addresses = {each.name for each in saved.in_kubernetes if "/" in each.name} | stand_ins
    made = (each.outputs for each in python_resources(saved) if not each.type.endswith("Patch"))
    from_python = {address_of(each) for each in made if "metadata" in each}
    ownership = Ownership(owner, spec.apps.adopt)
    survey = AppsSurvey(live, spec.apps, spec.declare_in_order(), addresses, record, ownership, from_python, stand_ins)
    survey.run()
    settle_adoptions(spec, secrets, survey)
    return survey


def needs_owner_check(survey: AppsSurvey, address: str) -> bool:
    """True except for an account, role or binding in a namespace that this update makes, with no release before it."""
    item = survey.declared.objects.get(address)
    if not item or item.kind not in _ACCESS_KINDS or not is_built_in(item.body):
        return True
    namespace, needs = f"namespace/{item.namespace}", survey.declared.needs[address]
    is_there = namespace in survey.saved or namespace not in survey.declared.objects or namespace in survey.adopted
    return is_there or not needs.isdisjoint(survey.declared.releases)


def check_owner(survey: AppsSurvey, address: str, body: Mapping[str, Any]) -> None:
    if "name" in body.get("metadata", {}):
        _refuse(scope_objection(survey.live, body, insist=True) if address in survey.declared.objects else "")
        _refuse(survey.ownership.objection_now(survey.live, body))


def check_target(survey: AppsSurvey, body: Mapping[str, Any]) -> None:
    if survey.live.find(body) is None:
        raise Refused(f"there is no {address_of(body)} to patch. Correct the name, or say `after` what it appears.")


def check_contents(survey: AppsSurvey, address: str) -> None:
    _refuse(survey.removal.objection(address))


def _refuse(objection: str) -> None:
    if objection:
        raise Refused(objection)


def take_fields(survey: AppsSurvey, address: str) -> None:
    try:
        become_sole_manager(survey.live, survey.declared.objects[address])
    except KubestrataError as error:
        raise KubestrataError(f"{address}: {error}") from None


def verify(survey: AppsSurvey, log: Log) -> None:
    # A release of this very update may have brought a storage class that calls itself the default.
    if name := survey.apps.default_storage_class:
        for patch in storage.earlier_defaults(name, survey.live.kube.items(storage.CLASSES), ()):
            survey.live.kube.patch(f"{storage.CLASSES}/{patch.name}", patch.body)
    broken = "\n".join(broken_promises(survey.live, survey.apps.access))
    # The engine deletes only after the program has ended well, and a deletion may mend or break a promise.
    if any(address.startswith(_GRANTING) for address in survey.leaving):
        tell_cli(ProgramReport(verify_access=True))
        if broken:
            log.info(f"Before this update's deletions: {broken}")
    elif broken:
        raise KubestrataError(broken)

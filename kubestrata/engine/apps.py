"""Plans, applies and destroys the apps stack, which has no meaning without its cluster."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from kubestrata.apps.inputs import Inputs
from kubestrata.apps.permissions import broken_promises
from kubestrata.apps.record import AppsRecord
from kubestrata.base.channel import Orders, ProgramReport
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError, Unreachable
from kubestrata.base.state import Snapshot
from kubestrata.drift.applied import Applied
from kubestrata.engine.environment import owner
from kubestrata.engine.events import Change, Outcome
from kubestrata.engine.quiet import quiet_objects
from kubestrata.engine.session import Session
from kubestrata.engine.stack import Stack
from kubestrata.hosts.tunnel import usable_kubeconfig
from kubestrata.kube.client import Kube
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.model import Declared
from kubestrata.spec.strings import secret_keys
from kubestrata.updates.apps import survey_apps

_CHECKPOINTED = 50  # with at most this many objects, the state is saved after each step
_AT_ONCE = max(32, 4 * (os.cpu_count() or 1))  # the default of four steps per core leaves a small machine waiting
_REBUILT = "This is another cluster than the one that the apps were installed on, so their state is dropped."
_ANCHORS = ("::pulumi:providers:kubernetes::cluster", "::pulumi:index:Stash::record")


def plan_apps(session: Session, orders: Orders) -> Outcome:
    spec, cluster, stack = session.spec, session.stack("cluster"), session.stack("apps")
    with ThreadPoolExecutor() as pool:
        saved = pool.submit(stack.snapshot, decrypted=_has_secret_fields(spec.declared))
        outputs = cluster.snapshot(decrypted=True).stack_outputs
    if not (kubeconfig := usable_kubeconfig(spec, cluster.secrets(), outputs)):
        if spec.apps.adopted:
            return plan_adoption(session)
        return _without_the_engine(session, "create", spec.declare_in_order().needs)
    if spec.cluster.kubeconfig:  # the published kubeconfig may have expired
        orders = replace(orders, kubeconfig=(kubeconfig := existing_kubeconfig(spec, cluster.secrets())))
    with Kube(kubeconfig, directory=spec.root) as kube:
        live = LiveObjects(kube)
        if AppsRecord.read(saved.result()).describes_another(live.identity):
            return _without_the_engine(session, "create", spec.declare_in_order().needs, _REBUILT)
        inputs = Inputs(owner(session.project, spec.name), bool(outputs.get("sandbox")), stack.secrets().require)
        quiet = quiet_objects(saved.result(), spec.declared.objects, inputs, live)
    with _secrets_masked(session):
        return stack.preview(replace(orders, quiet=list(quiet)), exclude=list(quiet.values()))


def plan_adoption(session: Session) -> Outcome:
    """Makes the first plan with `apps.adopted`, while the cluster stack has no kubeconfig to give the engine."""
    spec = session.spec
    if not spec.cluster.kubeconfig:
        declared = spec.declare_in_order()
        needed = {address for address, item in declared.objects.items() if item.if_missing}
        note = "The apps are compared with the file once the cluster is adopted, before any of them is."
        return _without_the_engine(session, "adopt", [each for each in declared.needs if each not in needed], note)
    with Kube(existing_kubeconfig(spec, session.stack("cluster").secrets()), directory=spec.root) as kube:
        secrets, mark = session.stack("apps").secrets(), owner(session.project, spec.name)
        survey = survey_apps(spec, secrets, Snapshot(), LiveObjects(kube), mark)
    return _without_the_engine(session, "adopt", survey.adopted)


def up_apps(session: Session) -> Outcome:
    kubeconfig, stack = session.kubeconfig(), session.stack("apps")
    if _was_rebuilt(session, kubeconfig, AppsRecord.read(stack.snapshot())):
        say(_REBUILT)
        forget_cluster(stack)
    # The engine rewrites the whole state after each step, which a large stack skips. Our objects carry our mark, so
    # the next `up` finds them again after a killed run. Objects from the user's Python may carry no mark.
    is_large = len(session.spec.declared.objects) > _CHECKPOINTED and not session.spec.apps.python
    with _secrets_masked(session):
        outcome = stack.up(variables={"PULUMI_SKIP_CHECKPOINTS": "true"}, parallel=_AT_ONCE) if is_large else stack.up()
    if outcome.report.verify_access:
        with Kube(kubeconfig, directory=session.project.root) as kube:
            if broken := broken_promises(LiveObjects(kube), session.spec.apps.access):
                raise KubestrataError("\n".join(broken))
    return outcome


def destroy_apps(session: Session, *, cluster_goes_too: bool) -> Outcome:
    """`cluster_goes_too` is true when the machines, or the sandbox, are about to be deleted or reset."""
    stack = session.stack("apps")
    if not (saved := stack.snapshot()):
        return Outcome()
    outcome, record = Outcome(), AppsRecord.read(saved)
    Applied.read(saved, record.cluster)  # refuses a newer format, as reading the record does
    try:
        gone = cluster_goes_too or _was_rebuilt(session, session.kubeconfig(), record)
    except Unreachable as error:
        way_out = f"If it is gone for good, `pulumi stack rm --force {stack.name}` drops the state of its apps."
        raise Unreachable(f"{error}. {way_out}") from None
    if gone:
        # Whatever is in the cluster goes with it, and a finalizer without its controller would only hold that up.
        forget_cluster(stack)
    elif saved.in_kubernetes:
        # Unlike a destroy, an update to an empty stack gets the program's refusals and the current credentials.
        outcome = stack.up(Orders(empty_apps=True))
    outcome.changes += stack.destroy().changes
    return outcome


def _was_rebuilt(session: Session, kubeconfig: str, record: AppsRecord) -> bool:
    with Kube(kubeconfig, directory=session.project.root) as kube:
        return record.describes_another(LiveObjects(kube).identity)


def _without_the_engine(session: Session, action: str, addresses: Iterable[str], note: str = "") -> Outcome:
    spec = session.spec
    python = [f"What {file} adds is known once the cluster is up." for file in spec.apps.python]
    changes = [Change(spec.stack("apps"), address, action) for address in addresses]
    return Outcome(changes, ProgramReport(notes=[note, *python] if note else python))


def _has_secret_fields(declared: Declared) -> bool:
    return any(item.kind == "Secret" or secret_keys(item.body) for item in declared.objects.values())


@contextlib.contextmanager
def _secrets_masked(session: Session) -> Iterator[None]:
    """Masks secrets in errors: Helm and the API server quote rejected values, and the engine masks only its own."""
    try:
        yield
    except KubestrataError as error:
        text = str(error)
        if keys := session.spec.secret_keys("apps"):
            secrets = session.stack("apps").secrets()
            for value in filter(None, map(secrets.get, keys)):
                text = text.replace(value, "[secret]")
        raise KubestrataError(text) from None


def forget_cluster(stack: Stack) -> None:
    """Drops a cluster that is gone from the state. What the user's Python made elsewhere, such as DNS, stays known."""
    state = json.loads(stack.saved.pulumi("stack", "export"))
    state["deployment"].pop("pending_operations", None)
    gone: set[str] = set()
    kept = []
    for resource in state["deployment"].get("resources") or ():  # each comes after all that it refers to
        if resource["urn"].endswith(_ANCHORS) or resource.get("provider", "").rpartition("::")[0] in gone:
            gone.add(resource["urn"])
            continue
        for field in ("parent", "deletedWith"):
            if resource.get(field) in gone:
                del resource[field]
        for needs in (resource.get("dependencies"), *resource.get("propertyDependencies", {}).values()):
            if needs:
                needs[:] = [urn for urn in needs if urn not in gone]
        kept.append(resource)
    state["deployment"]["resources"] = kept
    stack.saved.pulumi("stack", "import", stdin=json.dumps(state))

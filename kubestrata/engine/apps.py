"""Plans, applies and destroys the apps stack, which has no meaning without its cluster."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from kubestrata.apps import EMPTY_VARIABLE, KUBECONFIG_VARIABLE, QUIET_VARIABLE
from kubestrata.apps.inputs import Inputs
from kubestrata.apps.permissions import broken_promises
from kubestrata.apps.record import AppsRecord
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError, Unreachable
from kubestrata.engine.adoption import plan_adoption
from kubestrata.engine.backend import Snapshot
from kubestrata.engine.environment import owner
from kubestrata.engine.events import Change, Outcome
from kubestrata.engine.forgetting import forget_cluster
from kubestrata.engine.quiet import quiet_objects
from kubestrata.engine.session import Session
from kubestrata.kube.client import Kube
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.model import Declared
from kubestrata.spec.declare.section import declare
from kubestrata.spec.strings import secret_keys

_CHECKPOINTED = 50  # objects, up to which each step is saved
_AT_ONCE = max(32, 4 * (os.cpu_count() or 1))  # the engine's own four steps a core leave a small machine waiting
_REBUILT = "This is another cluster than the one that the apps were installed on, so their state is dropped."


def plan_apps(session: Session) -> Outcome:
    spec, stack = session.spec, session.stack("apps")
    with ThreadPoolExecutor() as pool:
        saved = pool.submit(stack.saved.snapshot, decrypted=_has_secret_fields(_declared(session)))
        outputs = session.cluster_outputs()
    if not isinstance(kubeconfig := outputs.get("kubeconfig"), str):
        return plan_adoption(session) if spec.apps.adopted else _from_the_file(session)
    variables, snapshot = {}, saved.result() or Snapshot()
    if spec.cluster.kubeconfig:  # the published one may be the very one that has expired
        variables[KUBECONFIG_VARIABLE] = kubeconfig = existing_kubeconfig(spec, session.stack("cluster").secrets())
    with Kube(kubeconfig, directory=spec.root) as kube:
        if _describes_another(snapshot, live := LiveObjects(kube)):
            return _from_the_file(session, _REBUILT)
        inputs = Inputs(owner(session.project, spec.name), bool(outputs.get("sandbox")), stack.secrets().require)
        quiet = quiet_objects(snapshot, _declared(session).objects, inputs, live)
    with _secrets_masked(session), tempfile.NamedTemporaryFile("w") as file:
        json.dump(list(quiet), file)
        file.flush()
        return stack.preview(session.settings, variables | {QUIET_VARIABLE: file.name}, exclude=list(quiet.values()))


def up_apps(session: Session) -> Outcome:
    kubeconfig, stack = session.kubeconfig(), session.stack("apps")
    if _was_rebuilt(session, kubeconfig):
        say(_REBUILT)
        forget_cluster(stack)
    # The engine rewrites the whole state for each step. Every object carries our mark, so the next `up` finds those
    # of a killed one again; what the user's Python makes need not.
    is_large = len(_declared(session).objects) > _CHECKPOINTED and not session.spec.apps.python
    with _secrets_masked(session):
        outcome = stack.up({"PULUMI_SKIP_CHECKPOINTS": "true"}, parallel=_AT_ONCE) if is_large else stack.up()
    if outcome.report.get("verify_access"):
        with Kube(kubeconfig, directory=session.project.root) as kube:
            if broken := broken_promises(LiveObjects(kube), session.spec.apps.access):
                raise KubestrataError("\n".join(broken))
    return outcome


def destroy_apps(session: Session, *, cluster_goes_too: bool) -> Outcome:
    """`cluster_goes_too` is true when the machines, or the sandbox, are about to be deleted or reset."""
    stack = session.stack("apps")
    if not (resources := stack.resources()):
        return Outcome()
    outcome = Outcome()
    try:
        gone = cluster_goes_too or _was_rebuilt(session, session.kubeconfig())
    except Unreachable as error:
        way_out = f"If it is gone for good, `pulumi stack rm --force {stack.name}` drops the state of its apps."
        raise Unreachable(f"{error}. {way_out}") from None
    if gone:
        # Whatever is in the cluster goes with it, and a finalizer without its controller would only hold that up.
        forget_cluster(stack)
    elif any(resource["type"].startswith("kubernetes:") for resource in resources):
        # As an update to nothing, it has the program's refusals and the current credentials.
        outcome = stack.up({EMPTY_VARIABLE: str(os.getpid())})
    outcome.changes += stack.destroy().changes
    return outcome


def _was_rebuilt(session: Session, kubeconfig: str) -> bool:
    with Kube(kubeconfig, directory=session.project.root) as kube:
        return _describes_another(session.stack("apps").saved.snapshot() or Snapshot(), LiveObjects(kube))


def _describes_another(snapshot: Snapshot, live: LiveObjects) -> bool:
    return AppsRecord.read(snapshot.outputs("record").get("input")).describes_another(live.identity)


def _declared(session: Session) -> Declared:
    spec = session.spec
    return spec.declared or declare(spec.apps, spec.root, spec.scope)


def _has_secret_fields(declared: Declared) -> bool:
    return any(item.kind == "Secret" or secret_keys(item.body) for item in declared.objects.values())


def _from_the_file(session: Session, *notes: str) -> Outcome:
    spec = session.spec
    changes = [
        Change(spec.stack("apps"), address, "create") for address in declare(spec.apps, spec.root, spec.scope).needs
    ]
    python = [f"What {file} adds is known once the cluster is up." for file in spec.apps.python]
    return Outcome(changes, {"notes": [*notes, *python]})


@contextlib.contextmanager
def _secrets_masked(session: Session) -> Iterator[None]:
    """Helm and the API server quote a value that they reject, and the engine masks only the stack's own secrets."""
    try:
        yield
    except KubestrataError as error:
        text = str(error)
        if keys := session.spec.secret_keys("apps"):
            secrets = session.stack("apps").secrets()
            for value in filter(None, map(secrets.get, keys)):
                text = text.replace(value, "[secret]")
        raise KubestrataError(text) from None

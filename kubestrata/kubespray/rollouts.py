"""Finds the add-ons whose ConfigMap changes while their pods, which read it only at their start, stay."""

import re
from collections.abc import Iterator
from pathlib import Path

from kubestrata.kubespray.host_change import HostChange, PaperRun
from kubestrata.kubespray.sketch import GAP, sketch
from kubestrata.kubespray.traces import APPLYING_ROLES, identity

# Cilium comes from a chart, which the roles do not show.
_OF_CILIUM = ("daemonsets/kube-system/cilium", "deployments/kube-system/cilium-operator")


def stale_workloads(host: HostChange, old: PaperRun, new: PaperRun) -> Iterator[str]:
    """Yields each as plural/namespace/name. `old` and `new` are runs of one task."""
    task, tasks = new.task, host.tasks
    source = Path(str(new.argument("src") or new.item)).name
    files = [file for file in task.templates if file.name == source and host.causes(tasks.words_in(file))]
    if not files or not task.role.startswith(APPLYING_ROLES):
        return
    if task.role == "network_plugin/cilium":
        yield from _OF_CILIUM if "values" in source else ()
        return

    def documents(file: Path) -> tuple[list[str], list[str]]:
        before, after = (re.split(r"(?m)^\W?---", sketch(tasks.text(file), run.scope)) for run in (old, new))
        return before, after

    before, after = documents(files[0])
    # If nothing shows a change, it lies in a gap.
    changed = [each for each in after if each not in before] or [each for each in after if GAP in each]
    for kind, _, name in (identity(each) for each in changed if not re.search(r"(?m)^ *reload$", each)):
        users = files[0].parent.glob("*.j2") if kind == "ConfigMap" else ()
        for file in (file for file in users if re.search(r"kind: (DaemonSet|Deployment)", tasks.text(file))):
            before, after = documents(file)
            for document in (each for each in after if each in before):
                workload, namespace, title = identity(document)
                uses = re.search(
                    rf"""(?i)configMap\w*:\n(.*\n)?\W*name: ["']?{re.escape(name)}["']?$""", document, re.M
                )
                if uses and workload in ("DaemonSet", "Deployment") and GAP not in title + namespace:
                    yield f"{workload.lower()}s/{namespace or 'default'}/{title}"

"""Takes a cluster that is gone out of the apps' state."""

import json

from kubestrata.engine.stack import Stack

_ANCHORS = ("::pulumi:providers:kubernetes::cluster", "::pulumi:index:Stash::record")


def forget_cluster(stack: Stack) -> None:
    """Deletes nothing. What the user's Python made elsewhere, such as DNS records, still exists and stays known."""
    state = json.loads(stack.pulumi("stack", "export"))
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
    stack.pulumi("stack", "import", stdin=json.dumps(state))

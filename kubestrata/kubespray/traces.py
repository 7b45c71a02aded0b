"""What a task leaves behind that goes on working once the task no longer runs."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from kubestrata.base.data import listed
from kubestrata.kubespray.host_change import PaperRun
from kubestrata.spec.kubespray.templates import Unresolved, is_template

Kind = Literal["file", "line", "service", "sysctl", "manifest", "object", "task"]

APPLYING_ROLES = ("kubernetes-apps/", "network_plugin/")
# Programs read all that is in these folders. Any other file does nothing once no setting names it.
_READ_WHOLE = re.compile(r"(?<!bash_completion)(?<!modules-load)\.d/|/manifests/")
_MAKES_OBJECTS = re.compile(r"apply_stdin|ctl\b.* (apply|annotate|patch) |/cilium ")
# The lines of a manifest's template that decide which objects it has. The rest may need a node's facts.
_OUTLINE = re.compile(r"(?s:\{%.*?%\})|^(?:---|kind:|  name:|  namespace:).*", re.MULTILINE)
_MOST = 20


@dataclass(frozen=True)
class Trace:
    kind: Kind
    where: str
    what: str = ""


def traces(run: PaperRun) -> Iterator[Trace]:
    task = run.task
    if removes(run):
        return
    if task.module in ("template", "copy"):
        path = str(run.argument("dest"))
        if _READ_WHOLE.search(path):
            yield Trace("file", path)
        elif task.role.startswith(APPLYING_ROLES) and re.search(r"\.ya?ml$", path) and not is_template(path):
            yield Trace("manifest", path)
    elif task.module in ("lineinfile", "blockinfile", "ini_file"):
        yield Trace("line", str(run.argument("path", "dest")), str(run.argument("option", "regexp", "marker", "line")))
    elif task.module in ("service", "systemd", "systemd_service") and "enabled" in task.args:
        yield Trace("service", str(run.argument("name")), "enabled" if run.argument("enabled") else "disabled")
    elif task.module == "sysctl":
        yield Trace("sysctl", str(run.argument("name")))
    elif task.module in ("kube", "helm") or _MAKES_OBJECTS.search(" ".join(str(task.args.get("cmd")).split())):
        item = run.item
        if isinstance(item, dict):
            item = next((item[key] for key in ("file", "name", "router_id") if key in item), None)
        yield Trace("task", task.role, task.name if item is None else str(item))


def removes(run: PaperRun) -> bool:
    return run.argument("state") in ("absent", "stopped") and "enabled" not in run.task.args


def removed(run: PaperRun) -> str | None:
    return str(run.argument("path", "dest", "name")) if removes(run) else None


def objects(run: PaperRun, text: str) -> set[Trace] | None:
    """The objects that a template comes to, or None if that cannot be told. `kubectl apply` deletes none."""
    if not run.task.role.startswith(APPLYING_ROLES):
        return None
    outline = re.sub(r"(?<=\{%)-|-(?=%\})", "", "\n".join(_OUTLINE.findall(text)))
    try:
        documents = re.split(r"(?m)^---", str(run.scope.render(outline)))
    except Unresolved:
        return None
    return {
        Trace("object", run.task.role, f"{kind} {namespace}{'/' * bool(namespace)}{name}")
        for kind, namespace, name in map(identity, documents)
        if kind and name
    }


def identity(document: str) -> tuple[str, str, str]:
    """An object's kind, namespace and name, from a manifest that need not be valid YAML."""
    fields = dict(reversed(re.findall(r"(?m)^(kind|  name|  namespace): *[\"']?([^\s\"']+)", document)))
    return fields.get("kind", ""), fields.get("  namespace", ""), fields.get("  name", "")


def advice(left: Iterable[Trace]) -> Iterator[str]:
    """Says what stays, in words from which it can be undone by hand."""
    kinds: dict[Kind, list[Trace]] = {}
    for trace in sorted(left, key=lambda trace: (trace.where, trace.what)):
        kinds.setdefault(trace.kind, []).append(trace)

    def places(kind: Kind) -> str:
        return listed(dict.fromkeys(trace.where for trace in kinds[kind]), _MOST)

    if "task" in kinds:
        yield f"what the role {places('task')} installed stays in the cluster"
    if "object" in kinds:
        yield f"these objects stay in the cluster: {listed((trace.what for trace in kinds['object']), _MOST)}"
    elif "manifest" in kinds:
        folder = posixpath.commonpath([trace.where for trace in kinds["manifest"]])
        files = folder if "/addons/" in folder else places("manifest")
        yield f"`kubectl delete -f` on the first control-plane node removes the objects of {files}, with any data"
    if "file" in kinds:
        yield f"{places('file')} stays on the nodes"
    if "line" in kinds:
        yield f"kubespray's lines stay in {places('line')}, on the nodes that have it"
    if "sysctl" in kinds:
        yield f"the sysctl {places('sysctl')} stays set, also in /etc/sysctl.d"
    for trace in kinds.get("service", ()):
        yield f"the unit {trace.where} stays {trace.what}"

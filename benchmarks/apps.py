"""Times kubestrata beside OpenTofu on one API server, for 1, 25 and 250 teams and one Helm release.

On an idle machine: python -m benchmarks.apps [TEAMS ...]
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import psutil

from kubestrata.base.layout import EXAMPLES
from kubestrata.sandbox.plane import ControlPlane
from tests.support.project import Site
from tests.support.tofu import Tofu

RUNS = 3
STYLES = ("for_each", "flat")
RULE = {"api_groups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list", "create"]}
TEAM = Template("""
resource "kubernetes_namespace_v1" "$label" {
  $loop
  metadata {
    name   = $name
    labels = { owner = $name }
  }
}
resource "kubernetes_service_account_v1" "$label" {
  $loop
  metadata {
    name      = "deployer"
    namespace = kubernetes_namespace_v1.$own.metadata[0].name
  }
}
resource "kubernetes_role_v1" "$label" {
  $loop
  metadata {
    name      = "deploy"
    namespace = kubernetes_namespace_v1.$own.metadata[0].name
  }
  rule {
    api_groups = ["apps"]
    resources  = ["deployments"]
    verbs      = ["get", "list", "create"]
  }
}
resource "kubernetes_role_binding_v1" "$label" {
  $loop
  metadata {
    name      = "deploy"
    namespace = kubernetes_namespace_v1.$own.metadata[0].name
  }
  role_ref {
    api_group = "rbac.authorization.k8s.io"
    kind      = "Role"
    name      = kubernetes_role_v1.$own.metadata[0].name
  }
  subject {
    kind      = "ServiceAccount"
    name      = "deployer"
    namespace = kubernetes_namespace_v1.$own.metadata[0].name
  }
}
""")
RELEASE = Template("""
resource "helm_release" "hello" {
  name      = "hello"
  namespace = kubernetes_namespace_v1.$own.metadata[0].name
  chart     = "./hello"
  wait      = false
}
""")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cluster_file(teams: int) -> dict[str, Any]:
    names = [f"ours-{teams}-{n}" for n in range(teams)]
    contents = {"service_accounts": {"deployer": None}, "roles": {"deploy": [RULE]}}
    apps = {
        "namespaces": {name: {"labels": {"owner": f"team-{n}"}, **contents} for n, name in enumerate(names)},
        "access": {n: {"service_accounts": [f"{n}/deployer"], "role": "deploy", "namespaces": [n]} for n in names},
        "releases": {"hello": {"chart": "./charts/hello", "namespace": names[0], "wait": False}},
    }
    return dict(json.loads(json.dumps({"cluster": {"kubeconfig": "admin.kubeconfig"}, "apps": apps})))  # no aliases


def module(teams: int, style: str) -> str:
    """With `for_each`, as most would write it; or `flat`, a block for each object, which Tofu is fastest with."""
    names = [f"{style.replace('_', '-')}-{teams}-{n}" for n in range(teams)]
    if style == "flat":
        blocks = (TEAM.substitute(label=name, loop="", name=f'"{name}"', own=name) for name in names)
        return "".join(blocks) + RELEASE.substitute(own=names[0])
    loop = f"for_each = toset({json.dumps(names)})"
    team = TEAM.substitute(label="team", loop=loop, name="each.key", own="team[each.key]")
    return team + RELEASE.substitute(own=f'team["{names[0]}"]')


def run(argv: Sequence[str], folder: Path, env: Mapping[str, str], code: int = 0, *, weigh: bool = False) -> Cost:
    """With `weigh`, also the peak of the whole process tree's resident memory, which takes time of its own."""
    peak, start = 0, time.monotonic()
    child = psutil.Popen(argv, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def watch() -> None:
        nonlocal peak
        while child.returncode is None:
            try:
                peak = max(peak, sum(each.memory_info().rss for each in (child, *child.children(recursive=True))))
            except psutil.Error:
                continue
            time.sleep(0.01)

    if weigh:
        threading.Thread(target=watch, daemon=True).start()
    output = child.communicate()[0]
    if child.returncode != code:
        raise SystemExit(f"{argv} exited {child.returncode}, not {code}:\n{output[-3000:]}")
    return Cost(time.monotonic() - start, peak / 1e6)


def empty_program(site: Site) -> float:
    folder = site.root.parent / "empty"
    folder.mkdir()
    (folder / "Pulumi.yaml").write_text("name: empty\nruntime: python\n")
    (folder / "__main__.py").write_text("import pulumi\n")
    site.shell("pulumi", "-C", folder, "stack", "init", "empty")
    argv = ["pulumi", "preview", "--refresh", "--stack", "empty"]
    return statistics.median(run(argv, folder, site.environment | site.exports).seconds for _ in range(RUNS))


def measure(teams: int, folder: Path, plane: ControlPlane) -> dict[str, float]:
    site = Site.create(folder / "site")
    site.copy_examples("charts/hello")
    kubeconfig = site.write("admin.kubeconfig", plane.kubeconfig)
    site.write("clusters/lab.yaml", cluster_file(teams))
    tofus = {style: Tofu(folder / style).connect(kubeconfig) for style in STYLES}
    for style, tofu in tofus.items():
        shutil.copytree(EXAMPLES / "charts/hello", tofu.folder / "hello")
        (tofu.folder / "main.tf").write_text(module(teams, style))
        tofu.run("validate")

    def ours(*arguments: str, code: int = 0, weigh: bool = False) -> Cost:
        return run(site.argv(*arguments), site.root, site.environment, code, weigh=weigh)

    def theirs(style: str, *arguments: str, code: int = 0) -> float:
        return run(tofus[style].argv(*arguments), folder, tofus[style].environment, code).seconds

    def checks(code: int, suffix: str) -> dict[str, float]:
        return {
            **{f"{style} plan{suffix}": theirs(style, "plan", "-detailed-exitcode", code=code) for style in STYLES},
            f"plan{suffix}": ours("plan", "--detailed-exitcode", code=code).seconds,
            f"drift{suffix}": ours("drift", code=code).seconds,
            f"validate{suffix}": ours("validate").seconds,
        }

    ours("validate")
    found = {"up": ours("up", "--yes").seconds}
    found |= {f"{style} apply": theirs(style, "apply", "-auto-approve") for style in STYLES}
    rounds = [checks(0, "") for _ in range(RUNS)]
    found |= {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    found["drift MB"] = ours("drift", weigh=True).megabytes
    for side in ("ours", "for-each", "flat"):
        site.shell("kubectl", "--kubeconfig", kubeconfig, "label", "ns", f"{side}-{teams}-0", "owner=x", "--overwrite")
    found |= checks(2, ", changed")
    found["empty"] = empty_program(site)
    print(f"{teams} teams, at load {os.getloadavg()[0]:.1f}: {json.dumps(found)}", file=sys.stderr, flush=True)
    return found


# Ours, and what it is held against.
ROWS = {
    "`drift`": ("drift", "plan"),
    "`plan`": ("plan", "plan"),
    "`drift`, one label changed": ("drift, changed", "plan, changed"),
    "`plan`, one label changed": ("plan, changed", "plan, changed"),
    "First `up --yes`": ("up", "apply"),
    "`validate`": ("validate", "plan"),
}


def tables(results: Mapping[int, Mapping[str, float]]) -> str:
    head = ["Teams", "Command", "Ours", *(f"Tofu, {style}" for style in STYLES), *(f"Ratio, {s}" for s in STYLES)]
    table = [head, ["---"] * len(head)]
    for teams, found in results.items():
        for title, (ours, theirs) in ROWS.items():
            times = [found[ours], *(found[f"{style} {theirs}"] for style in STYLES)]
            table.append(
                [str(teams), title, *(f"{t:.2f} s" for t in times), *(f"{times[0] / t:.2f}" for t in times[1:])]
            )
    notes = (
        f"{n} teams: drift peaks at {r['drift MB']:.0f} MB; an empty preview takes {r['empty']:.2f} s"
        for n, r in results.items()
    )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in table), "", *notes])


def main() -> None:
    sizes = [int(each) for each in sys.argv[1:]] or [1, 25, 250]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as scratch:
        plane = ControlPlane(Path(scratch, "plane"))
        try:
            plane.start_all("1.33.4")
            results = {teams: measure(teams, Path(scratch, str(teams)), plane) for teams in sizes}
        finally:
            plane.remove()
    print(tables(results))


if __name__ == "__main__":
    main()

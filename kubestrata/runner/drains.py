"""Drains, ours and kubespray's, and the stop when one does not end."""

import subprocess
from collections.abc import Sequence

from kubestrata import toolchain
from kubestrata.ansible.process import Played
from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError
from kubestrata.kube.budgets import blocking_budgets
from kubestrata.kube.client import Kube
from kubestrata.lifecycle.state import Member
from kubestrata.runner import nodes
from kubestrata.runner.live import LiveCluster

# The last failure of a host whose drain failed, in upgrade-cluster.yml and in remove-node.yml.
FAILING_TASKS = ("Fail after rescue", "Drain node except daemonsets resource")


def variables(live: LiveCluster, kube: Kube, drained: Sequence[Member]) -> dict[str, object]:
    """kubespray's variables for its drains. It repeats a failed one three times, which against a budget only waits."""
    is_declared = any("drain_retries" in live.record.target.variables(member) for member in drained)
    is_held = any(blocking_budgets(kube, [live.node_name(member) for member in drained]))
    return {"drain_retries": 0} if is_held and not is_declared else {}


def require_played(live: LiveCluster, members: Sequence[Member], played: Played, claimed: Sequence[str]) -> None:
    """Stops unless the playbook went through on `claimed`. If it failed in a drain, lifts our cordons first."""
    if stuck := [failure.host for failure in played.failures if failure.task.endswith(FAILING_TASKS)]:
        raise _stop(live, members, stuck, claimed, f"log: {played.log}")
    played.require(claimed)


def drain(live: LiveCluster, members: Sequence[Member], name: str) -> None:
    file = live.playbooks.folder / "kubeconfig"
    file.write_text(live.working_kubeconfig(members), encoding="utf-8")
    flags = ["--ignore-daemonsets", "--delete-emptydir-data", "--force", f"--cache-dir={file}.cache"]
    flags += [f"--kubeconfig={file}", f"--timeout={live.record.options.drain_timeout}s"]
    argv = [str(toolchain.ensure("kubectl")), "drain", *live.node_names([name]), *flags]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise _stop(live, members, [name], [name], "".join(done.stderr.strip().splitlines()[-1:]))


def _stop(
    live: LiveCluster, members: Sequence[Member], stuck: Sequence[str], claimed: Sequence[str], detail: str
) -> KubestrataError:
    with live.kube(members) as kube:
        nodes.release_cordons(kube, live.node_names(claimed))
        budgets = list(blocking_budgets(kube, live.node_names(stuck)))
    way = "Add a replica or relax the budget" if budgets else "Free its pods"
    lines = "".join(f"\n  {line}" for line in (*budgets, detail))
    return KubestrataError(
        f"{listed(stuck)} could not be drained, and kubestrata's cordon is lifted.{lines}\n"
        f"{way}, or raise upgrade.drain_timeout. Then run `{live.again}` again; it carries on."
    )

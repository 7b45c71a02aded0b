"""The routes about tasks."""

import time

from tests.proxmox.simulator.routing import may, require, route


def _task_row(task):
    number = int(task.upid.split(":")[2], 16)
    row = {"upid": task.upid, "node": task.host, "type": task.kind, "id": task.subject, "starttime": task.started}
    return row | {"user": task.user.partition("!")[0], "pid": number, "pstart": number}


def _may_see(pve, task):
    return task.user == pve.access.caller or may(pve, f"/nodes/{task.host}", "Sys.Audit")


@route("GET", "/nodes/{node}/tasks")
def tasks(pve, node, source="archive", vmid=None, limit="50"):
    if source == "active":
        pve.asked_for_tasks.set()
    return [
        _task_row(task) | ({"status": task.outcome} if task.outcome else {"status": "RUNNING", "user": task.user})
        for task in reversed(pve.tasks.values())
        if task.host == node and _may_see(pve, task) and vmid in (None, task.subject)
        if source in ("all", "archive" if task.outcome else "active")
    ][: int(limit)]


def _task(pve, node, upid):
    if not _may_see(pve, pve.tasks[upid]):
        require(pve, f"/nodes/{node}", "Sys.Audit")
    return pve.tasks[upid]


@route("GET", "/nodes/{node}/tasks/{upid}/status")
def task_status(pve, node, upid):
    task = _task(pve, node, upid)
    # The provider polls once a second; a moment's grace spares every quick task that second.
    pve.lock.release()
    deadline = time.monotonic() + 0.3
    while not task.outcome and time.monotonic() < deadline:
        time.sleep(0.002)
    pve.lock.acquire()
    state = {"status": "stopped", "exitstatus": task.outcome} if task.outcome else {"status": "running"}
    return _task_row(task) | state


@route("GET", "/nodes/{node}/tasks/{upid}/log")
def task_log(pve, node, upid, start=None, limit=None):
    outcome = _task(pve, node, upid).outcome
    return [{"n": 1, "t": "TASK OK" if outcome == "OK" else f"TASK ERROR: {outcome}"}]

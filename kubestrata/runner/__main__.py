"""The command resource's script. The job comes on standard input; the stack's outputs go to standard output."""

import contextlib
import json
import os
import sys
import threading
import time
from pathlib import Path

import psutil

from kubestrata.base.channel import FAILURE_MARK, to_cli
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import Secrets
from kubestrata.base.startup import be_quick


def _callers() -> list[psutil.Process]:
    """Returns the provider, engine and CLI processes. If one ends, nobody would record what this run does."""
    parents, channel = psutil.Process().parents(), to_cli()
    engine = next((index for index, parent in enumerate(parents) if parent.name() == "pulumi"), 0)
    return parents[: engine + 1] + [parent for parent in parents if channel and parent.pid == channel.cli_pid]


def _end_with(callers: list[psutil.Process]) -> None:
    with contextlib.suppress(psutil.Error):
        while all(caller.is_running() and caller.status() != psutil.STATUS_ZOMBIE for caller in callers):
            time.sleep(0.5)
    os._exit(1)  # the guardian ends Ansible


def main() -> None:
    be_quick()
    from kubestrata.lifecycle.restoration import REBUILD_VARIABLE
    from kubestrata.runner.job import CLUSTER_ID_VARIABLE, OWNER_VARIABLE, Job
    from kubestrata.runner.live import open_live
    from kubestrata.runner.update import run_update
    from kubestrata.spec.project import Project

    threading.Thread(target=_end_with, args=(_callers(),), daemon=True).start()
    try:
        job = Job.from_command(sys.stdin.read(), os.environ[CLUSTER_ID_VARIABLE])
        again = "restore" if REBUILD_VARIABLE in os.environ else "up"
        project = Project(Path.cwd()) if OWNER_VARIABLE in os.environ else Project.find(Path.cwd())
        with open_live(project, job, Secrets(job.record.cluster), say, again) as live:
            outputs = run_update(live)
    except KubestrataError as error:
        sys.exit(f"{FAILURE_MARK}\n{error}")
    print(json.dumps(outputs))


main()

"""A TCP balancer in the control namespace, as a stable address for the API servers."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

import psutil

from tests.testhosts.commands import spawn, wait_for
from tests.testhosts.network import GATEWAY, Namespace

PORT = 6443
CONFIG = """
load_module {packages}/usr/lib/nginx/modules/ngx_stream_module.so;
daemon off;
master_process off;
pid {pid_file};
events {{}}
stream {{
    upstream api {{ {servers} }}
    server {{ listen {address}:{port}; proxy_pass api; proxy_connect_timeout 1s; proxy_timeout 1h; }}
}}
"""


def start(control: Namespace, packages: Path, workdir: Path, addresses: Sequence[str]) -> None:
    """Start the balancer, in place of any earlier one."""
    config, pid_file, log = (workdir / f"balancer.{suffix}" for suffix in ("conf", "pid", "log"))
    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        earlier = psutil.Process(int(pid_file.read_text()))
        if str(config) in earlier.cmdline():
            earlier.kill()
    wait_for(lambda: not control.listens(GATEWAY, PORT), "the balancer's port to be free", 10)
    # Without max_fails=0, a server that was down a moment ago would be shunned while kubeadm waits for it.
    servers = " ".join(f"server {address}:{PORT} max_fails=0;" for address in addresses)
    config.write_text(CONFIG.format(packages=packages, pid_file=pid_file, servers=servers, address=GATEWAY, port=PORT))
    spawn([*control.wrap(), packages / "usr/sbin/nginx", "-e", "stderr", "-c", config], log)
    wait_for(lambda: control.listens(GATEWAY, PORT), f"the balancer (see {log})", 10)

"""Chooses loopback ports for programs that bind them later."""

import contextlib
import random
import socket
from collections.abc import Iterator

from kubestrata.base.errors import KubestrataError

# The kernel hands out ports from 32768 on to anyone, so one of those may be gone before it is bound, or after a reboot.
PORTS = range(22000, 30000)


def free_ports() -> Iterator[int]:
    """Each is free when it is yielded, and comes once."""
    for port in random.SystemRandom().sample(PORTS, len(PORTS)):
        with contextlib.suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port
    raise KubestrataError(f"no port from {PORTS[0]} to {PORTS[-1]} is free on 127.0.0.1. Check that loopback is up.")

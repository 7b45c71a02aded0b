import socket

import pytest

from kubestrata.base import ports
from kubestrata.base.errors import KubestrataError


def test_the_ports_lie_below_those_that_the_kernel_hands_out():
    with socket.create_server(("127.0.0.1", 0)) as anyones:
        assert next(ports.free_ports()) <= ports.PORTS[-1] < anyones.getsockname()[1]


def test_a_taken_port_is_passed_over_and_a_free_one_comes_once(monkeypatch):
    found = ports.free_ports()
    taken, free = next(found), next(found)
    monkeypatch.setattr(ports, "PORTS", [taken, free])
    with socket.create_server(("127.0.0.1", taken)):
        found = ports.free_ports()
        assert next(found) == free
        with pytest.raises(KubestrataError, match=f"no port from {taken} to {free} is free"):
            next(found)

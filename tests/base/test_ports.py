import socket

import pytest

from kubestrata.base import ports
from kubestrata.base.errors import KubestrataError
from kubestrata.sandbox.plane import ControlPlane


def test_a_sandbox_takes_no_port_that_the_kernel_hands_out(tmp_path):
    (plane := ControlPlane(tmp_path)).prepare()
    chosen = {plane.port(name) for name in ("etcd", "peer", "api")}
    assert (len(chosen), max(chosen) < 32768) == (3, True)


def test_a_taken_port_is_passed_over_and_a_free_one_comes_once(monkeypatch):
    found = ports.free_ports()
    taken, free = next(found), next(found)
    monkeypatch.setattr(ports, "PORTS", [taken, free])
    with socket.create_server(("127.0.0.1", taken)):
        found = ports.free_ports()
        assert next(found) == free
        with pytest.raises(KubestrataError, match=f"no port from {taken} to {free} is free"):
            next(found)

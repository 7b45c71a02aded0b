"""SSH's control sockets fit under any temporary folder, and are nobody else's."""

import tempfile

import pytest

from kubestrata.base import guardian, sockets
from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import Secrets
from kubestrata.hosts import ssh
from tests.support.sshd import Hosts


@pytest.fixture
def long(tmp_path):
    """A short link to a long folder, as /var is on a Mac."""
    (tmp_path / ("x" * 100)).mkdir()
    (tmp_path / "link").symlink_to("x" * 100)
    return tmp_path / "link"


def test_ssh_shares_a_connection_under_a_long_temporary_folder(long, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    with Hosts(tmp_path / "hosts") as hosts:
        host = hosts.add("n1", "127.0.0.1")
        monkeypatch.setenv(ssh.KEY_VARIABLE, str(hosts.private_key))
        with guardian.guarded_folder() as folder:
            place = guardian.control_sockets(folder)
            assert len(f"{place.resolve()}/{'0' * 10}.{'0' * 16}") <= 103
            assert place.stat().st_mode & 0o777 == 0o700
            flags = ["-S", str(place / ("0" * 10)), "-o", "ControlMaster=auto", "-o", "ControlPersist=1m"]
            target = ssh.Target("n1", host.address, host.port, "ops")
            argv = ssh.write_access(folder, None, {}, Secrets("x")).command(target, *flags, trust_new=True)
            assert [ssh.run_ssh([*argv, "true"]).returncode for _ in "ab"] == [0, 0]
            assert len(host.connections) == 1
        assert not place.exists()


@pytest.mark.parametrize("make", [lambda path: path.symlink_to("."), lambda path: (path.mkdir(), path.chmod(0o777))])
def test_a_folder_that_others_can_reach_is_refused(long, make):
    make(place := sockets.place(long))
    try:
        with pytest.raises(KubestrataError, match="not a folder of yours alone"):
            sockets.private_folder(long)
    finally:
        place.unlink() if place.is_symlink() else place.rmdir()

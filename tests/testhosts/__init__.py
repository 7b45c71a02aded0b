"""Throw-away systemd hosts on this machine, for running real kubespray. See docs/test-hosts.md."""

from tests.testhosts.bed import Testbed
from tests.testhosts.cloud import Machine
from tests.testhosts.commands import BedError
from tests.testhosts.host import Host
from tests.testhosts.sources import KUBERNETES_VERSIONS, upgrade_pair

__all__ = ["KUBERNETES_VERSIONS", "BedError", "Host", "Machine", "Testbed", "upgrade_pair"]

"""A stateful stand-in for the part of the Proxmox VE API that kubestrata and its provider use.

A path, method or parameter that it does not model is an error, never a silent success.
"""

from tests.proxmox.simulator.model import Failure, Simulator
from tests.proxmox.simulator.seed import seed
from tests.proxmox.simulator.server import serve

__all__ = ["Failure", "Simulator", "seed", "serve"]

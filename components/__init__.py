"""kubestrata's components, for any Pulumi Python program. docs/library.md shows how they are used."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubestrata.components.apps import Apps, AppsArgs
    from kubestrata.components.arguments import read_cluster_file
    from kubestrata.components.cluster import Cluster, ClusterArgs
    from kubestrata.components.machines import Machines, MachinesArgs

__all__ = ["Apps", "AppsArgs", "Cluster", "ClusterArgs", "Machines", "MachinesArgs", "read_cluster_file"]


def __getattr__(name: str) -> object:
    """Each component brings a provider's SDK with it, which a program without that component need not wait for."""
    if name not in __all__:
        raise AttributeError(name)
    module = "arguments" if name == "read_cluster_file" else name.removesuffix("Args").lower()
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)

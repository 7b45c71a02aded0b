"""Picks a stack's program from the stack's name."""

import importlib
from pathlib import Path

import pulumi

from kubestrata.backend import copies
from kubestrata.base import sdk
from kubestrata.base.channel import cli_orders, running_engine, to_cli
from kubestrata.base.errors import KubestrataError
from kubestrata.base.interrupts import end_quietly_if_interrupted
from kubestrata.base.secrets import in_namespace
from kubestrata.components.component import without_traceback
from kubestrata.spec import misplaced, requests
from kubestrata.spec.load import LAYERS, load
from kubestrata.spec.project import Project
from kubestrata.stacks.context import Context


def run() -> None:
    sdk.stop_tracing()
    end_quietly_if_interrupted()
    with without_traceback():
        _declare(pulumi.get_stack())


def _declare(stack: str) -> None:
    name, _, layer = stack.rpartition("-")
    if not name or layer not in (*LAYERS, requests.SUFFIX):
        raise KubestrataError(
            f"the stack {stack} is not named <cluster>-cluster or <cluster>-apps, nor <name>-vm. Rename it."
        )
    project = Project.find(Path.cwd())
    if not to_cli() and not pulumi.runtime.is_dry_run():
        copies.keep_after(project, running_engine())
    asked = in_namespace(sdk.configuration(), requests.NAMESPACE)
    if layer == requests.SUFFIX:
        importlib.import_module(f"{__name__}.request").build(project, stack, asked)
        return
    if "address" in asked:
        raise KubestrataError(
            f"{stack} has the configuration request:address, but only its file describes a cluster. "
            "Remove the key; a requested VM gets a stack of its own, named <name>-vm."
        )
    spec = load(project, name, cli_orders(is_preview=pulumi.runtime.is_dry_run()).settings)
    misplaced.require_none(spec, pulumi.get_project(), sdk.configuration())
    importlib.import_module(f"{__name__}.{layer}").build(Context.of(project, spec))

"""Picks a stack's program from the stack's name."""

import importlib
import json
import os
from pathlib import Path

import pulumi

from components.thrift import be_thrifty
from kubestrata.base.channel import SETTINGS_VARIABLE
from kubestrata.base.errors import KubestrataError
from kubestrata.spec import requests
from kubestrata.spec.load import LAYERS, load
from kubestrata.spec.project import Project
from stacks.context import Context, stack_secrets


def run() -> None:
    be_thrifty()
    try:
        _declare(pulumi.get_stack())
    except KubestrataError as error:
        raise pulumi.RunError(str(error)) from None


def _declare(stack: str) -> None:
    name, _, layer = stack.rpartition("-")
    if not name or layer not in (*LAYERS, requests.SUFFIX):
        raise KubestrataError(
            f"the stack {stack} is not named <cluster>-cluster or <cluster>-apps, nor <name>-vm. Rename it."
        )
    project = Project.find(Path.cwd())
    asked = requests.request_values(pulumi.runtime.config.get_config_env() | pulumi.runtime.config.CONFIG.get())
    if layer == requests.SUFFIX:
        importlib.import_module("stacks.request").build(project, stack, asked)
        return
    if "address" in asked:
        raise KubestrataError(
            f"{stack} has the configuration request:address, but only its file describes a cluster. "
            "Remove the key; a requested VM gets a stack of its own, named <name>-vm."
        )
    # What-if settings are for previews alone: a variable left in a shell must never be applied.
    settings = json.loads(os.environ.get(SETTINGS_VARIABLE, "[]")) if pulumi.runtime.is_dry_run() else []
    spec = load(project, name, settings)
    importlib.import_module(f"stacks.{layer}").build(Context(project, spec, stack_secrets(name)))

"""Runs a function of ours as one of the engine's hooks."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pulumi

# Hooks get their own pool: the event loop's threads may all be waiting for resources that wait for a hook.
_WORKERS = ThreadPoolExecutor(64)


def hook(
    name: str, action: Callable[[pulumi.ResourceHookArgs], object], *, in_preview: bool = False
) -> pulumi.ResourceHook:
    """Never rename a hook of deletions: the state keeps its name, and the engine deletes nothing without it."""

    async def run(arguments: pulumi.ResourceHookArgs) -> None:
        await asyncio.get_running_loop().run_in_executor(_WORKERS, action, arguments)

    return pulumi.ResourceHook(name, run, pulumi.ResourceHookOptions(on_dry_run=in_preview))

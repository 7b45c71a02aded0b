"""Where a component's resources and hooks stand in a stack, and what they are called there."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import pulumi

from kubestrata.base.channel import to_cli
from kubestrata.components.state import this_run
from kubestrata.updates.situation import Situation

DRIFT = "drift"
# Hooks get their own pool: the event loop's threads may all be waiting for resources that wait for a hook.
_WORKERS = ThreadPoolExecutor(64)


@dataclass(frozen=True)
class Place:
    """Without `prefix`, the component has the stack to itself, as in a project's own two stacks."""

    component: pulumi.Resource
    prefix: str = ""
    """Stands before each resource's address."""
    hook_prefix: str = ""
    """Stands before each hook's name. It outlasts a renaming of the component."""

    @classmethod
    def of_the_stack(cls) -> Self:
        return cls(this_run())

    @property
    def top(self) -> pulumi.Resource | None:
        """The parent of what stands beside a component that has the stack to itself."""
        return self.component if self.prefix else None

    def name(self, address: str) -> str:
        return self.prefix + address

    def address(self, name: str) -> str:
        return name.removeprefix(self.prefix)

    def stash(self, address: str, value: object, options: pulumi.ResourceOptions | None = None) -> pulumi.Stash:
        options = pulumi.ResourceOptions.merge(pulumi.ResourceOptions(parent=self.top), options)
        return pulumi.Stash(self.name(address), input=value, opts=options)

    def hook(
        self, name: str, action: Callable[[str, pulumi.ResourceHookArgs], object], *, in_preview: bool = False
    ) -> pulumi.ResourceHook:
        """`action` gets the resource's address first.

        Never rename a hook of deletions: the state keeps its name, and the engine deletes nothing without it.
        """

        async def run(step: pulumi.ResourceHookArgs) -> None:
            await asyncio.get_running_loop().run_in_executor(_WORKERS, action, self.address(step.name), step)

        return pulumi.ResourceHook(self.hook_prefix + name, run, pulumi.ResourceHookOptions(on_dry_run=in_preview))

    def note_drift(self, ctx: Situation) -> None:
        """Makes a change of the drift that no update repairs, so that `--expect-no-changes` fails on it too."""
        last = ctx.saved.outputs(DRIFT).get("input")
        if ctx.lasting_drift and not to_cli():  # the command has `drift` for it
            last = {"number": (last or {}).get("number", 0) + 1, "found": ctx.lasting_drift}
        if last:
            self.stash(DRIFT, last)

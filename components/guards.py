"""Hooks that check a step as it runs, for what the survey cannot see: `pulumi destroy`, and this update's effects."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pulumi

from kubestrata.apps.survey import AppsSurvey
from kubestrata.spec.declare.model import GUARDED
from kubestrata.updates import apps

# Hooks get their own pool: the event loop's threads may all be waiting for resources that wait for a hook.
_WORKERS = ThreadPoolExecutor(16)


def hook(
    name: str, action: Callable[[pulumi.ResourceHookArgs], object], *, in_preview: bool = False
) -> pulumi.ResourceHook:
    """Wraps `action` as a hook. Never rename one: the state keeps its name, and deleting a resource needs it."""

    async def run(arguments: pulumi.ResourceHookArgs) -> None:
        await asyncio.get_running_loop().run_in_executor(_WORKERS, action, arguments)

    return pulumi.ResourceHook(name, run, pulumi.ResourceHookOptions(on_dry_run=in_preview))


class Guards:
    def __init__(self, survey: AppsSurvey) -> None:
        self._survey = survey
        self._creation = hook("check-owner", lambda step: apps.check_owner(survey, step.name, step.new_inputs or {}))
        self._patching = hook("check-target", lambda step: apps.check_target(survey, step.new_inputs or {}))
        self._deletion = hook("check-contents", lambda step: apps.check_contents(survey, step.name), in_preview=True)

    def of(self, address: str) -> pulumi.ResourceHookBinding:
        if address.startswith("patch/"):
            made_by_kubernetes = address.startswith("patch/serviceaccount/") and address.endswith("/default")
            return pulumi.ResourceHookBinding(before_create=[] if made_by_kubernetes else [self._patching])
        deletion = [self._deletion] if address.startswith(GUARDED) else []
        is_checked = apps.needs_owner_check(self._survey, address)
        return pulumi.ResourceHookBinding(before_create=[self._creation] if is_checked else [], before_delete=deletion)

    def cover_extensions(self, provider: pulumi.ProviderResource) -> None:
        """Gives the user's Kubernetes resources this provider and the ownership check, unless they name another."""

        def cover(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
            if not args.type_.startswith("kubernetes:") or args.opts.provider not in (None, provider):
                return None
            inherited = args.opts.parent.get_provider(args.type_) if args.opts.parent else None
            if args.opts.provider is None and inherited not in (None, provider):
                return None
            extra = pulumi.ResourceOptions(provider=provider)
            if isinstance(args.resource, pulumi.CustomResource) and not args.type_.endswith(("Patch", "v3:Release")):
                extra.hooks = pulumi.ResourceHookBinding(before_create=[self._creation])
            return pulumi.ResourceTransformationResult(args.props, pulumi.ResourceOptions.merge(args.opts, extra))

        pulumi.runtime.register_stack_transformation(cover)

"""Checks at the moment of a step, for what the survey cannot see: `pulumi destroy`, and this update's own effects."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pulumi

from kubestrata.apps.ownership import scope_objection
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.errors import Refused
from kubestrata.spec.declare.kinds import is_built_in
from kubestrata.spec.declare.model import GUARDED, address_of

# Not the loop's own: its threads may all be waiting for resources that wait for a hook.
_WORKERS = ThreadPoolExecutor(16)
_ACCESS_KINDS = ("Role", "RoleBinding", "ServiceAccount")


def hook(
    name: str, action: Callable[[pulumi.ResourceHookArgs], object], *, in_preview: bool = False
) -> pulumi.ResourceHook:
    """The names of hooks are kept in the state, and a resource cannot be deleted without its own: never rename one."""

    async def run(arguments: pulumi.ResourceHookArgs) -> None:
        await asyncio.get_running_loop().run_in_executor(_WORKERS, action, arguments)

    return pulumi.ResourceHook(name, run, pulumi.ResourceHookOptions(on_dry_run=in_preview))


class Guards:
    def __init__(self, survey: AppsSurvey) -> None:
        self._survey, self._adopted = survey, set(survey.adopted)
        self._creation = hook("check-owner", self._check_owner)
        self._patching = hook("check-target", self._check_target)
        self._deletion = hook("check-contents", self._check_contents, in_preview=True)

    def of(self, address: str) -> pulumi.ResourceHookBinding:
        if address.startswith("patch/"):
            made_by_kubernetes = address.startswith("patch/serviceaccount/") and address.endswith("/default")
            return pulumi.ResourceHookBinding(before_create=[] if made_by_kubernetes else [self._patching])
        deletion = [self._deletion] if address.startswith(GUARDED) else []
        is_covered = self._is_first_in_its_namespace(address)
        return pulumi.ResourceHookBinding(before_create=[] if is_covered else [self._creation], before_delete=deletion)

    def _is_first_in_its_namespace(self, address: str) -> bool:
        """Then the namespace's own check covers it: this update makes it, and installs no release there before."""
        survey = self._survey
        item = survey.declared.objects.get(address)
        if not item or item.kind not in _ACCESS_KINDS or not is_built_in(item.body):
            return False
        namespace, needs = f"namespace/{item.namespace}", survey.declared.needs[address]
        is_there = namespace in survey.saved or namespace in self._adopted or namespace not in survey.declared.objects
        return not is_there and needs.isdisjoint(survey.declared.releases)

    def cover_extensions(self, provider: pulumi.ProviderResource) -> None:
        """Kubernetes resources of the user's own Python get this cluster unless they name another, and the check."""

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

    def _check_owner(self, step: pulumi.ResourceHookArgs) -> None:
        body, survey = _body(step), self._survey
        if "name" in body.get("metadata", {}):
            declared = step.name in survey.declared.objects
            _refuse(scope_objection(survey.live, body, insist=True) if declared else "")
            _refuse(survey.ownership.objection_now(survey.live, body))

    def _check_target(self, step: pulumi.ResourceHookArgs) -> None:
        if self._survey.live.find(body := _body(step)) is None:
            _refuse(f"there is no {address_of(body)} to patch. Correct the name, or say `after` what it appears.")

    def _check_contents(self, step: pulumi.ResourceHookArgs) -> None:
        _refuse(self._survey.removal.objection(step.name))


def _body(step: pulumi.ResourceHookArgs) -> dict[str, Any]:
    return dict(step.new_inputs or {})


def _refuse(objection: str) -> None:
    if objection:
        raise Refused(objection)

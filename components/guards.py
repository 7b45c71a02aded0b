"""The hooks of the apps stack, which hand each of the engine's steps to `Steps` or `Deletions`."""

import pulumi

from kubestrata.base.state import DELETION_HOOK
from kubestrata.components.place import Place
from kubestrata.updates.deletions import Deletions
from kubestrata.updates.steps import Steps


class Guards:
    def __init__(self, place: Place, steps: Steps) -> None:
        self._steps, self.deletions = steps, Deletions(steps)
        self._creation = place.hook("check-owner", lambda name, step: steps.before_create(name, step.new_inputs or {}))
        self._update = place.hook("note-update", lambda name, _: steps.before_update(name))
        self.deletion = place.hook(
            DELETION_HOOK,
            lambda name, step: self.deletions.before(name, step.urn, step.old_outputs or {}),
            in_preview=True,
        )

    def of(self, address: str) -> pulumi.ResourceHookBinding:
        return pulumi.ResourceHookBinding(
            before_create=[self._creation],
            before_update=[self._update] if address in self._steps.entries else None,
            before_delete=[self.deletion],
        )

    def cover_extensions(self, provider: pulumi.ProviderResource) -> None:
        """Gives the user's Kubernetes resources this provider, the check of ownership and the gate.

        That is, unless they name another provider.
        """

        def cover(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
            if not args.type_.startswith("kubernetes:") or args.opts.provider not in (None, provider):
                return None
            inherited = args.opts.parent.get_provider(args.type_) if args.opts.parent else None
            if args.opts.provider is None and inherited not in (None, provider):
                return None
            extra = pulumi.ResourceOptions(provider=provider)
            if isinstance(args.resource, pulumi.CustomResource) and not args.type_.endswith(("Patch", "v3:Release")):
                deletion = [] if args.opts.retain_on_delete or args.opts.id else [self.deletion]
                extra.hooks = pulumi.ResourceHookBinding(before_create=[self._creation], before_delete=deletion)
            return pulumi.ResourceTransformationResult(args.props, pulumi.ResourceOptions.merge(args.opts, extra))

        pulumi.runtime.register_stack_transformation(cover)

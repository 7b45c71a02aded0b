"""What is done once every resource of an update is in place. It is no resource, so no plan shows it."""

import asyncio
from collections.abc import Iterable

import pulumi

from kubestrata.apps.permissions import broken_promises
from kubestrata.apps.survey import AppsSurvey
from kubestrata.base.channel import tell_cli
from kubestrata.base.errors import KubestrataError
from kubestrata.spec.declare import storage

_GRANTING = ("role/", "clusterrole/", "rolebinding/", "clusterrolebinding/", "release/", "namespace/")


def verify_after(resources: Iterable[pulumi.Resource], survey: AppsSurvey, *more: pulumi.Output[object]) -> None:
    async def finish(_: object) -> None:
        try:
            await asyncio.to_thread(_unmark_new_defaults, survey)
            broken = "\n".join(await asyncio.to_thread(broken_promises, survey.live, survey.apps.access))
        except KubestrataError as error:
            raise pulumi.RunError(str(error)) from None
        # The engine deletes only after the program has ended well, and a deletion may mend or break a promise.
        if any(address.startswith(_GRANTING) for address in survey.leaving):
            tell_cli(verify_access=True)
            if broken:
                pulumi.log.info(f"Before this update's deletions: {broken}")
        elif broken:
            raise pulumi.RunError(broken)

    if not pulumi.runtime.is_dry_run():
        done = pulumi.Output.all(*(each.id for each in resources if isinstance(each, pulumi.CustomResource)), *more)
        _: pulumi.Output[None] = done.apply(finish)


def _unmark_new_defaults(survey: AppsSurvey) -> None:
    """A release of this very update may have brought a class that calls itself the default."""
    if name := survey.apps.default_storage_class:
        for patch in storage.earlier_defaults(name, survey.live.kube.items(storage.CLASSES), ()):
            survey.live.kube.patch(f"{storage.CLASSES}/{patch.name}", patch.body)

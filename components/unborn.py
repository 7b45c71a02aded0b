"""What a preview shows of apps whose cluster is not there yet."""

import pulumi

from kubestrata.apps.inputs import Inputs
from kubestrata.base.data import without_nulls
from kubestrata.base.errors import Refused
from kubestrata.components.place import Place
from kubestrata.updates.situation import Situation


def foretell(
    place: Place, ctx: Situation, inputs: Inputs, provider: pulumi.ProviderResource
) -> dict[str, pulumi.Resource]:
    """Declares each object and release as the update will, by address. None of these can really be made."""

    def refuse(address: str, _: object) -> None:
        raise Refused(f"{address} has not been held against its cluster, which was unknown. Run `up` again.")

    hooks = pulumi.ResourceHookBinding(before_create=[place.hook("unplanned", refuse)])
    made: dict[str, pulumi.Resource] = {}
    for address, item in ctx.spec.declared.objects.items():
        body, hidden = inputs.of(item)
        body = body | {field: pulumi.Output.secret(body[field]) for field in hidden if field in body}
        options = pulumi.ResourceOptions(parent=place.component, provider=provider, hooks=hooks)
        made[address] = pulumi.CustomResource(item.token, place.name(address), body, options)
    for address, release in ctx.spec.declared.releases.items():
        shown = {"chart": release.chart, "values": without_nulls(release.values)}
        made[address] = place.stash(address, shown, pulumi.ResourceOptions(hooks=hooks))
    return made

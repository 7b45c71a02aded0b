"""Tells a saved plan what the user's own Python declared, since that may come from any file, variable or secret."""

import hashlib
import os

import pulumi
from pulumi.runtime.rpc import serialize_properties

from kubestrata.base.channel import tell_cli
from kubestrata.engine.plans import VALUES_PREFIX, VALUES_VARIABLE


def report_values_from_here_on() -> None:
    if os.environ.get(VALUES_VARIABLE) and pulumi.runtime.is_dry_run():
        pulumi.runtime.register_stack_transformation(_watch)


def _watch(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult:
    """A transform, unlike a transformation, sees the inputs once they are resolved."""
    options = pulumi.ResourceOptions.merge(args.opts, pulumi.ResourceOptions(transforms=[_report]))
    return pulumi.ResourceTransformationResult(args.props, options)


async def _report(args: pulumi.ResourceTransformArgs) -> None:
    # A dynamic provider's pickle follows the Python version.
    inputs = await serialize_properties({key: value for key, value in args.props.items() if key != "__provider"}, {})
    digest = hashlib.sha256(inputs.SerializeToString(deterministic=True)).hexdigest()
    # The digest is in the key too, since resources under different parents may share a type and a name.
    tell_cli(**{f"{VALUES_PREFIX}{args.type_}:{args.name}:{digest}": digest})

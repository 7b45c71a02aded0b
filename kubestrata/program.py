"""The entry point that a project's `__main__.py` calls."""

import pulumi

from kubestrata.base import sdk
from kubestrata.base.startup import be_quick


def run() -> None:
    """Declares the resources of the stack that Pulumi is running."""
    be_quick()
    if (stack := pulumi.get_stack()).endswith("-apps"):
        sdk.unlock_ahead(f"{pulumi.get_organization()}/{pulumi.get_project()}/{stack.removesuffix('apps')}cluster")
    from kubestrata import stacks

    stacks.run()

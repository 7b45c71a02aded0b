"""The entry point that a project's `__main__.py` calls."""

from kubestrata.base.startup import be_quick


def run() -> None:
    """Declares the resources of the stack that Pulumi is running."""
    be_quick()
    from kubestrata import stacks

    stacks.run()

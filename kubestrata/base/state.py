"""Pulumi's names for resources."""


def name_of(urn: str) -> str:
    """For our own resources this is the address."""
    return urn.split("::", 3)[3]

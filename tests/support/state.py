"""Saved state, made by hand."""

from kubestrata.base.state import SavedResource, Snapshot


def resource(name, outputs, type_="component"):
    return SavedResource({"urn": f"urn:pulumi:lab-cluster::site::{type_}::{name}", "type": type_, "outputs": outputs})


def snapshot(saved):
    """Of resources by name."""
    return Snapshot(list(saved.values()))

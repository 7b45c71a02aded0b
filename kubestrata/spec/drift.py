"""The `drift:` section, and what its `ignore` rules cover."""

from collections.abc import Iterable, Sequence

from pydantic import Field

from kubestrata.base.finding import Finding
from kubestrata.base.selection import matches, pattern_of
from kubestrata.spec.base import Model, Text


class Ignore(Model):
    """A difference that is neither reported nor repaired. In both keys `*` stands for any text."""

    address: Text = Field(min_length=1)
    """The object as `drift` names it, such as `deployment/team-a/*` or `node/cp-1`; a release's covers its objects."""
    fields: tuple[Text, ...] = ()
    """Fields as `drift` names them, such as `spec.replicas`, with all that is below them. Defaults to everything."""


class Drift(Model):
    """What counts as drift."""

    ignore: tuple[Ignore, ...] = ()
    """Differences that are expected."""


def rules_for(rules: Sequence[Ignore], *addresses: str | None) -> list[Ignore]:
    return [rule for rule in rules if any(each and matches(rule.address, each) for each in addresses)]


def covers(rules: Iterable[Ignore], field: str | None) -> bool:
    """Whether one of the rules ignores the field. `rules` must be those that match the field's object."""
    return any(
        not rule.fields or any(field and pattern_of(each, r"([.\[].*)?").fullmatch(field) for each in rule.fields)
        for rule in rules
    )


def not_ignored(findings: Iterable[Finding], rules: Sequence[Ignore]) -> list[Finding]:
    return [each for each in findings if not covers(rules_for(rules, each.address, each.release), each.field)]

"""The entries for the drift that `up` repairs."""

from collections.abc import Iterator

from kubestrata.base.changes import FieldChange
from kubestrata.base.finding import Finding
from kubestrata.changes.entry import Entry
from kubestrata.drift.apps import Observation
from kubestrata.spec.declare.kinds import is_built_in


def add_repairs(entries: list[Entry], seen: Observation, running: set[str]) -> Iterator[Finding]:
    """Adds to `entries` what neither the provider nor Helm would put right, and yields the findings that are repaired.

    `running` are the releases for which Helm runs.
    """
    known = {(each.release, each.address): each for each in entries}
    for verdict in seen.verdicts:
        expected, mend = verdict.expected, verdict.mend
        entry = known.get((expected.release, expected.address))
        findings = [each for each in verdict.findings if each.repairable]
        if expected.release in running and (not verdict.live or is_built_in(expected.body)):
            findings = [each for each in findings if each.field and each.declared is None]
        if not mend or not findings or (entry and entry.action != "update"):
            continue
        yield from findings
        if not entry:
            action = {"PUT": "update", "POST": "create", "DELETE": "delete"}[mend.method]
            live, after = (expected.body, None) if action == "delete" else (verdict.live, mend.body)
            entries.append(entry := Entry(expected.address, action, release=expected.release, live=live, after=after))
            entry.note = "It repairs drift."
        shown = {each.field for each in entry.diff}
        entry.diff += [
            FieldChange(each.field, each.live, each.declared)
            for each in findings
            if each.field and each.field not in shown
        ]
    for finding in (each for each in seen.others if each.repairable and each.release):  # a CRD of a chart's crds/
        if (finding.release, finding.address) not in known:
            entries.append(Entry(finding.address, "create", release=finding.release, note="It repairs drift."))
            yield finding

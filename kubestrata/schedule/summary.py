"""Plans and checks as text and as Markdown."""

import json

from kubestrata.drift import wording
from kubestrata.drift.wording import code
from kubestrata.engine.planning import Plan
from kubestrata.schedule.results import Results

FORMATS = ("text", "json", "markdown")
_SUMMARY_LIMIT = 1_000_000  # GitHub drops a job's summary that is longer than 1 MiB
_CUT = "\n\n(The rest is cut off. `--format text` prints it all.)"


def render(results: Results, form: str) -> str:
    if form == "markdown":
        return shortened(as_markdown(results), _SUMMARY_LIMIT)
    return json.dumps(results.as_json(), indent=2) if form == "json" else as_text(results)


def as_text(results: Results) -> str:
    parts = [wording.as_text(results.reports)] if results.reports else []
    parts += [f"Plan of {name}:\n{plan}" for name, plan in results.plans.items()]
    parts += [f"error: {name}: {text}" for name, text in results.failures]
    return "\n\n".join(part.rstrip() for part in parts)


def as_markdown(results: Results) -> str:
    """Renders the results as Markdown. Errors come first, so that they survive if the text is cut short."""
    parts = [f"### Error in {code(name)}\n\n{_listed(text.splitlines())}" for name, text in results.failures]
    parts += [wording.as_markdown(results.reports)] if results.reports else []
    # Beside a drift report, a plan's warnings only repeat it.
    parts += [_plan(name, plan, warnings=not results.reports) for name, plan in results.plans.items()]
    return "\n\n".join(part.rstrip() for part in parts)


def shortened(text: str, limit: int) -> str:
    """Cuts the text to at most `limit` bytes, after a whole line so that no code span loses its closing mark."""
    if len(text.encode()) <= limit:
        return text
    return text.encode()[: limit - len(_CUT)].decode(errors="ignore").rpartition("\n")[0] + _CUT


def _plan(name: str, plan: Plan, *, warnings: bool) -> str:
    rows = [
        f"| {code(each.stack)} | {each.action} | {code(each.address)} | {', '.join(map(code, each.fields))} |"
        for each in plan.changes
    ]
    parts = [
        f"### Plan of {code(name)}: {plan.headline.lower()}",
        _listed(plan.notes),
        "\n".join(f"- Warning: {code(text)}" for text in plan.warnings if warnings),
        "\n".join(f"{number}. {code(step.text)}" for number, step in enumerate(plan.steps, 1)),
        "\n".join(["| Stack | Action | Address | Fields |", "| --- | --- | --- | --- |", *rows]) if rows else "",
    ]
    return "\n\n".join(filter(None, parts))


def _listed(lines: list[str]) -> str:
    return "\n".join(f"- {code(line)}" for line in lines if line.strip())

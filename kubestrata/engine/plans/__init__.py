"""Saved plans: `plan --out` writes one, and `up --plan` applies nothing but what it holds."""

# Set while a plan is saved or checked: the program then reports a digest of each resource of the user's Python.
VALUES_VARIABLE = "KUBESTRATA_REPORT_VALUES"
VALUES_PREFIX = "python-values:"

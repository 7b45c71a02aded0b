"""The Pulumi program. The stack's name, <cluster>-cluster or <cluster>-apps, picks what it declares."""

from kubestrata.program import run

run()

"""Saved plans: `plan --out` writes one, and `up --plan` applies nothing but what it holds."""

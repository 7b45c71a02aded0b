"""Carries out a planned update on the live cluster, and checks the result."""

"""Helm's charts, and its record of each release."""

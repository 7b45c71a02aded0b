"""A stand-in for the pulumi-command plugin, used where that plugin is unavailable. It serves `local.Command` only.

It keeps the same state as the maker's plugin, so a stack can move between the two.
"""

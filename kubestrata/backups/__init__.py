"""Backups as files: their format, where they are kept, and a trial of one."""

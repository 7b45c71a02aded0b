"""The cluster file: its models, how it is read, and what is checked without a connection."""

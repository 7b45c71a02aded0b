"""Where a project's state and passphrase are, and how they are read without Pulumi's SDK."""

"""Machines: SSH to the nodes, the tunnel to their API server, and facts of the machine that kubestrata runs on."""

"""What is live in a cluster, held against the `apps:` section: whose each object is, and what may go."""

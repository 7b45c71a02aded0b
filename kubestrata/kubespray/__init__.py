"""What is known of kubespray: its releases, its variables, its checkouts and its inventory."""

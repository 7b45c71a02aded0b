"""What a cluster file has to know of kubespray without a checkout: its releases and its variables."""

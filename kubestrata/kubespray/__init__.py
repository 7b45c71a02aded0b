"""A checkout of kubespray, its virtual environment, and the inventory that it is given."""

"""The component resources that the stacks are made of."""

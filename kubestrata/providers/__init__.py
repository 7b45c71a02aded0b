"""Dynamic providers. State holds each by its module and class name, so neither may ever be renamed."""

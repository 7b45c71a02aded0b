"""The change set: all that an update of the apps would do, worked out before any write, and the gate that judges it."""

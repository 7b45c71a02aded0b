"""Imports a kubespray inventory."""

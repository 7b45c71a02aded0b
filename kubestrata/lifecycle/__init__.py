"""Decides what an update does to a cluster. Values in, values out: no Pulumi, network or clock."""

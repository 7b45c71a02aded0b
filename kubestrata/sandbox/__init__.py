"""The embedded default: a real control plane on loopback, without a kubelet and without root."""

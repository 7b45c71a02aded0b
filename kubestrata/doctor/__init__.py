"""The checks of `kubestrata doctor`. None of them changes Proxmox, a machine or state."""

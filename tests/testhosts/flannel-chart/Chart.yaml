apiVersion: v2
name: pod-network
description: flannel from the test hosts' registry, for clusters whose network plugin is none or cni
version: 1.0.0

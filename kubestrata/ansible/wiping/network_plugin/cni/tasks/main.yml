# Takes the place of kubespray's role while a node is wiped. flannel and kube-router depend on that role, so their reset
# would install the CNI plugins again, and fail on a node whose restart has emptied /tmp of their archive.
[]

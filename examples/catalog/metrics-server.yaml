# kubespray's kubelets serve self-signed certificates. With kubelet_rotate_server_certificates, set args: [].
args: [--kubelet-insecure-tls]

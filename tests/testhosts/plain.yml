# What kubespray needs besides variables.yml when it runs without kubestrata.
kube_network_plugin: flannel
kube_image_repo: &registry 10.77.0.1:5000
docker_image_repo: *registry
containerd_registries_mirrors: # The registry has no TLS.
  - prefix: *registry
    server: http://10.77.0.1:5000
    mirrors:
      - host: http://10.77.0.1:5000
        capabilities: [pull, resolve]
upstream_dns_servers: [10.77.0.1]

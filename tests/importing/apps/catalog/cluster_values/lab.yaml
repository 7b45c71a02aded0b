cluster_name: lab-1
helm_release:
  external-dns:
    enable: true
    overwrite_values:
      policy: sync
      domainFilters: [${domain}]
  metrics-server:
    enable: false

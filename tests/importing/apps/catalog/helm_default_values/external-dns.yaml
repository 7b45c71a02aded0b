# Each cluster owns its own records.
txtOwnerId: ${cluster_name}
fqdn: ${cluster_name}.${domain}
replicas: ${replicas}
image:
  tag: "1.30"
command: echo $${HOME}

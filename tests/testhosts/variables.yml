# The kubespray variables that test hosts need, besides the mirror's URLs and checksums.

# What could be assembled, and what could not.
image_command_tool: crictl
nginx_image_tag: debian
coredns_version: 1.8.4
enable_nodelocaldns: false
enable_dns_autoscaler: false

# The kernel is shared: it may lack IPVS, and its conntrack table is not ours to size.
kube_proxy_mode: iptables
kube_proxy_conntrack_max_per_core: 0

# Root may lack CAP_SYS_RESOURCE, and then can neither raise limits nor lower OOM scores.
containerd_base_runtime_spec_rlimit_nofile: 16384
containerd_extra_runtime_args:
  restrict_oom_score_adj: true

# The files of a checkout, with one example of each way in which kubespray's roles use a variable.
cluster.yml:
  - import_playbook: playbooks/nodes.yml
  - hosts: kube_control_plane[0]
    roles: [{role: kubernetes-apps/crds, when: gateway_api_enabled}, kubernetes-apps]
upgrade-cluster.yml:
  - import_playbook: playbooks/nodes.yml
  - {hosts: kube_control_plane, roles: [kubernetes-apps]}
playbooks/nodes.yml:
  - {hosts: "k8s_cluster:etcd", roles: [runtimes, kubernetes/node, network_plugin/calico]}
  - {hosts: "kube_node:!kube_control_plane", roles: [join]}
  - {hosts: kube_control_plane, roles: [kubernetes/control-plane]}

roles/kubespray_defaults/vars/main/main.yml: {kube_service_subnets: 10.233.0.0/18}
roles/kubespray_defaults/defaults/main/main.yml:
  container_manager: containerd
  kube_config_dir: /etc/kubernetes
  containerd_registries_mirrors: []
  additional_sysctl: []
  kubelet_max_pods: 110
  kube_memory_reserved: 256Mi
  kubernetes_audit: false
  gateway_api_enabled: false
  metallb_enabled: false
  metallb_speaker_enabled: "{{ metallb_enabled }}"
  kubeadm_join_phases_skip: []

roles/runtimes/tasks/main.yml:
  - include_role: {name: "runtimes/{{ container_manager }}"}
roles/runtimes/docker/tasks/main.yml:
  - {copy: {dest: /etc/systemd/system/docker.service.d/proxy.conf, content: x}, when: http_proxy is defined}
roles/runtimes/containerd/tasks/main.yml:
  - copy: {dest: /etc/systemd/system/containerd.service.d/http-proxy.conf, content: "{{ http_proxy }}"}
    when: http_proxy is defined or https_proxy is defined
  - copy: {dest: "/etc/containerd/certs.d/{{ item.prefix }}/hosts.toml", content: x}
    loop: "{{ containerd_registries_mirrors }}"

roles/kubernetes/node/tasks/main.yml:
  - {ansible.posix.sysctl: {name: "{{ item.name }}", value: "{{ item.value }}"}, with_items: "{{ additional_sysctl }}"}
  - import_tasks: kubelet.yml
roles/kubernetes/node/tasks/kubelet.yml:
  - set_fact: {api: v1}
  - template: {src: "kubelet-{{ api }}.j2", dest: "{{ kube_config_dir }}/kubelet-config.yaml"}
roles/kubernetes/node/templates/kubelet-v1.j2: |
  maxPods: {{ kubelet_max_pods }}
  address: {{ ansible_default_ipv4.address }}
  kubeReserved:
    memory: {{ lookup('vars', 'kube_memory' + '_reserved') }}
  # for {{ kube_service_subnets }}

roles/network_plugin/calico/tasks/main.yml:
  - {template: {src: "{{ item }}.j2", dest: "{{ kube_config_dir }}/{{ item }}.yml"}, loop: [config, node]}
roles/network_plugin/calico/templates/config.j2: |
  kind: ConfigMap
  metadata:
    name: calico-config
  data: {log: "{{ calico_cni_log_file_path | default('info') }}"}
roles/network_plugin/calico/templates/node.j2: |
  kind: DaemonSet
  metadata:
    name: calico-node
    namespace: kube-system
  spec:
    cpu: {{ calico_node_cpu_limit | default(1) }}
    configMapKeyRef:
      name: calico-config

roles/join/tasks/main.yml:
  - {stat: {path: /etc/kubernetes/kubelet.conf}, register: joined}
  - {command: "kubeadm join {{ kubeadm_join_phases_skip }}", when: not joined.stat.exists}

roles/kubernetes/control-plane/tasks/main.yml:
  - {copy: {dest: /etc/kubernetes/audit.yaml, content: x}, when: kubernetes_audit, notify: restart}
  - copy: {dest: /etc/kubernetes/kubescheduler-config.yaml, content: "{{ kube_scheduler_profiles }}"}
  - copy: {dest: /etc/kubernetes/kubeadm-config.yaml, content: "{{ kubernetes_audit }} {{ supplementary_addresses_in_ssl_keys }}"}
  - block: [{systemd_service: {name: k8s-certs-renew.timer, enabled: true}}]
    when: auto_renew_certificates

roles/kubernetes-apps/crds/tasks/main.yml: [{command: kubectl apply -f crds.yml}]
roles/kubernetes-apps/meta/main.yml:
  dependencies: [{role: kubernetes-apps/metallb, when: metallb_enabled}]
roles/kubernetes-apps/metallb/tasks/main.yml:
  - template: {src: all.j2, dest: /etc/kubernetes/metallb.yaml}
  - kube: {filename: /etc/kubernetes/metallb.yaml, state: latest}
roles/kubernetes-apps/metallb/templates/all.j2: |
  kind: Deployment
  metadata:
    name: controller
  {% if metallb_speaker_enabled %}
  ---
  kind: DaemonSet
  metadata:
    name: speaker
    namespace: metallb-system
  spec: {{ ansible_facts | to_json }}
  {% endif %}

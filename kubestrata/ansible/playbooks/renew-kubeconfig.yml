- name: Renew the admin kubeconfig
  hosts: kube_control_plane
  gather_facts: false
  become: true
  tasks:
    - name: Issue a new client certificate
      ansible.builtin.command:
        argv: [kubeadm, certs, renew, admin.conf, "--config={{ config }}/kubeadm-config.yaml"]
      vars:
        config: "{{ kube_config_dir | default('/etc/kubernetes') }}"
      environment:
        PATH: "{{ bin_dir | default('/usr/local/bin') }}:/opt/bin:/usr/bin:/bin"

- name: Look at the control plane
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Read the admin kubeconfig
      ansible.builtin.slurp:
        src: "{{ kube_config_dir | default('/etc/kubernetes') }}/admin.conf"
      when: "'kube_control_plane' in group_names"
      tags: kubestrata-result-kubeconfig

    # This read goes through etcd's leader, so an answer also shows a quorum.
    - name: List etcd's members
      ansible.builtin.command: etcdctl.sh member list --write-out=json
      environment:
        PATH: "{{ bin_dir | default('/usr/local/bin') }}:/opt/bin:/usr/bin:/bin"
      changed_when: false
      when: "'etcd' in group_names"
      tags: kubestrata-result-etcd

- name: Start the sandbox
  hosts: kube_control_plane
  gather_facts: false
  vars:
    sandbox: ["{{ ansible_playbook_python }}", -P, -m, kubestrata.sandbox, "{{ kubestrata_folder }}"]
  tasks:
    - name: Make the certificates and choose the ports
      ansible.builtin.command:
        argv: "{{ sandbox + ['prepare', kube_version] }}"
      register: result
      changed_when: result.stdout == "changed"

    - name: Start etcd
      ansible.builtin.command:
        argv: "{{ sandbox + ['etcd', kube_version] }}"
        stdin: "{{ {} | to_json }}"
      register: result
      changed_when: result.stdout == "changed"

    - name: Start the API server
      ansible.builtin.command:
        argv: "{{ sandbox + ['kube-apiserver', kube_version] }}"
        stdin: "{{ kube_kubeadm_apiserver_extra_args | default({}) | to_json }}"
      register: result
      changed_when: result.stdout == "changed"

    - name: Start the controller manager
      ansible.builtin.command:
        argv: "{{ sandbox + ['kube-controller-manager', kube_version] }}"
        stdin: "{{ kube_kubeadm_controller_extra_args | default({}) | to_json }}"
      register: result
      changed_when: result.stdout == "changed"

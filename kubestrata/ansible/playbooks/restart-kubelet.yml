- name: Make the nodes register again
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Restart the kubelet, which leaves the pods running
      ansible.builtin.systemd_service: {name: kubelet, state: restarted}

# The kubelet restarts a static pod when its manifest changes, but not when a file that the manifest names does.
- name: Restart parts of the control plane
  hosts: all
  gather_facts: false
  become: true
  environment:
    PATH: "{{ bin_dir | default('/usr/local/bin') }}:/opt/bin:/usr/bin:/bin"
  tasks:
    - name: Stop the container
      ansible.builtin.shell: |
        set -e
        running=$(crictl ps --quiet --name '^{{ item }}$')
        for container in $running; do crictl stop --timeout 30 "$container"; done
      loop: "{{ kubestrata_components }}"

    - name: Wait for the kubelet to start it again
      ansible.builtin.command: crictl ps --quiet --name '^{{ item }}$'
      loop: "{{ kubestrata_components }}"
      register: running
      until: running.stdout != ""
      retries: 100
      delay: 3
      changed_when: false

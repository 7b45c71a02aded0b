# kubespray writes these while a variable asks for them, and has no task that takes them away.
- name: Remove what kubespray left of the old settings
  hosts: all
  gather_facts: false
  become: true
  serial: 1
  vars:
    root: "{{ kubestrata_root | default('') }}"
    files: "{{ kubestrata_files[inventory_hostname] | default([]) }}"
    units: "{{ files | map('regex_findall', '/(containerd|crio|resolved|registries)\\.(?:service|conf)\\.d/') | flatten }}"
    unit_of: {containerd: containerd, crio: crio, registries: crio, resolved: systemd-resolved}
  tasks:
    # kubespray appends the proxy only if apt has none, so it writes the new one once the old one is gone.
    - name: Take the old proxy from the package manager
      ansible.builtin.shell: |
        set -e
        apt={{ root | quote }}/etc/apt/apt.conf suse={{ root | quote }}/etc/sysconfig/proxy
        if [ -f "$apt" ]; then sed -i '/^Acquire::https\{0,1\}::proxy ".*";$/d' "$apt"; fi
        if [ -f "$suse" ]; then sed -i 's/^\(HTTPS\{0,1\}_PROXY\)=.*/\1=""/' "$suse"; fi
        if [ -x {{ root | quote }}/sbin/subscription-manager ]; then
          {{ root | quote }}/sbin/subscription-manager config --server.proxy_hostname= --server.proxy_port=
        fi
      when: inventory_hostname in kubestrata_proxied

    - name: Remove the files
      ansible.builtin.file: {path: "{{ root }}{{ item }}", state: absent}
      loop: "{{ files }}"

    # Not only after a removal, since an interrupted run may have stopped in between.
    - name: Restart what had read them, which leaves the containers running
      ansible.builtin.shell: |
        systemctl daemon-reload || exit 1
        if systemctl is-active --quiet {{ unit_of[item] }}; then systemctl restart {{ unit_of[item] }}; fi
      loop: "{{ units | unique }}"

- name: Restore etcd from a snapshot
  hosts: all
  gather_facts: false
  become: true
  any_errors_fatal: true
  vars:
    data: "{{ etcd_data_dir | default('/var/lib/etcd') }}"
    config: "{{ kube_config_dir | default('/etc/kubernetes') }}"
    is_etcd: "{{ 'etcd' in group_names }}"
    is_plane: "{{ 'kube_control_plane' in group_names }}"
  environment:
    PATH: "{{ bin_dir | default('/usr/local/bin') }}:/opt/bin:/usr/sbin:/usr/bin:/sbin:/bin"
  tasks:
    - name: Read this member's name and address
      ansible.builtin.shell: |
        sed -n 's/^ETCD_NAME=//p' /etc/etcd.env
        sed -n 's/^ETCD_INITIAL_ADVERTISE_PEER_URLS=//p' /etc/etcd.env
      register: identity
      changed_when: false
      when: is_etcd

    - name: Send the snapshot
      ansible.builtin.copy:
        src: "{{ kubestrata_file }}"
        dest: "{{ data }}/restore.db"
        mode: "0600"
        decrypt: false
      when: is_etcd

    # Nothing is stopped until every member has its new data. The higher revision makes every watcher list again.
    - name: Unpack it beside the live data
      ansible.builtin.shell: |
        set -e
        cd {{ data | quote }}
        rm -rf restored
        etcdutl snapshot restore restore.db --data-dir restored --bump-revision 1000000000 --mark-compacted \
          --name {{ identity.stdout_lines[0] | quote }} \
          --initial-advertise-peer-urls {{ identity.stdout_lines[1] | quote }} \
          --initial-cluster {{ groups.etcd | map('extract', hostvars, ['identity', 'stdout_lines']) | map('join', '=') | join(',') | quote }} \
          --initial-cluster-token k8s_etcd
        rm restore.db
      when: is_etcd

    - name: Swap the data
      block:
        - name: Stop the control plane
          ansible.builtin.shell: |
            set -e
            cd {{ config | quote }}
            mkdir -p manifests.stopped
            for name in kube-apiserver kube-controller-manager kube-scheduler; do
              [ ! -e manifests/$name.yaml ] || mv manifests/$name.yaml manifests.stopped/
            done
            for _ in $(seq 120); do
              pgrep -x 'kube-apiserver|kube-controller|kube-scheduler' >/dev/null || exit 0
              sleep 1
            done
            echo "the control plane did not stop" >&2
            exit 1
          when: is_plane

        - name: Stop etcd
          ansible.builtin.systemd_service: {name: etcd, state: stopped}
          when: is_etcd

        - name: Put the restored data in place, and keep the old
          ansible.builtin.shell: |
            set -e
            cd {{ data | quote }}
            [ ! -d member ] || mv member "member.before-restore.$(date -u +%Y%m%dT%H%M%SZ)"
            mv restored/member member
            rmdir restored
          when: is_etcd

      always:
        - name: Start etcd
          ansible.builtin.systemd_service: {name: etcd, state: started, no_block: true}
          when: is_etcd

        - name: Start the control plane
          ansible.builtin.shell: |
            cd {{ config | quote }} && mv manifests.stopped/*.yaml manifests/ && rmdir manifests.stopped
          when: is_plane

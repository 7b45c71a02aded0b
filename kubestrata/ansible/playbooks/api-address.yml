# kubespray leaves the first control-plane node's address in these places when a cluster gets a stable one.
- name: Point joins and kubeconfigs at the stable API address
  hosts: kube_control_plane
  gather_facts: false
  become: true
  vars:
    config: "{{ kube_config_dir | default('/etc/kubernetes') }}"
  environment:
    PATH: "{{ bin_dir | default('/usr/local/bin') }}:/opt/bin:/usr/bin:/bin"
    KUBECONFIG: "{{ config }}/admin.conf"
  tasks:
    - name: Check that the address works
      ansible.builtin.command: kubectl --server {{ kubestrata_server | quote }} get --raw /readyz
      register: ready
      until: ready.rc == 0
      retries: 12
      delay: 5
      changed_when: false

    - name: Rewrite the admin kubeconfigs
      ansible.builtin.shell: |
        for file in {{ config | quote }}/admin.conf {{ config | quote }}/super-admin.conf ~/.kube/config; do
          [ ! -f "$file" ] || sed -i 's|server: .*|server: {{ kubestrata_server }}|' "$file" || exit 1
        done

    - name: Rewrite cluster-info, which joining nodes read
      ansible.builtin.shell: |
        set -e
        info=$(kubectl --namespace kube-public get configmap cluster-info --output yaml)
        echo "$info" | sed 's|server: https://[^ \\]*|server: {{ kubestrata_server }}|' | kubectl replace --filename -
      run_once: true

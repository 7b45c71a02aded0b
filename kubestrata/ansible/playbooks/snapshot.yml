- name: Take an etcd snapshot
  hosts: all
  gather_facts: false
  become: true
  vars:
    folder: "{{ kubestrata_backup_dir | default('/var/backups/kubestrata') }}"
  environment:
    PATH: "{{ bin_dir | default('/usr/local/bin') }}:/opt/bin:/usr/bin:/bin"
  tasks:
    # The login user owns it, because fetching as root would hold the whole file in memory.
    - name: Save the snapshot, and have etcd check it
      ansible.builtin.shell: |
        set -e
        umask 077
        mkdir -p {{ folder | quote }}
        cd {{ folder | quote }}
        etcdctl.sh --command-timeout=10m snapshot save latest.db
        etcdutl snapshot status latest.db
        chown "${SUDO_USER:-$(id -un)}" . latest.db

    - name: Fetch it
      ansible.builtin.fetch:
        src: "{{ folder }}/latest.db"
        dest: "{{ kubestrata_file }}"
        flat: true
      become: false

# kubespray installs Kubernetes and containerd outside the package manager, so this leaves their versions alone.
- name: Upgrade the system's packages
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Upgrade every package, and keep edited configuration files
      ansible.builtin.shell: |
        set -e
        if command -v apt-get >/dev/null; then
          export DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l
          apt-get -o APT::Update::Error-Mode=any update
          apt-get -y -o DPkg::Lock::Timeout=600 -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold \
            dist-upgrade
        elif command -v dnf >/dev/null; then
          dnf -y --refresh upgrade
        elif command -v zypper >/dev/null; then
          zypper --non-interactive update
        else
          echo "this system has none of apt, dnf and zypper. Reboot it without --patch." >&2
          exit 1
        fi

# kubestrata_mounts lists {path, device, filesystem}. The entry for / has no device, and is only grown.
- name: Mount and grow the disks
  hosts: all
  gather_facts: false
  become: true
  vars:
    disks: "{{ kubestrata_mounts | default([]) | selectattr('device', 'defined') | list }}"
    fstab: "{{ kubestrata_fstab | default('/etc/fstab') }}"
    grow: |
      grow() {
        size() { stat -f -c %b "$2"; }
        before=$(size "$@")
        case $(findmnt -nfo FSTYPE -M "$2") in
          ext[34]) [ "$(fs_bytes "$1")" -gt $(($(blockdev --getsize64 "$1") - 67108864)) ] || resize2fs "$1" ;;
          xfs) xfs_growfs "$2" ;;
          btrfs) btrfs filesystem resize max "$2" ;;
        esac
        [ "$(size "$@")" = "$before" ] || echo CHANGED
      }
      fs_bytes() { dumpe2fs -h "$1" 2>/dev/null | awk '/^Block count/ {n = $3} /^Block size/ {printf "%.0f", n * $3}'; }
      rescan() { file=/sys/class/block/$1/device/rescan; [ ! -w "$file" ] || echo 1 > "$file"; }
  tasks:
    - name: Format the blank data disks, then mount and grow them
      environment:
        DEVICE: "{{ item.device }}"
        MOUNT: "{{ item.path }}"
        FILESYSTEM: "{{ item.filesystem }}"
      ansible.builtin.shell: |
        set -eu
        {{ grow }}
        refuse() { echo "$*" >&2; exit 1; }
        for _ in $(seq 30); do [ ! -b "$DEVICE" ] || break; sleep 1; done
        [ -b "$DEVICE" ] || refuse "$DEVICE is not there. Check that the disk is attached to the VM."
        device=$(readlink -f "$DEVICE")
        rescan "${device##*/}"
        if mountpoint -q "$MOUNT"; then
          [ "$(mountpoint -d "$MOUNT")" = "$(mountpoint -x "$device")" ] ||
            refuse "another disk is mounted at $MOUNT. Unmount it, or choose another mount."
        else
          [ -z "$(ls -A "$MOUNT" 2>/dev/null)" ] ||
            refuse "$MOUNT holds files that the disk would hide. Move them away, or choose another mount."
          if [ "$(blkid -p -s USAGE -o value "$device")" != filesystem ]; then
            # Some data has no signature that wipefs knows, so the start of the disk must be all zeros too.
            signatures=$(wipefs -n "$device")
            { [ -z "$signatures" ] && cmp -s -n 16777216 "$device" /dev/zero; } ||
              refuse "$DEVICE holds data, but no file system of its own, and is left alone. Wipe it, or remove mount."
            command -v "mkfs.$FILESYSTEM" > /dev/null || refuse "mkfs.$FILESYSTEM is missing. Install it on the node."
            "mkfs.$FILESYSTEM" -q "$device"
          fi
          mkdir -p "$MOUNT"
          mount "$device" "$MOUNT"
          echo CHANGED
        fi
        grow "$device" "$MOUNT"
        echo "UUID=$(blkid -p -s UUID -o value "$device")"
      loop: "{{ disks }}"
      loop_control:
        label: "{{ item.path }}"
      register: mounted
      changed_when: "'CHANGED' in mounted.stdout_lines"

    - name: Mount them at boot
      ansible.builtin.lineinfile:
        path: "{{ fstab }}"
        regexp: "^{{ item.stdout_lines[-1] }}\\s"
        line: "{{ item.stdout_lines[-1] }} {{ item.item.path }} auto {{ mount_options }} 0 2"
      vars:
        # A missing disk must not stop the boot, and the kubelet must not start before a disk that is there.
        mount_options: defaults,nofail,x-systemd.before=kubelet.service,x-systemd.before=containerd.service
      loop: "{{ mounted.results }}"
      loop_control:
        label: "{{ item.item.path }}"

    # cloud-init does this at each boot; here it happens without one. It has also given the VM the node's name.
    - name: Grow the root file system
      environment:
        NODE: "{{ inventory_hostname.split('.')[0] }}"
      ansible.builtin.shell: |
        set -eu
        {{ grow }}
        device=$(findmnt -nfvo SOURCE -M /)
        partition=/sys/class/block/${device##*/}/partition
        [ "$(uname -n | cut -d. -f1)" = "$NODE" ] && [ -f "$partition" ] && command -v growpart > /dev/null || exit 0
        disk=$(lsblk -ndo PKNAME "$device")
        rescan "$disk"
        growpart "/dev/$disk" "$(cat "$partition")" || [ $? = 1 ]
        grow "$device" /
      when: "'/' in kubestrata_mounts | default([]) | map(attribute='path')"
      register: root
      changed_when: "'CHANGED' in root.stdout_lines"

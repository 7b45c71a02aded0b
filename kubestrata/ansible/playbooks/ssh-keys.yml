- name: Deliver the SSH keys
  hosts: all
  gather_facts: false
  vars:
    file: "{{ kubestrata_authorized_keys | default('~/.ssh/authorized_keys') }}"
    changes: "{{ kubestrata_keys[inventory_hostname] }}"
  tasks:
    - name: Make the folder
      ansible.builtin.file:
        path: "{{ file | dirname }}"
        state: directory
        mode: "0700"

    - name: Add the declared keys
      ansible.builtin.lineinfile:
        path: "{{ file }}"
        regexp: '\s{{ item.split()[1] | regex_escape }}(\s|$)'
        line: "{{ item }}"
        create: true
        mode: "0600"
      loop: "{{ changes.add }}"

    - name: Remove the keys that are no longer declared
      ansible.builtin.lineinfile:
        path: "{{ file }}"
        regexp: '\s{{ item.split()[1] | regex_escape }}(\s|$)'
        state: absent
      loop: "{{ changes.remove }}"

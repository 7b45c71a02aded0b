- name: Ask whose the machine is
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Read what prepare.yml wrote
      ansible.builtin.raw: cat {{ kubestrata_claim_file | default('/etc/kubestrata-node') | quote }}
      changed_when: false
      tags: kubestrata-result-claim

apiVersion: v1
kind: ServiceAccount
metadata: {name: pod-network}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: pod-network}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: pod-network}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pod-network}
subjects:
  - {kind: ServiceAccount, name: pod-network, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: pod-network}
data:
  net-conf.json: '{"Network": "{{ .Values.podRange }}", "Backend": {"Type": "vxlan"}}'
  10-flannel.conflist: |
    {"cniVersion": "0.3.1", "name": "pods", "plugins": [
      {"type": "flannel", "delegate": {"isDefaultGateway": true, "hairpinMode": true}},
      {"type": "portmap", "capabilities": {"portMappings": true}}
    ]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: pod-network}
spec:
  selector: {matchLabels: {app: pod-network}}
  template:
    metadata: {labels: {app: pod-network}}
    spec:
      serviceAccountName: pod-network
      priorityClassName: system-node-critical
      # It runs before there is a pod network, on nodes that are not Ready.
      hostNetwork: true
      tolerations: [{operator: Exists}]
      initContainers:
        - name: install
          image: {{ .Values.images.plugins }}
          command: [sh, -ec, 'cp -f /plugins/* /opt/cni/bin; cp /etc/kube-flannel/*.conflist /etc/cni/net.d']
          volumeMounts:
            - {name: settings, mountPath: /etc/kube-flannel}
            - {name: programs, mountPath: /opt/cni/bin}
            - {name: networks, mountPath: /etc/cni/net.d}
      containers:
        - name: flanneld
          image: {{ .Values.images.daemon }}
          command: [/opt/bin/flanneld, --kube-subnet-mgr, --ip-masq]
          env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
          readinessProbe: {exec: {command: [test, -s, /run/flannel/subnet.env]}, periodSeconds: 2}
          volumeMounts:
            - {name: settings, mountPath: /etc/kube-flannel}
            - {name: lease, mountPath: /run/flannel}
      volumes:
        - {name: settings, configMap: {name: pod-network}}
        - {name: programs, hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}}
        - {name: networks, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
        - {name: lease, hostPath: {path: /run/flannel, type: DirectoryOrCreate}}

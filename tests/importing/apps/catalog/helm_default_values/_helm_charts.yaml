external-dns:
  repository: https://charts.example.net/dns
  chart: external-dns
  version: 1.15.0
  namespace: dns
metrics-server:
  repository: https://charts.example.net/metrics
  version: 3.12.2
  namespace: kube-system

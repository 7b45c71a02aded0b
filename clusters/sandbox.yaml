# yaml-language-server: $schema=../kubestrata/spec/cluster.schema.json
# The checkout is a project too: scripts/kubestrata up
extends: [examples/clusters/sandbox.yaml]

apps:
  releases:
    hello: {chart: ./examples/charts/hello}

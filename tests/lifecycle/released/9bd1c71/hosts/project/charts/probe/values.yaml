origin: chart
removable: default
serviceAccount: {create: false}

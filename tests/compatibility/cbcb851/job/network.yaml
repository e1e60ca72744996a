project: ci-project
timing: {poll: 1s, settle: 4s}
defaults: {readiness: false}
up:
- {name: app, zone: us-east1-c, create_network: true, private_nodes: true,
   nat: true, firewall: [{allow: ['tcp:8080'], source_ranges: [203.0.113.0/24]}]}

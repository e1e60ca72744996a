project: ci-project
timing: {poll: 1s, settle: 4s}
defaults: {readiness: false}
up:
- {name: app, zone: us-west1-a, machine_type: e2-standard-4}

project: ci-project
timing: {poll: 1s, settle: 4s}
defaults: {readiness: false}
up:
- {name: app, zone: us-central1-a, retry_locations: [us-central1-b]}

up:
- name: test
  location: us-central1
  machine_type: ct6e-standard-4t
  tpu_topology: 4x4
  node_locations: any.

# A slice of 16 TPU chips on four nodes: v6e on Spot, else v5e on Spot, else v5e on demand.
# Pods select it by the node label provision-pool=tpu.
ttl: 3h

up:
- name: train
  # Most regions have a TPU generation in one zone only, so name several regions.
  location: us-east5-a
  retry_locations: [us-central1-a, us-west4-a]
  retry_on: [stockout, quota_location]

  # The default pool runs the system Pods.
  machine_type: e2-standard-4
  num_nodes: 1

  node_pools:
  - name: tpu
    machine_type: ct6e-standard-4t
    tpu_topology: 4x4  # With the machine type, this sets the number of nodes.
    node_locations: any
    spot: true
    fallbacks:
    - ct5lp-hightpu-4t
    - {machine_type: ct5lp-hightpu-4t, spot: false}

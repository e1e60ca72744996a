# Two GPU nodes, in whichever zone has them: L4s on Spot, else L4s on demand, else T4s.
# Pods select them by the node label provision-pool=gpu.
ttl: 3h

up:
- name: train
  location: us-central1-a
  retry_locations: [us-east1-c]
  # GPU quota is granted by region, and separately for Spot.
  retry_on: [stockout, quota_location]
  retry_for: 30m  # If everything is empty, go round again.

  # The default pool runs the system Pods.
  machine_type: e2-standard-4
  num_nodes: 1

  node_pools:
  - name: gpu
    machine_type: g2-standard-8  # It comes with one L4.
    num_nodes: 2
    disk_size_gb: 200  # GPU images are large.
    node_locations: any
    spot: true
    fallbacks:
    - {spot: false}
    - {machine_type: n1-standard-8, accelerators: nvidia-tesla-t4, spot: false}

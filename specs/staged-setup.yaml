# Add-ons installed one at a time, and a teardown for what would outlive the cluster.
#
#   provision run specs/staged-setup.yaml -- make e2e
#
# With a separate up and down, pass `down --spec`: the ledger holds no commands.
# The janitor runs none, and deletes only the disks and load balancers that it can prove ours.
up:
- name: staged
  location: us-central1-a
  retry_locations: [us-central1-b, us-east1-c]
  machine_type: e2-standard-4

  # The readiness wait follows each command, so that add-ons do not all start at once.
  setup:
  - [kubectl, create, namespace, e2e]
  - run: [kubectl, --namespace=e2e, create, deployment, web, --image=registry.k8s.io/pause:3.10]
    timeout: 2m

  teardown:
  # Deleting a Service of this type, or an Ingress, releases its load balancer.
  - run: [kubectl, delete, services, --all-namespaces, --field-selector=spec.type=LoadBalancer]
    timeout: 5m
  - run: [kubectl, delete, ingresses, --all-namespaces, --all]
    timeout: 5m
  # A claim keeps its disk for as long as a pod mounts it, so the workloads go first.
  - run: [kubectl, --namespace=e2e, delete, "deployments,statefulsets,jobs,pods", --all]
    timeout: 5m
  - run: [kubectl, delete, persistentvolumeclaims, --all-namespaces, --all]
    timeout: 5m

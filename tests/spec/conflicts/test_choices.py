"""The faults of purchases, GPUs, TPUs, `fallbacks`, `any` and `existing_cluster`."""

import pytest

from tests.spec.writing import faults, load, one

V6E = "machine_type: ct6e-standard-4t"
G2 = "machine_type: g2-standard-8"
T4 = "machine_type: n1-standard-4; accelerators: nvidia-tesla-t4"
SHARED = "existing_cluster: shared"
# Each has a profile's keys, and the start of its only fault after `up[0].`.
OF_ANY_POOL = [
    ("node_locations: us-central1-*", "node_locations: 'us-central1-*' is not a zone. Write any"),
    ("node_locations: [us-central1-a, any]", "node_locations: any stands alone."),
    ("node_locations: any; node_pool: {locations: [a]}", "node_locations: node_pool.locations"),
    ("spot: yes; reservation: mine", "reservation: cannot be used with spot."),
    ("spot: yes; flex_start: yes", "flex_start: cannot be used with spot."),
    ("flex_start: yes; reservation: any", "reservation: cannot be used with flex_start."),
    ("flex_start: yes; autoscaling: {min: 1, max: 2}", "autoscaling: a flex_start pool starts"),
    ("flex_start: yes; num_nodes: 0", "num_nodes: a flex_start pool starts"),
    ("flex_start: yes; node_pool: {initialNodeCount: 1}", "flex_start: node_pool.initialNodeCount"),
    (f"{G2}; accelerators: nvidia-tesla-t4", "accelerators: g2-standard-8 always has 1 nvidia-l4."),
    (f"{G2}; accelerators: {{type: nvidia-l4, count: 2}}", "accelerators: g2-standard-8 always"),
    (f"{V6E}; accelerators: nvidia-l4", "accelerators: ct6e-standard-4t has TPUs"),
    ("tpu_topology: 4x4", "tpu_topology: needs a machine_type with TPUs"),
    (f"{V6E}; tpu_topology: 16", "tpu_topology: '16' is not a topology"),
    (
        f"{V6E}; tpu_topology: 2x2x4",
        "tpu_topology: a topology of ct6e-standard-4t has 2 dimensions",
    ),
    (f"{V6E}; tpu_topology: 1x1", "tpu_topology: 1x1 is 1 chip(s), which do not fill nodes of 4"),
    (f"{V6E}; tpu_topology: 4x4; num_nodes: 2", "num_nodes: tpu_topology 4x4 is 4 node(s)"),
    (f"{V6E}; tpu_topology: 4x4; autoscaling: {{max: 8}}", "autoscaling: tpu_topology 4x4 is 4"),
    ("machine_type: ct6e-standard-8t; tpu_topology: 4x4", "tpu_topology: 4x4 needs several nodes"),
    ("machine_type: tpu7x-standard-4t; tpu_topology: 2x2x2", "tpu_topology: a slice of several"),
    (
        f"{V6E}; tpu_topology: 4x4; node_locations: [us-central1-a, us-central1-b]",
        "tpu_topology: a slice of several nodes lies in one zone",
    ),
    ("fallbacks: [{name: b}]", "fallbacks[0].name: a fallback keeps its pool's name."),
    (
        "fallbacks: [{fallbacks: [a-b]}]",
        "fallbacks[0].fallbacks: a fallback cannot have fallbacks.",
    ),
    ("fallbacks: [{zone: us-east1-b}]", "fallbacks[0].zone: a fallback stays in its cluster's"),
    ("fallbacks: [us-east1-b]", "fallbacks[0]: 'us-east1-b' is a location."),
    ("fallbacks: [spot]", "fallbacks[0]: 'spot' is not a machine type"),
    ("fallbacks: [{}]", "fallbacks[0]: is empty."),
    ("fallbacks: [a-b, a-b]", "fallbacks[1]: is the same as the pool or as an earlier fallback."),
    ("fallbacks: [{spot: no}]", "fallbacks[0]: is the same as the pool"),
    (f"fallbacks: [{', '.join(f'a-{n}' for n in range(21))}]", "fallbacks: has 21 entries."),
    ("fallbacks: [{flex_start: yes}, a-b]", "fallbacks[1]: comes after flex_start"),
    ("flex_start: yes; fallbacks: [a-b]", "fallbacks[0]: comes after flex_start"),
    ("spot: yes; fallbacks: [{flex_start: yes}]", "fallbacks[0].flex_start: cannot be used with"),
    (
        "reservation: r; fallbacks: [{spot: yes}]",
        "fallbacks[0]: inherits reservation from its pool",
    ),
    ("reservation: r; fallbacks: [a-b]", "fallbacks[0]: inherits the reservation r, which holds"),
    ("disk_type: pd-ssd; fallbacks: [n4-standard-8]", "fallbacks[0]: inherits disk_type from its"),
    (f"{T4}; fallbacks: [n2-standard-4]", "fallbacks[0]: inherits accelerators from its pool"),
    (
        "fallbacks: [{accelerators: nvidia-tesla-t4}]",
        "fallbacks[0].accelerators: e2-medium takes no",
    ),
    (
        "fallbacks: [{machine_type: n4-standard-8, disk_type: pd-ssd}]",
        "fallbacks[0].disk_type: n4-standard-8 cannot boot from pd-ssd.",
    ),
    (
        "machine_type: n1-standard-4; accelerators: nvidia-l4; node_locations: any",
        "accelerators: n1-standard-4 cannot have nvidia-l4.",
    ),
    (
        f"{G2}; accelerators: {{type: nvidia-l4, gpu_driver_version: latest}}; "
        "fallbacks: [{image_type: ubuntu_containerd}]",
        "fallbacks[0]: inherits accelerators from its pool: the latest driver needs",
    ),
    ("reservation: r; node_locations: any", "reservation: a reservation lies in one zone"),
    (
        "reservation: r; fallbacks: [{node_locations: any}]",
        "fallbacks[0]: inherits reservation from its pool: a reservation lies in one zone",
    ),
    (f"{V6E}; reservation: any; node_locations: any", "reservation: TPUs use only a reservation"),
    ("machine_type: ct6e_4t; tpu_topology: 4x4", "machine_type: 'ct6e_4t' is not"),
    ("machine_type: n1; accelerators: a; node_locations: any", "machine_type: 'n1' is not"),
    ("fallbacks: [{machine_type: n1, accelerators: a}]", "fallbacks[0].machine_type: 'n1' is not"),
    (f"{V6E}; tpu_topology: 3x4", "tpu_topology: 3x4 cannot be made of nodes"),
    (f"{V6E}; tpu_topology: 400x400", "tpu_topology: 400x400 is 40,000 nodes."),
    ("flex_start: yes; node_pool: {config: {spot: yes}}", "flex_start: cannot be used with node_"),
    ("flex_start: yes; node_version: 1.31", "flex_start: needs 1.32.2 or later, not 1.31."),
    (f"{G2}; fallbacks: [n1-standard-8]", "fallbacks[0]: n1-standard-8 cannot have the pool's"),
    (
        f"{G2}; accelerators: nvidia-l4; fallbacks: [n1-standard-8]",
        "fallbacks[0]: inherits accelerators from its pool: n1-standard-8 cannot have nvidia-l4.",
    ),
    (f"{V6E}; tpu_topology: 4x4; fallbacks: [a-b]", "fallbacks[0]: inherits tpu_topology from its"),
    (
        f"{V6E}; tpu_topology: 4x4; num_nodes: 4; fallbacks: [{{tpu_topology: 2x4}}]",
        "fallbacks[0]: inherits num_nodes from its pool: tpu_topology 2x4 is 2 node(s)",
    ),
    ("fallbacks: [{autoscaling: {min: 1}}]", "fallbacks[0].autoscaling: max is missing."),
    ("fallbacks: [{node_version: oldest}]", "fallbacks[0].node_version: cannot be oldest."),
]
OF_A_PROFILE = [
    ("fallbacks: [{node_locations: us-east1-b}]", "location: node_locations has us-east1-b"),
    (
        "fallbacks: [a-b]; cluster: {nodePools: [{name: a}]}",
        "fallbacks: cluster.nodePools replaces",
    ),
    ("node_locations: any; cluster: {nodePools: [{name: a}]}", "node_locations: cluster.nodePools"),
    ("node_locations: any; cluster: {locations: [a]}", "node_locations: cluster.locations names"),
    ("fallbacks: [{version: 1.35}]", "fallbacks[0].version: unknown key."),
    (
        "node_locations: any; node_pools: [{name: a, node_labels: provision-pool=b}]",
        "node_pools[0].node_labels: the run sets the node label provision-pool.",
    ),
    (
        "image_type: windows_ltsc; node_pools: [{name: a, node_locations: any}]",
        "image_type: a cluster whose pools have choices is created with only this pool",
    ),
    (
        "retry_locations: [{zone: us-east1-b, flex_start: yes}, us-west1-a]",
        "retry_locations[0].flex_start: must be the last choice",
    ),
    ("retry_for: 1h; retry_on: bringup", "retry_for: goes round after stockouts"),
    (
        "retry_locations: [{zone: us-b1, retry_for: 1h}]",
        "retry_locations[0].retry_for: cannot differ",
    ),
    ("retry_locations: any", "retry_locations: 'any' is not a zone or a region. Give a region"),
    (
        "node_pools: [{name: a, retry_for: 1h}]",
        "node_pools[0].retry_for: unknown key. Set it in the profile",
    ),
    ("existing_cluster: true", "existing_cluster: 'true' is not a cluster's name"),
    (
        f"existing_cluster: a/b; retry_locations: [{{zone: us-b1, {SHARED}}}]",
        "existing_cluster: 'a/b' is not a cluster's name alone",
    ),
    (f"{SHARED}; autopilot: yes", "autopilot: is for a new cluster"),
    (
        f"{SHARED}; node_pools: [{{name: a, accelerators: nvidia-l4}}]",
        "node_pools[0].accelerators: e2-medium takes no GPUs.",
    ),
    (f"{SHARED}; version: latest", "version: is for a new cluster"),
    (f"{SHARED}; create_network: yes", "create_network: is for a new cluster"),
    (f"{SHARED}; labels: a=b", "labels: is for a new cluster"),
    (f"{SHARED}; exact_name: yes", "exact_name: is for a new cluster"),
    (f"{SHARED}; machine_type: a-b", "machine_type: is for the default pool"),
    (f"{SHARED}; service_account: a@b.c", "service_account: is for the default pool"),
    (f"{SHARED}; count: 2", "count: existing_cluster is one cluster."),
    (
        f"{SHARED}; retry_locations: [us-east1-*]",
        "retry_locations[0]: an existing cluster is in one",
    ),
    (f"{SHARED}; retry_locations: [{{zone: us-b1, spot: yes}}]", "retry_locations[0].spot: is for"),
    (
        f"{SHARED}; retry_locations: [{{zone: us-b1, existing_cluster: null}}]",
        "retry_locations[0]: a profile's clusters all exist or are all new.",
    ),
    (
        f"retry_locations: [{{zone: us-b1, {SHARED}}}]",
        "retry_locations[0].existing_cluster: a profile's clusters all exist or are all new.",
    ),
]


def only_fault(text):
    (fault,) = faults(text)
    assert fault.startswith("spec.yaml:")
    return fault.partition(": up[0].")[2]


@pytest.mark.parametrize(("keys", "fault"), OF_ANY_POOL + OF_A_PROFILE)
def test_a_fault_is_reported_once_where_it_must_be_mended(keys, fault):
    assert only_fault(one(*keys.split("; "))).startswith(fault)


def test_a_further_pool_has_the_same_faults():
    for keys, fault in OF_ANY_POOL:
        text = one(f"node_pools: [{{name: a, {keys.replace(';', ',')}}}]")
        assert only_fault(text).startswith(f"node_pools[0].{fault}")


def test_an_inherited_key_is_reported_on_the_fallbacks_line():
    assert faults(one("reservation: mine", "fallbacks:", "- {spot: yes}")) == [
        "spec.yaml:6: up[0].fallbacks[0]: inherits reservation from its pool: cannot be used with "
        "spot. Keep one, with spot: false or reservation: none."
    ]


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        (f"{V6E}; tpu_topology: 4x4", "tpu_topology: a slice of several nodes lies in one zone"),
        (
            "autopilot: yes; node_locations: any",
            "node_locations: Autopilot chooses among the zones",
        ),
        (
            f"{V6E}; tpu_topology: 4x4; node_locations: any.",
            "node_locations: 'any.' is not a zone, such as us-central1-a, or any.",
        ),
        ("autopilot: yes; fallbacks: [a-b]", "fallbacks: Autopilot manages this itself."),
    ],
)
def test_faults_in_a_region(keys, fault):
    assert only_fault(one(*keys.split("; "), location="us-central1")).startswith(fault)


def test_a_leased_project_has_no_existing_cluster():
    text = "boskos: {url: 'http://boskos', type: gke-project}\n" + one(SHARED)
    assert only_fault(text).startswith("existing_cluster: cannot stand beside boskos")


def test_fallbacks_are_bounded_over_all_locations():
    fallbacks = f"fallbacks: [{', '.join(f'a-{n}' for n in range(20))}]"
    (fault,) = faults(one(fallbacks, f"retry_locations: [{'us-b1, ' * 50}]"))
    assert "has over 1,000 fallbacks" in fault


@pytest.mark.parametrize(
    "keys",
    [
        "spot: yes; reservation: any",
        "flex_start: yes; version: 1.32",
        "flex_start: yes; version: latest",
        "machine_type: a9-highgpu-8g; accelerators: nvidia-new; node_locations: any",
        "machine_type: ct5p-hightpu-4t; tpu_topology: 2x2x1",
        f"{G2}; accelerators: nvidia-l4-vws",
        f"{G2}; fallbacks: [e2-standard-8, {{machine_type: n1-standard-8, accelerators: []}}]",
        f"{V6E}; tpu_topology: 4x4; num_nodes: 0; autoscaling: {{max: 4}}",
        "machine_type: tpu7x-standard-4t; tpu_topology: 2x2x2; "
        "node_pool: {placementPolicy: {policyName: mine}}",
        "reservation: r; fallbacks: [{machine_type: a-b, reservation: none, node_locations: any}]",
        "fallbacks: [a-b, {flex_start: yes}]; retry_locations: us-east1-b",
        f"{SHARED}; node_pools: {{name: default-pool}}; retry_locations: us-east1",
    ],
)
def test_what_gke_takes_is_accepted(keys):
    assert load(one(*keys.split("; "))).up


def test_a_list_in_defaults_may_repeat_one_profiles_machine():
    (only,) = load("defaults: {fallbacks: [a-b, c-d]}\n" + one("machine_type: a-b")).up
    assert [place.settings.machine_type for place in only.places] == ["a-b", "c-d"]

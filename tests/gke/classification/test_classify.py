import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner.gke.classification import classify, explain, has_causes

CLUSTER = "projects/ci/zones/us-east1-b/clusters/mesh"
SUBNET = "projects/ci/regions/us-east1/subnetworks/nodes"
STOCKOUT = (
    "The zone 'projects/ci/zones/us-east1-b' does not have enough resources available to fulfill "
    "the request. Try a different zone, or try again later."
)
REGION_QUOTA = "Quota 'CPUS' exceeded. Limit: 24.0 in region us-east1."
PROJECT_QUOTA = 'Insufficient project quota to satisfy request: resource "ROUTES".'
UNREGISTERED = "All cluster resources were brought up, but: only 1 nodes out of 3 have registered."
UNHEALTHY = (
    'All cluster resources were brought up, but: component "kube-apiserver" from endpoint '
    '"gke-77aa-01" is unhealthy.'
)
IP_SPACE = f"IP space of '{SUBNET}' is exhausted."
DENIED = 'Required "container.clusters.create" permission(s) for "projects/ci".'
BUSY = "Cluster is running incompatible operation operation-17-ab."


def igm(errors, after="35m2.1s"):
    return (
        f"Not all instances running in IGM after {after}. Expected 3, running 0, transitioning 3. "
        f"Current errors: {errors}."
    )


def refusal(code, message, **fields):
    return {"error": {"code": code, "message": message, **fields}}


def failed(*messages, code=8):
    return {
        "status": "DONE",
        "error": {"code": code, "message": messages[0]},
        "statusMessage": messages[0],
        "clusterConditions": [{"message": message} for message in messages[1:]],
    }


PHRASES = {
    "stockout": [
        STOCKOUT,
        igm("[GCE_STOCKOUT]"),
        igm("[ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS]: Instance 'gke-a-1' creation failed"),
        "Zone 'us-east1-b' is not available right now. Try another zone.",
        "The region is temporarily out of capacity.",
        "Requested resource is exhausted: Zone 'us-east1-b' is not available.",
        "Resource pool exhausted in zone us-east1-b.",
        "The zone us-east1-b is temporarily out of resources.",
        "Scale up failed: GCE out of resources.",
        "The requested resources are currently unavailable in zone us-east1-b.",
        "4 nodes cannot be created due to lack of capacity.",
        "A g2-standard-8 VM instance is currently unavailable in the us-east1-b zone.",
        "Reservation does not have enough resources available for the request.",
        igm("[CONDITION_NOT_MET]: Specified reservation 'big' does not have available resources"),
        "Reservation big does not have sufficient capacity for the requested resources.",
        igm("[RESERVATION_CAPACITY_EXCEEDED]"),
        "Zone does not currently have sufficient capacity for the requested resources",
        "Still queued: there are not enough resources available.",
        "[LIMIT_EXCEEDED]: It could not provision queued instances in the allocated time",
    ],
    "quota_location": [
        REGION_QUOTA,
        'Insufficient regional quota to satisfy request: resource "SSD_TOTAL_GB".',
        "You cannot create more than 100 clusters in zone us-east1-b.",
        "Quota limit 'ChipsPerZone' has been exceeded. Limit: 4 in zone us-east1-b.",
    ],
    "quota_project": [
        PROJECT_QUOTA,
        igm("[GCE_QUOTA_EXCEEDED]: Quota 'GPUS_ALL_REGIONS' exceeded. Limit: 0.0 globally"),
    ],
    "unsupported_location": [
        'Accelerator type "nvidia-l4" does not exist in zone us-east1-b.',
        "The resource 'projects/ci/zones/us-east1-b/machineTypes/c4-standard-2' was not found",
        'Location "us-east9" does not exist.',
        'Machine type "c4-standard-2" is not supported in zone us-east1-b. Try another zone.',
    ],
    "bringup": [UNREGISTERED, UNHEALTHY, "Failed to create cluster"],
    "network": [
        IP_SPACE,
        'CIDR 10.8.0.0/20 for services is not available in network "ci".',
        'Adding it would exceed the maximum number of secondary ranges for subnet "nodes".',
        'Subnetwork "nodes" has reached the maximum number of secondary ranges (30).',
        "Exceeded the limit of 170 secondary ranges per subnet.",
        'Too many secondary ranges in subnetwork "nodes".',
        "The subnet has run out of IP addresses.",
        "Unable to allocate a /14 CIDR for pods.",
        'There is no network named "ci" in this project.',
        "Invalid value for field 'range': 10.4.0.0/20 conflicts with reserved IP range.",
        'Secondary range "pods" does not exist in network "ci", subnetwork "nodes".',
    ],
    "transient": ["Internal error encountered.", igm("[INTERNAL_ERROR]: Code: '-42'")],
    "rate_limit": [
        "Rate Limit Exceeded",
        "Quota exceeded for quota metric 'Reads' and limit 'Reads per minute' of service 'x'.",
    ],
    "busy": [
        BUSY,
        f"Google Compute Engine: The resource '{SUBNET}' is not ready.",
        'Subnetwork "nodes" is not ready.',
        "Operation operation-17-ab is currently repairing cluster mesh.",
        "Labels could not be set due to fingerprint mismatch.",
        "There is a peering operation in progress on the local or peer network. Try again later.",
        "Status is CREATING, and it requires reservation to be in READY state.",
    ],
    "already_exists": [f"Already exists: {CLUSTER}."],
    "not_found": [f"Not found: {CLUSTER}.", 'Cluster "mesh" in project "ci" was not found.'],
    "permission": [
        DENIED,
        igm("[CONDITION_NOT_MET]: Constraint constraints/compute.requireShieldedVm violated"),
        "This API method requires billing to be enabled.",
        "Request had invalid authentication credentials.",
    ],
    "invalid": [
        'Master version "1.2.3" is unsupported.',
        "Invalid disk size: it exceeds the maximum of the allowed range.",
        "Auto_repair cannot be false when release_channel RAPID is set.",
        igm("[CONDITION_NOT_MET]: No available resources in specified reservations 'big'"),
        igm("[CONDITION_NOT_MET]: Specified reservations [big] do not exist"),
        igm("[CONDITION_NOT_MET]: Unsupported TPU configuration"),
        "Could not find the given reservation with the following name: big",
        "Reservation big is incorrect for the requested resources.",
        "This machine is only compatible with Aggregate Reservations.",
        "Please target a reservation with workload_type = SERVING.",
    ],
    "unknown": [igm(""), "Failed to delete cluster", "", "The kubelet is out of resources."],
}
CASES = [(expected, text) for expected, texts in PHRASES.items() for text in texts]


@pytest.mark.parametrize(("expected", "text"), CASES)
def test_each_phrase_has_its_class_as_text_and_in_an_operation(expected, text):
    assert classify(text).error_class == expected
    assert classify(failed(text)).error_class == expected
    assert explain(text).error_class == expected


def test_every_row_of_a_corpus_gets_its_class(shared):
    rows = map(json.loads, (shared / "gke-errors.jsonl").read_text("utf-8").splitlines())
    for row in rows:
        text = row["message"]
        if row["delivery"] == "sync":
            reply = refusal(row["http_status"], text, status=row["rpc_code"])
        else:
            reply = {**failed(text, code=row["rpc_code"]), "clusterConditions": row["conditions"]}
        failures = classify(text), classify(reply), explain(text), explain(json.dumps(reply))
        assert {failure.error_class for failure in failures} == {row["class"]}, row["id"]


KEYS = st.sampled_from(
    [
        *("error", "code", "status", "message", "details", "errors", "reason", "violations"),
        *("statusMessage", "conditions", "canonicalCode", "nodePools", "items"),
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("<html>"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)


class TestStructure:
    @pytest.mark.parametrize(
        "reply",
        [
            {"clusterConditions": [{"code": "GCE_STOCKOUT", "message": "New words."}]},
            {"nodepool_conditions": [{"code": 1}]},
            {"status_message": STOCKOUT},
            {"nodePools": [{"conditions": [{"code": 1, "canonicalCode": 14}]}]},
            {"node_pools": [{}, {"status_message": STOCKOUT}]},
            {"items": [{"error": {"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": "No."}}]},
            {"code": 14, "message": STOCKOUT},
            {"error": STOCKOUT},
            refusal(503, "Unavailable.", errors=[{"reason": "insufficientCapacity"}]),
            refusal(429, STOCKOUT, errors=[{"reason": "rateLimitExceeded"}]),
        ],
    )
    def test_a_stockout_is_found_wherever_it_is_put(self, reply):
        assert classify(reply).error_class == "stockout"

    def test_details_name_the_cause(self):
        reply = refusal(400, "No.", details=[{"reason": "SERVICE_DISABLED"}])
        assert classify(reply).error_class == "permission"

    def test_detail_and_links_are_not_causes(self):
        reply = {**failed("Odd."), "detail": STOCKOUT, "targetLink": "GCE_STOCKOUT"}
        assert classify(reply).error_class == "unknown"

    def test_an_advisory_condition_does_not_hide_the_cause(self):
        advisory = {"code": 10, "message": "Node service account is missing permissions."}
        reply = {"statusMessage": STOCKOUT, "conditions": [advisory]}
        assert classify(reply).error_class == "stockout"

    @given(JSON)
    @settings(deadline=None, database=None)
    def test_any_json_gives_a_short_printable_message(self, reply):
        for failure in classify(reply), explain(json.dumps(reply)), explain(str(reply)):
            assert 0 < len(failure.message.encode()) <= 6000
            assert not {"\n", "\x1b", "\x00"} & set(failure.message)


class TestSeveralCauses:
    @pytest.mark.parametrize(
        ("deciding", "other", "expected"),
        [
            (STOCKOUT, UNREGISTERED, "stockout"),
            (STOCKOUT, UNHEALTHY, "stockout"),
            (STOCKOUT, "Internal error.", "stockout"),
            (REGION_QUOTA, STOCKOUT, "quota_location"),
            (PROJECT_QUOTA, REGION_QUOTA, "quota_project"),
            (IP_SPACE, STOCKOUT, "network"),
            (DENIED, STOCKOUT, "permission"),
            ("Autopilot clusters must be regional clusters.", STOCKOUT, "invalid"),
            (UNREGISTERED, igm(""), "bringup"),
        ],
    )
    def test_the_gravest_decides_and_comes_first(self, deciding, other, expected):
        for first, second in (deciding, other), (other, deciding):
            for reply in failed(first, second), f"\n\t(1) {first}\n\t(2) {second}":
                failure = classify(reply)
                assert (failure.error_class, failure.message) == (expected, f"{deciding} {other}")

    def test_a_permanent_cause_in_the_text_outranks_a_stockout_code(self):
        reply = {"conditions": [{"code": "GCE_STOCKOUT", "message": REGION_QUOTA}]}
        assert classify(reply).error_class == "quota_location"

    @pytest.mark.parametrize(
        ("reply", "symptom"),
        [
            (UNREGISTERED, True),
            (igm(""), True),
            ("Timed out waiting for cluster initialization.", True),
            (failed("Gave up.", code="DEADLINE_EXCEEDED"), True),
            (failed("Failed to create cluster", UNREGISTERED), True),
            (UNHEALTHY, False),
            (failed(UNREGISTERED, UNHEALTHY), False),
            (failed(UNREGISTERED, "The boot disk is corrupt."), False),
            (igm("[SOMETHING_NEW]: It broke"), False),
        ],
    )
    def test_a_symptom_says_only_that_nodes_are_missing(self, reply, symptom):
        assert classify(reply).symptom is symptom

    @pytest.mark.parametrize(
        ("text", "contended"),
        [
            (REGION_QUOTA, True),
            (PROJECT_QUOTA, True),
            (IP_SPACE, True),
            (f"The resource '{SUBNET}' was not found", False),
            (STOCKOUT, False),
        ],
    )
    def test_quotas_and_ranges_are_contended(self, text, contended):
        assert classify(text).contended is contended


class TestUsersText:
    @pytest.mark.parametrize(
        ("expected", "text"),
        [
            ("already_exists", "Already exists: projects/quota/zones/z/clusters/gce-stockout."),
            ("busy", "Operation operation-1 is currently creating cluster gce-stockout."),
            ("unknown", 'Label "does not have enough resources available" is odd.'),
            ("unknown", "It doesn't like 'GCE_STOCKOUT' or \u201clack of capacity\u201d."),
            ("stockout", f"Instance 'permission denied' creation failed: {STOCKOUT}"),
            ("not_found", "Not found: projects/example.com:ci/zones/z/clusters/networks."),
        ],
    )
    def test_quoted_names_and_paths_decide_nothing(self, expected, text):
        assert classify(text).error_class == expected
        assert explain(text).error_class == expected

    def test_a_given_name_decides_nothing_even_unquoted(self):
        assert classify("Odd tag GCE_STOCKOUT.", names=["GCE_STOCKOUT"]).error_class == "unknown"

    @pytest.mark.parametrize(("expected", "text"), CASES)
    def test_ordinary_names_leave_gkes_words_alone(self, expected, text):
        names = ["", "a", "x", "1", "is", "not", "quota", "zone", "resources", "network", "cluster"]
        assert classify(text, names=names).error_class == expected


class TestStatusCodes:
    @pytest.mark.parametrize(
        ("status", "expected"),
        [
            (400, "invalid"),
            (401, "permission"),
            (403, "permission"),
            (404, "not_found"),
            (408, "transient"),
            (409, "already_exists"),
            (418, "unknown"),
            (429, "rate_limit"),
            (502, "transient"),
        ],
    )
    def test_the_status_is_the_last_resort(self, status, expected):
        assert classify(refusal(status, "No.")).error_class == expected
        assert classify("", http_status=status).error_class == expected
        assert classify(REGION_QUOTA, http_status=status).error_class == "quota_location"

    def test_an_aborted_409_is_busy(self):
        assert classify(refusal(409, "No.", status="ABORTED")).error_class == "busy"

    def test_an_operations_code_8_says_nothing(self):
        assert classify(failed("No.", code=8)).error_class == "unknown"
        assert classify(failed("No.", code=13)).error_class == "transient"

    @pytest.mark.parametrize(
        ("status", "text", "expected"),
        [
            (404, "Not found: projects/ci/global/networks/shared.", "network"),
            (404, "Not found: projects/ci.", "permission"),
            (404, "Not found: GAIA email lookup.", "permission"),
            (404, 'Project "ci" not found.', "permission"),
            (404, 'Service account "n@ci.iam.gserviceaccount.com" does not exist.', "permission"),
            (404, "The resource 'projects/ci/global/images/cos' was not found", "unknown"),
            (409, f"The resource '{SUBNET}' already exists", "network"),
            (409, "The resource 'projects/ci/global/firewalls/all' already exists", "unknown"),
        ],
    )
    def test_another_resource_is_not_taken_for_the_cluster(self, status, text, expected):
        assert classify(refusal(status, text)).error_class == expected

    def test_no_location_cures_a_missing_network(self):
        assert classify('Network "shared" does not exist.').final
        assert not classify('Subnetwork "nodes" does not exist.').final

    @pytest.mark.parametrize(
        ("status", "expected"), [(502, "transient"), (403, "permission"), (404, "unknown")]
    )
    def test_a_proxys_page_goes_by_its_status_but_never_proves_a_cluster_gone(
        self, status, expected
    ):
        page = f"<!DOCTYPE html><title>Oops</title><p>{STOCKOUT}"
        failure = classify(page, http_status=status)
        assert failure.error_class == expected
        assert failure.message == f"HTTP {status} with an HTML page: Oops"


class TestRetryPatterns:
    @pytest.mark.parametrize(
        ("reply", "expected"),
        [
            (failed(UNHEALTHY), "custom"),
            (failed("Internal error."), "custom"),
            (refusal(403, DENIED), "custom"),
            (failed(STOCKOUT), "stockout"),
            (refusal(409, f"Already exists: {CLUSTER}."), "already_exists"),
            (refusal(404, f"Not found: {CLUSTER}."), "not_found"),
            (refusal(400, BUSY), "busy"),
            (refusal(503, "Later."), "transient"),
        ],
    )
    def test_a_match_is_custom_unless_the_lifecycle_needs_the_class(self, reply, expected):
        assert classify(reply, patterns=["."]).error_class == expected

    def test_a_pattern_sees_what_gke_quotes(self):
        assert classify(UNHEALTHY, patterns=['"kube-apiserver" from']).error_class == "custom"

    @pytest.mark.parametrize(
        "text",
        ['Odd: "flaky".', "Odd: cluster flaky.", "Odd: clusters/flaky", "Odd: gke-flaky-pool-1a"],
    )
    def test_a_pattern_does_not_see_the_users_names(self, text):
        assert classify(text, names=["flaky"], patterns=[".*flaky.*"]).error_class == "unknown"


class TestMessage:
    def test_a_cause_within_another_is_given_once(self):
        wrapped = igm(f"[GCE_QUOTA_EXCEEDED]: {REGION_QUOTA[:-1]}")
        assert classify(failed(REGION_QUOTA, wrapped)).message == wrapped

    def test_the_same_failure_of_many_nodes_is_given_once(self):
        texts = [f"Instance 'gke-mesh-pool-{n}' creation failed: {STOCKOUT}" for n in range(40)]
        assert classify({"items": [{"error": {"message": t}} for t in texts]}).message == texts[0]

    @pytest.mark.parametrize(
        "text",
        [
            "Too many node pools per cluster (15) for this request.",
            "The limit (1) is below the count (2) in this zone.",
            "Too many node pools per cluster\n(15) for this request.",
        ],
    )
    def test_a_number_in_brackets_stays_where_it_numbers_no_list(self, text):
        assert classify(text).message == explain(text).message == text.replace("\n", " ")

    def test_a_list_on_one_line_is_still_split_around_such_a_number(self):
        message = classify(f"Failed: (1) Pools (15) are too many. (2) {STOCKOUT}").message
        assert message == f"{STOCKOUT} Failed: Pools (15) are too many."

    def test_listed_values_are_kept(self):
        assert classify("It must be one of\n- on\n- off").message == "It must be one of; on; off"

    def test_stack_traces_and_control_characters_are_dropped(self):
        text = f"\x1b[31m{UNHEALTHY}\x07\ngoroutine 7 [running]:\nmain.invalid()\n\tstack.go:24"
        assert classify(text).message == UNHEALTHY

    def test_the_deciding_cause_survives_the_limit(self):
        message = classify(failed("word " * 2000, STOCKOUT)).message
        assert message.startswith(STOCKOUT)
        assert len(message) == 1500

    def test_a_code_stands_in_for_missing_words(self):
        assert classify({"conditions": [{"code": 1}]}).message == "GCE_STOCKOUT"
        assert classify({}, http_status=503).message == "HTTP 503"

    @pytest.mark.parametrize(
        "unit", ["-", ".", " ", "\n", "\\", "'", ' "', "a/", "a.", "required ", "(1) ", "error: '"]
    )
    def test_huge_input_takes_little_time(self, unit):
        text = f"{unit * 300_000} {STOCKOUT}"
        started = time.process_time()
        classify(text, names=["a"], patterns=[".*never.*"])
        explain(text)
        assert time.process_time() - started < 5


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        ({"status": "DONE"}, False),
        ({"error": {}, "statusMessage": " ", "clusterConditions": []}, False),
        ({"error": {"code": 0, "message": "", "details": []}}, False),
        ({"detail": "Some nodes are slow to start."}, False),
        ({"clusterConditions": [{"code": "CA_EXPIRING", "message": "Rotate it."}]}, False),
        ({"error": {"code": 13}}, True),
        ({"error": {"code": 99}}, True),
        ({"statusMessage": "Failed to create cluster"}, True),
        ({"nodepoolConditions": [{"code": "GCE_STOCKOUT"}]}, True),
    ],
)
def test_an_operation_failed_if_any_field_gives_a_cause(operation, expected):
    assert has_causes(operation) is expected


class TestExplain:
    @pytest.mark.parametrize(
        "text",
        [
            "Warning: the pool is odd.",
            "Warning: the pool is odd.\nNote: so is the zone.",
            "12:30:00 is not a start time.",
            r"The path 'C:\new\table' is odd.",
            'The field is odd. details: "its value is too long", so shorten it.',
            "Two faults:\n1: the pool is odd\nwith reason,\n2: not one of ssd, localSsd",
        ],
    )
    def test_text_that_no_tool_wrapped_is_not_changed(self, text):
        assert explain(text).message == text.replace("\n", " ")

    def test_a_lone_note_is_classified(self):
        assert explain(f"Note: {STOCKOUT}").error_class == "stockout"

    @pytest.mark.parametrize(
        "pasted",
        [
            "ERROR: (gcloud.container.clusters.create) ResponseError: code=403, "
            f"message={STOCKOUT}",
            "WARNING: Insufficient quota may slow you.\nCreating cluster mesh...\n"
            "ERROR: (gcloud.container.clusters.create) Operation [<Operation\n"
            " clusterConditions: [<StatusCondition\n code: CodeValueValuesEnum(GCE_STOCKOUT, 1)\n"
            f" message: {STOCKOUT!r}>]\n detail: 'Quota exceeded'\n statusMessage: u{STOCKOUT!r}\n"
            f" zone: 'us-east1-b'>] finished with error: {STOCKOUT}\n",
            f"╷\n│ Error: googleapi: Error 429: {STOCKOUT[:60]}\n│ {STOCKOUT[60:]}\n│ Details:\n"
            '│ [\n│   {\n│     "requestId": "0x1"\n│   }\n│ ]\n│ , rateLimitExceeded\n│\n'
            '│   with google_container_cluster.ci,\n│   on main.tf line 4, in resource "x":\n╵',
            'Traceback (most recent call last):\n  File "up.py", line 3, in <module>\n'
            "google.api_core.exceptions.ServiceUnavailable: 503 POST "
            f"https://container.googleapis.com/v1/projects/ci/clusters?%24alt=json: {STOCKOUT}",
            STOCKOUT.replace("enough ", "enough\r\n  "),
            json.dumps(failed(STOCKOUT), indent=2),
            f"```json\n{json.dumps([{'status': 'DONE'}, failed(STOCKOUT)])}\n```",
        ],
    )
    def test_a_tools_wrapping_is_removed(self, pasted):
        failure = explain(pasted)
        assert (failure.error_class, failure.message) == ("stockout", STOCKOUT)

    @pytest.mark.parametrize(
        ("pasted", "expected"),
        [
            ("ResponseError: code=403, message=No.", "permission"),
            ("Error: googleapi: Error 400: No., badRequest", "invalid"),
            ("exceptions.TooManyRequests: 429 GET https://example.com/v1: No.", "rate_limit"),
            (
                '<HttpError 503 when requesting https://example.com returned "Not today.">',
                "transient",
            ),
            ("<html><title>502 Bad Gateway</title></html>", "transient"),
            ("Expected 500, running 404.", "unknown"),
        ],
    )
    def test_a_status_in_the_text_is_the_last_resort(self, pasted, expected):
        assert explain(pasted).error_class == expected

    @pytest.mark.parametrize(
        "pasted",
        [
            f"12:00:01 reply was {json.dumps(failed(STOCKOUT))}",
            f"level=error msg={json.dumps(STOCKOUT)} job=e2e",
            f"RuntimeError({STOCKOUT!r})",
            json.dumps(STOCKOUT),
            f'status:\n  message: "{STOCKOUT[:55]}\\\n    \\{STOCKOUT[55:]}"',
            "progress\n" * 50_000 + f"Error: {STOCKOUT}\n" + "cleaning up\n" * 50_000,
        ],
        ids=["embedded", "logfmt", "repr", "string", "yaml", "long"],
    )
    def test_an_error_is_found_within_a_log(self, pasted):
        assert explain(pasted).error_class == "stockout"

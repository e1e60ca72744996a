"""Lists the codes and phrases by which GKE and Compute signal each error class.

Phrases are matched against `masking.service_words`, where `<x>` stands for a name and
`<clusters>` for a path of that kind. `~` is a short gap within one sentence.
"""

from __future__ import annotations

from dataclasses import dataclass

from provisioner.errors import ErrorClass

_GAP = r"(?:[^.;]|\.(?! )){0,160}?"


@dataclass(frozen=True)
class Meaning:
    """A class, with the flags that `Failure` carries."""

    error_class: ErrorClass
    symptom: bool = False
    contended: bool = False
    final: bool = False


# The pattern is compiled when it is first used, since most runs classify no error.
Rule = tuple[Meaning, str]


def _rule(meaning: Meaning, *phrases: str) -> Rule:
    return meaning, "|".join(phrases).replace("~", _GAP)


STOCKOUT = Meaning("stockout")
PERMISSION = Meaning("permission")
INVALID = Meaning("invalid")
UNSUPPORTED = Meaning("unsupported_location")
QUOTA_LOCATION = Meaning("quota_location", contended=True)
QUOTA_PROJECT = Meaning("quota_project", contended=True)
RANGE_TAKEN = Meaning("network", contended=True)
RATE_LIMIT = Meaning("rate_limit")
TRANSIENT = Meaning("transient")
BUSY = Meaning("busy")
UNKNOWN = Meaning("unknown")

# Codes that name a cause, whether they come in a field or within the text.
_CODES = {
    STOCKOUT: "GCE_STOCKOUT ZONE_RESOURCE_POOL_EXHAUSTED RESOURCE_POOL_EXHAUSTED"
    " REGION_RESOURCE_POOL_EXHAUSTED resource_availability insufficientCapacity"
    " RESERVATION_CAPACITY_EXCEEDED",
    INVALID: "RESERVATION_NOT_FOUND RESERVATION_INCOMPATIBLE UNSUPPORTED_TPU_CONFIGURATION",
    QUOTA_LOCATION: "GCE_QUOTA_EXCEEDED QUOTA_EXCEEDED RESOURCE_QUOTA_EXCEEDED",
    RANGE_TAKEN: "IP_SPACE_EXHAUSTED",
    PERMISSION: "PERMISSIONS_ERROR GCE_PERMISSION_DENIED IAM_PERMISSION_DENIED"
    " SERVICE_ACCOUNT_ACCESS_DENIED GKE_SERVICE_ACCOUNT_DELETED CLOUD_KMS_KEY_ERROR"
    " CLOUD_KMS_KEY_DESTROYED SERVICE_DISABLED BILLING_DISABLED CONSUMER_INVALID"
    " CONSUMER_SUSPENDED USER_PROJECT_DENIED SECURITY_POLICY_VIOLATED ACCESS_TOKEN_EXPIRED"
    " ACCESS_TOKEN_SCOPE_INSUFFICIENT CREDENTIALS_MISSING accessNotConfigured",
    RATE_LIMIT: "RATE_LIMIT_EXCEEDED RESOURCE_OPERATION_RATE_EXCEEDED rateLimitExceeded"
    " userRateLimitExceeded",
    BUSY: "CLUSTER_ALREADY_HAS_OPERATION RESOURCE_NOT_READY resourceNotReady RESERVATION_NOT_READY",
    TRANSIENT: "INTERNAL_ERROR",
}
REASONS = {code: meaning for meaning, codes in _CODES.items() for code in codes.split()}

FULL_RESERVATION = (
    r"reservations?>? (?:\S+ )?(?:does(?: not|n't) have (?:enough|available|sufficient)"
    r"|is insufficient)|insufficient reserved capacity"
)
_MISSING = r"(?:(?:was |is )?not found|do(?:es)?(?: not|n't) exist|(?:could not|cannot) be found)"
_PLACE = r"(?:the |this )?(?:<x> )?(?:zone|region|location)"
_ADDRESSES = r"\b(?:IPs|(?:IP|address) space|IP address(?:es)?|CIDR|(?:IP|secondary) ranges?)\b"
_USED_UP = r"\b(?:exhausted|overlaps|(?:already|is) (?:being )?(?:used|in use)|is full)"
_LACKS = (
    r"\b(?:insufficient|not (?:have )?enough|(?:no|not have) (?:more|free|available)|r[au]n out"
    r"|exceed\w* (?:the )?max\w*|(?:cannot|could not|unable to) (?:allocate|reserve))"
)
# "Cluster c in project p was not found" is about the cluster.
_SUBJECT = r"(?<!\bin )(?<!\bfor )"


def _missing(noun: str, kinds: str) -> str:
    """That a resource is missing, whether it is given by noun and name or by its path."""
    path = f"<(?:{kinds})>"
    return rf"{_SUBJECT}(?:\b(?:{noun}) (?:\S+ )?|{path} ){_MISSING}|not found: {path}"


# Within one clause the first rule that matches wins, so the narrower ones come first.
RULES = (
    _rule(
        UNSUPPORTED,
        r"permission denied on <locations>",
        _missing("zone|region|location", "zones|regions|locations"),
    ),
    _rule(
        PERMISSION,
        r"\brequire[ds]? ~permission|permissions? (?:\S+ )?denied|\baccess (?:is )?denied",
        r"(?:not have|missing|lacks?|insufficient) ~(?:permissions?|access to|scopes)\b",
        r"\bnot authorized|\bunauthori[sz]ed",
        r"\bAPI ~(?:not been (?:used|enabled)|not enabled|is disabled)|should enable service",
        rf"\baccount ~(?:{_MISSING}|disabled|deleted)|GAIA email lookup",
        _missing("project", "projects|serviceAccounts"),
        r"\b(?:project|consumer) ~(?:been (?:deleted|suspended)|(?:marked|scheduled) for deletion)",
        r"<(?:custom)?constraints>|\borg(?:anization)?(?:'s)? polic|VPC Service Controls",
        r"\bbilling ~(?:enabled|disabled|closed)|(?:enable|requires) billing",
        r"(?:authentication|default|invalid) credential|invalid_grant|reauthentication",
        r"\bKMS key ~(?:disabled|destroyed)",
    ),
    _rule(
        RATE_LIMIT,
        r"quota exceeded for quota (?:metric|group)(?!~per day)",
        r"\brate (?:limit )?exceeded|too many (?:requests|operations)|concurrent operations",
    ),
    _rule(
        QUOTA_PROJECT,
        r"insufficient (?:project|global) quota|limit: \S+ globally|quota ~per day",
        r"(?-i:_ALL_REGIONS|[Qq]uota (?:\w+_GLOBAL|(?:SUB)?NETWORKS|ROUTES|FIREWALLS)\b)",
    ),
    _rule(
        QUOTA_LOCATION,
        r"insufficient (?:regional |zonal )?quota|\bquota (?:\S+ )?exceeded|exceed\w* ~\bquota",
        r"cannot create more than \S+ clusters|(?:maximum number|limit) of (?:\d+ )?clusters",
        r"\bquota limit ~exceeded\. limit: \S+ in (?:zone|region)",
    ),
    _rule(STOCKOUT, FULL_RESERVATION),
    _rule(BUSY, r"requires reservation to be in READY state"),
    _rule(
        INVALID,
        rf"reservations?>? ~(?:not have|must|is incorrect|{_MISSING})|not find ~reservation",
        # This one sounds like a full reservation, but Compute means one for other machines.
        r"no available resources in specified reservation",
        r"aggregate ?reservation|must use ReservationAffinity|target a reservation with",
        r"unsupported TPU configuration",
    ),
    _rule(
        RANGE_TAKEN,
        rf"(?:{_ADDRESSES}|range )~{_USED_UP}|{_LACKS}~{_ADDRESSES}",
        rf"{_ADDRESSES}~not available in (?:the )?(?:sub)?net|\bno IP (?:space|addresses)",
        r"(?:too many|(?:maximum number|limit) of(?: \d+)?) secondary ranges",
        r"(?:conflicts?|overlaps?) with ~(?:subnet|range|route|network|CIDR)|conflicting IP",
        r"(?:\bsubnet(?:work)? \S+|<subnetworks>) already exists|already exists: <subnetworks>",
    ),
    _rule(
        Meaning("network"),
        rf"not have an? ~subnetwork|secondary range ~{_MISSING}|not valid for network",
        _missing("subnet|subnetwork", "subnetworks"),
        r"\bno (?:subnet|subnetwork|secondary range) (?:named|called|with)",
    ),
    # A network is global, so what is wrong with it is wrong in every location.
    _rule(
        Meaning("network", final=True),
        _missing("network", "networks"),
        r"\bno network (?:named|called|with)",
        r"\bnetwork ~has no route|(?:maximum number|limit) ~peerings",
    ),
    _rule(
        STOCKOUT,
        r"(?:instance|VM|accelerator|type)\b~is currently unavailable in",
    ),
    _rule(
        UNSUPPORTED,
        rf"(?:not (?:exist|found|supported|available|offered)|unsupported) (?:in|for) {_PLACE}",
        rf"invalid (?:machine|accelerator|disk) type ~in {_PLACE}",
        r"\b(?:zone|region|location) (?:<\w+> )?(?:does not support|is not supported)",
        r"(?:unknown|invalid|unsupported) (?:zone|region|location)\b",
        rf"<(?:machine|accelerator|disk)Types> {_MISSING}",
    ),
    _rule(BUSY, r"fingerprint ~(?:mismatch|not match|invalid)"),
    _rule(INVALID, r"invalid (?:value for )?field|\bversion ~(?:unsupported|must be)"),
    _rule(
        STOCKOUT,
        r"(?:zone|region|location|engine|<\w+>) does(?: not|n't) have enough resources",
        r"not (?:have )?enough resources available|\bstate: ?STOCKOUT|\b(?:out of|no) stock\b",
        r"(?:lack of|out of|no more|insufficient|not (?:\w+ ){0,2}(?:enough|sufficient)) capacity",
        r"\b(?:zone|region|engine|GCE)\b~\bout of resources|resource pool (?:is )?exhausted",
        rf"\bresources? ~(?:exhausted|(?:currently|temporarily) unavailable)(?: in|:) {_PLACE}",
        r"not provision queued instances in the allocated time",
        # Advice to go elsewhere means a stockout, since lasting faults were matched above.
        r"\btry (?:again )?(?:in )?(?:another|a different) (?:zone|region|location)",
    ),
    _rule(
        BUSY,
        r"\b(?:operation|cluster|pool)\b~is (?:currently|already) (?:being \w+|\w+ing\b)",
        r"incompatible operation|operation ~in progress|try again once it is done",
        r"(?:<subnetworks>|<networks>|<resource>|(?:resource|network|subnet) <x>) is not ready",
    ),
    _rule(
        Meaning("already_exists"),
        r"already exists: <(?:clusters|nodePools)>|<(?:clusters|nodePools)> already exists",
    ),
    _rule(
        Meaning("not_found"),
        _missing("cluster|pool|operation", "clusters|nodePools|operations"),
    ),
    _rule(Meaning("bringup"), r"\bcomponent ~unhealthy|nodes? ~(?:are|is) unhealthy"),
    _rule(
        Meaning("bringup", symptom=True),
        r"ha(?:ve|s) (?:not )?registered|nodes? ~(?:failed to|did not) (?:register|join)",
        r"timed out waiting for (?:the )?(?:cluster|nodes?)",
    ),
    _rule(Meaning("bringup"), r"all cluster resources were brought up"),
    _rule(
        TRANSIENT,
        r"service is (?:currently |temporarily )?unavailable|not fully initialized",
        r"(?:internal|backend) (?:server )?error",
    ),
    # These name another resource, so their 404 or 409 must not be taken for the cluster's.
    _rule(
        UNKNOWN,
        _missing("image|template|instance|group|firewall|route|policy|key|topic", "resource"),
        r"<(?:resource|networks)> (?:already exists|is already being used)",
        r"already exists: <(?:resource|networks)>",
    ),
    _rule(
        Meaning("unknown", symptom=True),
        r"not all instances running in IGM(?!.{0,200}errors?: ?[^ .;-])",
    ),
)

# Ordinary English that only hints at a class. An HTTP status says more.
HINTS = (
    _rule(Meaning("already_exists"), r"already exists"),
    _rule(
        INVALID,
        r"\b(?:invalid|unsupported|incompatible|must|requires?|should (?:not )?be|deprecated)\b",
        r"\bcan(?:not|'t| only) (?:be (?!found|reached)|use|specify|set|enable|have)",
        r"\b(?:not|only|no longer) (?:a |within )?(?:supported|allowed|valid|compatible)",
        r"\bis required|\bno valid|(?:smaller|larger|less|greater) than",
    ),
    _rule(Meaning("not_found"), r"\bnot found"),
    _rule(Meaning("bringup"), r"failed to create cluster\W*$"),
    _rule(
        TRANSIENT,
        r"try again later|connection (?:reset|refused|aborted)|bad gateway|gateway time",
        r"(?:read|connection|request) timed out|max retries exceeded",
    ),
)

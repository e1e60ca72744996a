"""Reads a cluster once, page by page, and keeps only what is wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from provisioner.health.checks import control_plane, pods, workloads
from provisioner.health.checks.expectation import Expectation, parse_selector
from provisioner.health.checks.nodes import Node, node_of, node_problems, reserved_by
from provisioner.health.checks.problems import Outlook, Problem, Ref
from provisioner.health.client.kube import Json, Kube, has_condition
from provisioner.nested import dig

# Names resolve through DNS, and the API server reaches webhooks and logs through konnectivity.
_ESSENTIAL = {
    Ref("Deployment", "kube-dns", "kube-system"): "names will not resolve",
    Ref("Deployment", "coredns", "kube-system"): "names will not resolve",
    Ref("Deployment", "konnectivity-agent", "kube-system"): "webhooks will fail",
}
_AUTOPILOT_API = "/apis/auto.gke.io"


@dataclass
class Survey:
    """One reading of a cluster. It fills in as replies arrive, so a partial one is still useful."""

    kube: Kube
    expectation: Expectation
    # A crashing pod can be Ready at every poll, so restarts are compared between surveys.
    earlier_restarts: Mapping[Ref, int] = field(default_factory=dict)
    # This is called with each pod and workload, which the survey does not keep.
    visit: Callable[[Ref, Json], None] = lambda ref, document: None

    answered: bool = False
    problems: list[Problem] = field(default_factory=list)
    nodes: Sequence[Node] = ()
    restarts: dict[Ref, int] = field(default_factory=dict)
    warning: str | None = None
    # These namespaces have pods that the spec itself leaves without a node.
    _namespaces_pending_by_design: set[str] = field(default_factory=set)
    # The rest is about the pods of each workload, and is judged once that has been read too.
    _has_ready_pod: set[Ref | None] = field(default_factory=set)
    _has_excused_pod: set[Ref | None] = field(default_factory=set)
    _pending_essentials: dict[Ref, Json] = field(default_factory=dict)
    _failed_pods: dict[Ref, Problem] = field(default_factory=dict)
    _unhealthy_pods: dict[Ref | None, list[tuple[str, Problem]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def take(self) -> None:
        self.check_server()
        self.answered = True
        if self.problems:
            # A server that has lost etcd leaves other reads hanging, which would hide the cause.
            return
        if self.expectation.covers_nodes:
            self.check_nodes()
            self.problems += control_plane.service_account_problems(self.kube)
        if self.expectation.workloads:
            self.check_workloads()

    def check_server(self) -> None:
        if problem := control_plane.server_problem(self.kube):
            self.problems.append(problem)

    def check_nodes(self) -> None:
        self.nodes = [node_of(document) for document in self.kube.items("nodes")]
        if self.expectation.pools is None and self._is_idle_autopilot():
            self.expectation = replace(self.expectation, starts_empty=True)
        self.problems += node_problems(self.nodes, self.expectation)
        if not self.expectation.starts_empty and (
            keys := reserved_by(self.nodes, self.expectation)
        ):
            self.warning = f"every node is tainted, so a pod must tolerate {' or '.join(keys)}."

    def check_workloads(self) -> None:
        matched = 0
        for namespace in self.expectation.namespaces or (None,):
            try:
                found = self._check_pods(namespace) + self._check_controllers(namespace)
            finally:
                # These pods have no workload that was read.
                self.problems += [p for each in self._unhealthy_pods.values() for _, p in each]
                self._unhealthy_pods.clear()
            matched += found
            if namespace and not found:
                self.problems += control_plane.namespace_problems(self.kube, namespace)
        if self.expectation.selector and not matched:
            ref = Ref("Selector", self.expectation.selector)
            self.problems.append(Problem(ref, "matches no pod or workload"))
        self._check_essentials()
        if self.nodes and self.expectation.covers_nodes:
            self._check_system_pods_exist()
            # The control plane reaches aggregated APIs through agents in kube-system.
            if "kube-system" not in self._namespaces_pending_by_design:
                covers = self._expects_pods_in
                self.problems += control_plane.aggregated_api_problems(self.kube, covers)

    def _is_idle_autopilot(self) -> bool:
        # Autopilot makes nodes only for work. It has a prefix for them, and an API group.
        idle = all(n.name.startswith("gk3-") and (n.leaving or n.barriers) for n in self.nodes)
        return idle and self.kube.exists(_AUTOPILOT_API)

    def _check_essentials(self) -> None:
        """Wait for one pod of each as soon as there is a node for it, and until then warn."""
        down = {k: v for k, v in self._pending_essentials.items() if k not in self._has_ready_pod}
        due = [pod for pod in down.values() if pods.has_a_node_to_go_to(pod, self.nodes)]
        self.problems += map(pods.pod_problem, due)
        if not down:
            return
        pending = " and ".join(map(str, down))
        effects = " and ".join(dict.fromkeys(_ESSENTIAL[owner] for owner in down))
        self.warning = (
            f"there is no node yet for {pending}, so {effects} until a workload has brought one."
            " Install the first one in `setup`, or follow it with `provision wait`."
            if self.expectation.starts_empty
            else f"the spec's taints leave {pending} pending, so {effects} in the cluster until a"
            " taint is removed. An untainted pool avoids this."
        )

    def _check_system_pods_exist(self) -> None:
        # Other distributions may leave kube-system empty, but GKE's nodes always get daemons.
        on_gke = any(node.pool for node in self.nodes)
        if on_gke and not any(ref.namespace == "kube-system" for ref in self.restarts):
            self.problems.append(Problem(Ref("Namespace", "kube-system"), "has no pod yet"))

    def _expects_pods_in(self, namespace: str) -> bool:
        covered = self.expectation.namespaces or (namespace,)
        return namespace in covered and namespace not in self._namespaces_pending_by_design

    def _check_pods(self, namespace: str | None) -> int:
        count = 0
        for pod in self.kube.items("pods", namespace, labelSelector=self.expectation.selector):
            ref = pods.ref_of("Pod", pod)
            self.visit(ref, pod)
            if not pod["metadata"].get("deletionTimestamp"):
                count += 1
                self._check_pod(ref, pod)
        return count

    def _check_pod(self, ref: Ref, pod: Json) -> None:
        phase = dig(pod, "status", "phase")
        self.restarts[ref] = restarts = pods.restarts_of(pod)
        steady = restarts <= self.earlier_restarts.get(ref, restarts)
        owner = pods.owner_of(pod)
        if phase == "Succeeded":
            return
        if phase != "Failed" and steady and has_condition(pod, "Ready"):
            self._has_ready_pod.add(owner)
        elif phase == "Failed" and owner:
            # The owner replaces a failed pod, or else is reported itself.
            if owner.kind == "Job":
                self._failed_pods[owner] = pods.pod_problem(pod)
        elif pods.is_pending_by_design(pod, self.nodes, self.expectation):
            self._has_excused_pod.add(owner)
            self._namespaces_pending_by_design.add(ref.namespace)
            if owner in _ESSENTIAL:
                self._pending_essentials[owner] = pod
        elif pods.waits_for_gpu_driver(ref, self.expectation):
            self._has_excused_pod.add(owner)
        else:
            self._unhealthy_pods[owner].append((workloads.revision_of(pod), pods.pod_problem(pod)))

    def _check_controllers(self, namespace: str | None) -> int:
        count = 0
        for ref, workload in self._selected_workloads(namespace):
            count += 1
            self.visit(ref, workload)
            self._check_workload(ref, workload)
        return count

    def _check_workload(self, ref: Ref, workload: Json) -> None:
        revisions = {revision for revision, _ in self._unhealthy_pods.get(ref, ())}
        old = {
            each for each in revisions if workloads.is_superseded(self.kube, ref, workload, each)
        }
        unhealthy = self._unhealthy_pods.pop(ref, [])
        self.problems += [problem for revision, problem in unhealthy if revision not in old]
        explained = bool(revisions - old) or ref in self._has_excused_pod
        if problem := workloads.workload_problem(ref, workload, pods_explain=explained):
            if pod := self._failed_pods.get(ref):
                reason, literals = (
                    f"{problem.reason}: {pod.reason}",
                    problem.literals + pod.literals,
                )
                problem = replace(
                    problem, reason=reason, containers=pod.containers, literals=literals
                )
            self.problems.append(problem)
        # However broken an old pod is, the rollout may yet replace it.
        self.problems += [
            replace(pod, reason=f"{pod.reason}, in an old revision", outlook=Outlook.STARTING)
            for revision, pod in unhealthy
            if revision in old
        ]

    def _selected_workloads(self, namespace: str | None) -> Iterator[tuple[Ref, Json]]:
        requirements = parse_selector(self.expectation.selector)
        for kind, resource in workloads.KINDS.items():
            for workload in self.kube.items(resource, namespace):
                # Its pods' labels win over its own, as `-l app!=db` is meant to leave those out.
                labels = {
                    **(workload["metadata"].get("labels") or {}),
                    **(dig(workload, "spec", "template", "metadata", "labels") or {}),
                }
                if all(requirement.met_by(labels) for requirement in requirements):
                    yield pods.ref_of(kind, workload), workload

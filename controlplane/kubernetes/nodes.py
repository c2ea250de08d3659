"""Which nodes a DaemonSet of Lateen's gets a pod on."""

from controlplane.kubernetes.api import Object

#: Windows has no such pod, and a node that only stands for a cloud's service has no DaemonSets.
_WITHOUT_PODS = {
    ("kubernetes.io/os", "windows"),
    ("eks.amazonaws.com/compute-type", "fargate"),
    ("type", "virtual-kubelet"),
}
#: Kubernetes sets these taints for a node's passing troubles.
_CONDITIONS = "node.kubernetes.io/"


def runs_agent(node: Object) -> bool:
    """The agent tolerates every taint."""
    return _WITHOUT_PODS.isdisjoint(node["metadata"].get("labels", {}).items())


def runs_daemon(node: Object) -> bool:
    """Unless its manifest has been given tolerations."""
    taints = node.get("spec", {}).get("taints", [])
    return runs_agent(node) and all(
        taint["effect"] == "PreferNoSchedule" or taint["key"].startswith(_CONDITIONS)
        for taint in taints
    )

"""Nodes and pods, as Kubernetes describes them."""

import uuid

from controlplane.kubernetes.api import Object


def node(name: str, address: str) -> Object:
    return {
        "kind": "Node",
        "metadata": {
            "name": name,
            "uid": str(uuid.uuid4()),
            "labels": {"kubernetes.io/hostname": name},
        },
        "status": {"addresses": [{"type": "InternalIP", "address": address}]},
    }


def pod(workload: str, suffix: str, on: str, *addresses: str) -> Object:
    """A Deployment's, in the namespace `default`."""
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{workload}-7f9c"}
    return {
        "kind": "Pod",
        "metadata": {
            "name": f"{workload}-{suffix}",
            "namespace": "default",
            "uid": str(uuid.uuid4()),
            "labels": {"app": workload, "pod-template-hash": "7f9c"},
            "ownerReferences": [owner | {"uid": workload, "controller": True}],
        },
        "spec": {"nodeName": on, "containers": [{"name": workload, "image": "none"}]},
        "status": {
            "phase": "Running",
            "podIP": addresses[0],
            "podIPs": [{"ip": address} for address in addresses],
        },
    }

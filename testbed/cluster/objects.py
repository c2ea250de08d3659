"""Nodes, pods and services, as Kubernetes describes them."""

import uuid

from controlplane.kubernetes.api import Object
from controlplane.kubernetes.inventory import NAME


def node(name: str, *addresses: str) -> Object:
    return {
        "kind": "Node",
        "metadata": {
            "name": name,
            "uid": str(uuid.uuid4()),
            "labels": {"kubernetes.io/hostname": name},
        },
        "status": {"addresses": [{"type": "InternalIP", "address": each} for each in addresses]},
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
            "labels": {NAME: workload, "pod-template-hash": "7f9c"},
            "ownerReferences": [owner | {"uid": workload, "controller": True}],
        },
        "spec": {"nodeName": on, "containers": [{"name": workload, "image": "none"}]},
        "status": {
            "phase": "Running",
            "podIP": addresses[0],
            "podIPs": [{"ip": address} for address in addresses],
        },
    }


def service(namespace: str, name: str, protocol: str, port: int, *addresses: str) -> Object:
    """Of the workload of that name."""
    return {
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace, "uid": str(uuid.uuid4())},
        "spec": {
            "selector": {NAME: name},
            "ports": [{"protocol": protocol, "port": port}],
            "clusterIP": addresses[0],
            "clusterIPs": [*addresses],
        },
    }

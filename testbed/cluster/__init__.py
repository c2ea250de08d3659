"""A Kubernetes cluster in network namespaces. It has a real API server, and no kubelet."""

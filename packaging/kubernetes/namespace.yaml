apiVersion: v1
kind: Namespace
metadata:
  name: lateen
  labels:
    # The agents and the daemons need the host's network.
    pod-security.kubernetes.io/enforce: privileged

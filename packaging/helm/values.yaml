# The name under which you have pushed the image.
image: lateen:0.1.0
imagePullSecrets: []
agent:
  # The small image, for the agent and the responder. Without one, they use `image`.
  image: ""
  # Where the container runtime keeps the pods' network namespaces. With "", the agent does without
  # CAP_SYS_ADMIN, and misses the packets that Cilium, Calico's BPF mode or netkit hand to a pod.
  podNamespaces: /var/run/netns
# The daemon, which runs NetworkFunctions. The monitor does not need it.
daemon:
  enabled: true
  # For NFs on tainted nodes.
  tolerations: []

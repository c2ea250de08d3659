# The name under which you have pushed the image.
image: lateen:0.1.0
imagePullSecrets: []
# The daemon, which runs NetworkFunctions. The monitor does not need it.
daemon:
  enabled: true
  # For NFs on tainted nodes.
  tolerations: []

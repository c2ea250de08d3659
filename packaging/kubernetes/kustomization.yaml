apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  # `make manifests` renders it from the Helm chart.
  - lateen.yaml
images:
  # Give the name under which you have pushed the image.
  - name: lateen
    newName: lateen
    newTag: 0.1.0

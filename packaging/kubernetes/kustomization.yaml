apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  # `make manifests` renders it from the Helm chart.
  - lateen.yaml
images:
  # Give the names under which you have pushed the images.
  - name: lateen
    newName: lateen
    newTag: 0.1.0
  - name: lateen-agent
    newName: lateen-agent
    newTag: 0.1.0

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - networkfunctions.yaml
  - collector.yaml
  - agent.yaml
  - node.yaml
images:
  # Give the name under which you have pushed the image.
  - name: lateen
    newName: lateen
    newTag: 0.1.0

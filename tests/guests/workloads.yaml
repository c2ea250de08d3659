# Cluster DNS, and a web server. Both run in the base image.
apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-dns, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kube-dns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: kube-dns, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-dns, namespace: kube-system}
data:
  Corefile: |
    . {
        kubernetes cluster.local
    }
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec:
  selector: {app: kube-dns}
  clusterIP: 10.96.0.10
  ports: [{port: 53, protocol: UDP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kube-dns, namespace: kube-system}
spec:
  selector: {matchLabels: {app: kube-dns}}
  template:
    metadata: {labels: {app: kube-dns}}
    spec:
      serviceAccountName: kube-dns
      containers:
        - name: coredns
          image: localhost/base:test
          command: [/coredns, -conf, /config/Corefile]
          volumeMounts: [{name: program, mountPath: /coredns}, {name: config, mountPath: /config}]
      volumes:
        - {name: program, hostPath: {path: /usr/local/bin/coredns}}
        - {name: config, configMap: {name: kube-dns}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: default}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: web, image: "localhost/base:test", command: [python3, -m, http.server, "8080"]}

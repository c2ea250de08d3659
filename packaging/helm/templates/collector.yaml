apiVersion: v1
kind: ServiceAccount
metadata: {name: lateen-collector, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lateen-collector}
rules:
  - {apiGroups: [""], resources: [nodes, pods, services], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lateen-collector}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lateen-collector}
subjects: [{kind: ServiceAccount, name: lateen-collector, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lateen-collector, namespace: {{ .Release.Namespace | quote }}}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [lateen-collector-tls, lateen-agent-tls]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lateen-collector, namespace: {{ .Release.Namespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lateen-collector}
subjects: [{kind: ServiceAccount, name: lateen-collector, namespace: {{ .Release.Namespace | quote }}}]
---
# The collector fills both of these.
apiVersion: v1
kind: Secret
metadata: {name: lateen-collector-tls, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: Secret
metadata: {name: lateen-agent-tls, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: Service
metadata:
  name: lateen-collector
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: lateen-collector}
spec:
  selector: {app.kubernetes.io/name: lateen-collector}
  ports: [{name: agents, port: 9643}, {name: web, port: 9645}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: lateen-collector, namespace: {{ .Release.Namespace | quote }}}
spec:
  replicas: 1
  # Two at once would each find the other's agents silent.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: lateen-collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lateen-collector}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9645"}
    spec:
      serviceAccountName: lateen-collector
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: collector
          image: {{ .Values.image | quote }}
          command: [lateen, collector]
          args:
            - "--listen=[::]:9643"
            - "--web=[::]:9645"
            - --name=lateen-collector.{{ .Release.Namespace }}.svc
            - --node-address=$(NODE_ADDRESS)
          env:
            - {name: NODE_ADDRESS, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          ports:
            # By the host's port, reports arrive while the pod network is broken.
            - {name: agents, containerPort: 9643, hostPort: 9643}
            - {name: web, containerPort: 9645}
          readinessProbe:
            httpGet: {path: /healthz, port: web}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 1Mi}}

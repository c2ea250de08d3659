{{- if .Values.daemon.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: lateen-node, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lateen-node}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [lateen.dev], resources: [networkfunctions], verbs: [list, watch]}
  - {apiGroups: [lateen.dev], resources: [networkfunctions/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lateen-node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lateen-node}
subjects: [{kind: ServiceAccount, name: lateen-node, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: lateen-node, namespace: {{ .Release.Namespace | quote }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lateen-node}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lateen-node}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9641"}
    spec:
      serviceAccountName: lateen-node
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: {{ toJson .Values.daemon.tolerations }}
      containers:
        - name: daemon
          image: {{ .Values.image | quote }}
          command: [lateen, serve]
          args: [--state-dir=/var/lib/lateen/state, --listen=unix:/run/lateen/lateen.sock, "--metrics=[::]:9641"]
          ports: [{name: metrics, containerPort: 9641}]
          env:
            - {name: LATEEN_CACHE_DIR, value: /var/lib/lateen/cache}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # containerd's profile denies writes under /sys/fs/bpf, and container_t denies BPF.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities: {drop: [ALL], add: [BPF, PERFMON, NET_ADMIN, NET_RAW]}
          volumeMounts:
            - {name: socket, mountPath: /run/lateen}
            - {name: state, mountPath: /var/lib/lateen}
            - {name: pins, mountPath: /sys/fs/bpf}
            - {name: tmp, mountPath: /tmp}
        - name: controller
          image: {{ .Values.image | quote }}
          command: [lateen, controller]
          args: [--node=$(NODE), --address=unix:/run/lateen/lateen.sock]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          resources:
            requests: {cpu: 10m, memory: 96Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: socket, mountPath: /run/lateen}]
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        # Both outlast the pod, so that flows do.
        - {name: state, hostPath: {path: /var/lib/lateen, type: DirectoryOrCreate}}
        - {name: pins, hostPath: {path: /sys/fs/bpf, type: Directory}}
{{- end }}

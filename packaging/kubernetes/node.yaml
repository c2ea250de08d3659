apiVersion: v1
kind: ServiceAccount
metadata: {name: lateen-node, namespace: lateen}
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
subjects: [{kind: ServiceAccount, name: lateen-node, namespace: lateen}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: lateen-node, namespace: lateen}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lateen-node}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lateen-node}
    spec:
      serviceAccountName: lateen-node
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: daemon
          image: lateen
          command: [lateen, serve]
          args: [--state-dir=/var/lib/lateen/state, --listen=unix:/run/lateen/lateen.sock]
          env:
            - {name: LATEEN_CACHE_DIR, value: /var/lib/lateen/cache}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL], add: [BPF, PERFMON, NET_ADMIN, NET_RAW]}
          volumeMounts:
            - {name: socket, mountPath: /run/lateen}
            - {name: state, mountPath: /var/lib/lateen}
            - {name: pins, mountPath: /sys/fs/bpf}
            - {name: tmp, mountPath: /tmp}
        - name: controller
          image: lateen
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

---
# Source: lateen/crds/networkfunctions.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: networkfunctions.lateen.dev
spec:
  group: lateen.dev
  # It takes a node's interfaces, which belong to no namespace.
  scope: Cluster
  names: {kind: NetworkFunction, plural: networkfunctions, singular: networkfunction, shortNames: [nf]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: NF, type: string, jsonPath: .spec.nf}
        - {name: Ready, type: string, jsonPath: ".status.conditions[0].status"}
        - {name: Message, type: string, jsonPath: ".status.conditions[0].message"}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [nf]
              properties:
                nf:
                  description: An NF that the image has installed, or a chain of them. Never a file.
                  type: string
                  pattern: "^[a-z0-9_-]+(,[a-z0-9_-]+)*$"
                  maxLength: 512
                settings:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nodeSelector:
                  description: The labels of the nodes that run it. By default, all do.
                  type: object
                  additionalProperties: {type: string}
                target: {type: string, enum: [soft, xdp, doca], default: soft}
                ports:
                  description: Each role's interface.
                  type: object
                  additionalProperties: {type: string}
                routed: {type: boolean, default: false}
                natShares:
                  description: The ports of nat or natlb are cut into so many shares, one to a node.
                  type: integer
                  minimum: 1
                  maximum: 1024
                  default: 8
            status:
              type: object
              properties:
                conditions:
                  type: array
                  maxItems: 1
                  items:
                    type: object
                    required: [type, status, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
                nodes:
                  type: array
                  items:
                    type: object
                    required: [name, generation, ready, message]
                    properties:
                      name: {type: string}
                      generation: {type: integer}
                      ready: {type: boolean}
                      message: {type: string}
                      natPorts: {type: string, pattern: "^[0-9]+-[0-9]+$"}

---
# Source: lateen/templates/agent.yaml
# An agent asks nothing of the API server, so its account has no rights.
apiVersion: v1
kind: ServiceAccount
metadata: {name: lateen-agent, namespace: "lateen"}
automountServiceAccountToken: false
---
# Source: lateen/templates/collector.yaml
apiVersion: v1
kind: ServiceAccount
metadata: {name: lateen-collector, namespace: "lateen"}
---
# Source: lateen/templates/node.yaml
apiVersion: v1
kind: ServiceAccount
metadata: {name: lateen-node, namespace: "lateen"}
---
# Source: lateen/templates/collector.yaml
# The collector fills both of these.
apiVersion: v1
kind: Secret
metadata: {name: lateen-collector-tls, namespace: "lateen"}
---
# Source: lateen/templates/collector.yaml
apiVersion: v1
kind: Secret
metadata: {name: lateen-agent-tls, namespace: "lateen"}
---
# Source: lateen/templates/collector.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lateen-collector}
rules:
  - {apiGroups: [""], resources: [nodes, pods, services], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
# Source: lateen/templates/node.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lateen-node}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [lateen.dev], resources: [networkfunctions], verbs: [list, watch]}
  - {apiGroups: [lateen.dev], resources: [networkfunctions/status], verbs: [update]}
---
# Source: lateen/templates/collector.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lateen-collector}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lateen-collector}
subjects: [{kind: ServiceAccount, name: lateen-collector, namespace: "lateen"}]
---
# Source: lateen/templates/node.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lateen-node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lateen-node}
subjects: [{kind: ServiceAccount, name: lateen-node, namespace: "lateen"}]
---
# Source: lateen/templates/collector.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lateen-collector, namespace: "lateen"}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [lateen-collector-tls, lateen-agent-tls]
    verbs: [get, update]
---
# Source: lateen/templates/collector.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lateen-collector, namespace: "lateen"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lateen-collector}
subjects: [{kind: ServiceAccount, name: lateen-collector, namespace: "lateen"}]
---
# Source: lateen/templates/collector.yaml
apiVersion: v1
kind: Service
metadata:
  name: lateen-collector
  namespace: "lateen"
  labels: {app.kubernetes.io/name: lateen-collector}
spec:
  selector: {app.kubernetes.io/name: lateen-collector}
  ports: [{name: agents, port: 9643}, {name: web, port: 9645}]
---
# Source: lateen/templates/responder.yaml
apiVersion: v1
kind: Service
metadata:
  name: lateen-responder
  namespace: "lateen"
  labels: {lateen.dev/probe: "true"}
spec:
  selector: {app.kubernetes.io/name: lateen-responder}
  ipFamilyPolicy: PreferDualStack
  ports: [{name: checks, port: 9646}]

---
# Source: lateen/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: lateen-agent, namespace: "lateen"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lateen-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lateen-agent}
    spec:
      serviceAccountName: lateen-agent
      imagePullSecrets: []
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: "lateen-agent:0.1.0"
          command: [lateen-agent]
          args:
            - --collector=lateen-collector.lateen.svc:9643
            - --node=$(NODE)
            - --program=/opt/lateen/agent.json
            - --namespaces=/netns
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --tls-ca=/tls/ca.crt
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports: [{name: probes, containerPort: 9644, protocol: UDP}]
          resources:
            requests: {cpu: 30m, memory: 64Mi}
            limits: {memory: 96Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # container_t denies BPF.
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, NET_ADMIN, NET_RAW, SYS_ADMIN]
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: netns, mountPath: /netns, readOnly: true, mountPropagation: HostToContainer}
      volumes:
        - {name: tls, secret: {secretName: lateen-agent-tls, defaultMode: 0400}}
        - {name: netns, hostPath: {path: "/var/run/netns", type: DirectoryOrCreate}}

---
# Source: lateen/templates/node.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: lateen-node, namespace: "lateen"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lateen-node}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lateen-node}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9641"}
    spec:
      serviceAccountName: lateen-node
      imagePullSecrets: []
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: []
      containers:
        - name: daemon
          image: "lateen:0.1.0"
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
          image: "lateen:0.1.0"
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

---
# Source: lateen/templates/responder.yaml
# A pod on each node's pod network, for the agents to check that network and Services by.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: lateen-responder, namespace: "lateen"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lateen-responder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lateen-responder}
    spec:
      serviceAccountName: lateen-agent
      imagePullSecrets: []
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: responder
          image: "lateen-agent:0.1.0"
          command: [python, -m, controlplane.netmon.responder]
          ports: [{name: checks, containerPort: 9646}]
          readinessProbe:
            tcpSocket: {port: checks}
          resources:
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
---
# Source: lateen/templates/collector.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: lateen-collector, namespace: "lateen"}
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
      imagePullSecrets: []
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: collector
          image: "lateen:0.1.0"
          command: [lateen, collector]
          args:
            - "--listen=[::]:9643"
            - "--web=[::]:9645"
            - --name=lateen-collector.lateen.svc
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

# A pod on each node's pod network, for the agents to check that network and Services by.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: lateen-responder, namespace: {{ .Release.Namespace | quote }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lateen-responder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lateen-responder}
    spec:
      serviceAccountName: lateen-agent
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: responder
          image: {{ .Values.agent.image | default .Values.image | quote }}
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
apiVersion: v1
kind: Service
metadata:
  name: lateen-responder
  namespace: {{ .Release.Namespace | quote }}
  labels: {lateen.dev/probe: "true"}
spec:
  selector: {app.kubernetes.io/name: lateen-responder}
  ipFamilyPolicy: PreferDualStack
  ports: [{name: checks, port: 9646}]

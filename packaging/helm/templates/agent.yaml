# An agent asks nothing of the API server, so its account has no rights.
apiVersion: v1
kind: ServiceAccount
metadata: {name: lateen-agent, namespace: {{ .Release.Namespace | quote }}}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: lateen-agent, namespace: {{ .Release.Namespace | quote }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lateen-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lateen-agent}
    spec:
      serviceAccountName: lateen-agent
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: {{ .Values.agent.image | default .Values.image | quote }}
          command: [lateen-agent]
          args:
            - --collector=lateen-collector.{{ .Release.Namespace }}.svc:9643
            - --node=$(NODE)
            - --program=/opt/lateen/agent.json
            {{- if .Values.agent.podNamespaces }}
            - --namespaces=/netns
            {{- end }}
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
              add: [BPF, PERFMON, NET_ADMIN, NET_RAW{{ if .Values.agent.podNamespaces }}, SYS_ADMIN{{ end }}]
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- if .Values.agent.podNamespaces }}
            - {name: netns, mountPath: /netns, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
      volumes:
        - {name: tls, secret: {secretName: lateen-agent-tls, defaultMode: 0400}}
        {{- with .Values.agent.podNamespaces }}
        - {name: netns, hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}}
        {{- end }}

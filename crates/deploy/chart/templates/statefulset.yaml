{{- $stack := .Files.Get "stack.yaml" | fromYaml -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "weir.name" . | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "weir.name" . }}-nodes
  podManagementPolicy: Parallel
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "weir.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weir.labels" . | nindent 8 }}
      annotations:
        checksum/stack: {{ include "weir.files" . | sha256sum | quote }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "5160"
    spec:
      serviceAccountName: {{ include "weir.name" . | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "weir.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start would open the API's token to the group, and the node would refuse it.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: weir
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          command: [weir]
          args:
            - serve
            - /stack
            - --listen=0.0.0.0:5160
            - --threads={{ int .Values.threads }}
            {{- with $stack.environment }}
            - --env={{ . }}
            {{- end }}
          env:
            - {name: HOME, value: /tmp}
            {{- range $name, $value := .Values.env }}
            {{- if not (kindIs "invalid" $value) }}
            - name: {{ quote $name }}
              value: {{ toString $value | replace "$" "$$" | quote }}
            {{- end }}
            {{- end }}
            {{- range $stack.secrets }}
            - name: {{ quote . }}
              valueFrom:
                secretKeyRef:
                  name: {{ $.Values.secretName | default (include "weir.name" $) | quote }}
                  key: {{ quote . }}
            {{- end }}
          ports:
            - {name: api, containerPort: 5160}
            {{- range $stack.ports }}
            - {containerPort: {{ int .port }}, protocol: {{ .protocol }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: api}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /stack}
            - {name: tmp, mountPath: /tmp}
            {{- range $stack.mounts }}
            - {name: stack, mountPath: {{ print "/stack/" . | quote }}, subPath: {{ quote . }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: stack
          configMap:
            name: {{ include "weir.name" . | quote }}
            defaultMode: 365
            items:
              {{- range $stack.files }}
              - {key: {{ .key }}, path: {{ quote .path }}}
              {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size | quote }}

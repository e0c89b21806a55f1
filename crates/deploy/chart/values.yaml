image:
  # Build it from packaging/Dockerfile in weir's source, and push it to your registry.
  repository: weir
  # By default, the version of the weir that wrote this chart.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# More than one needs `topics: kafka …` in weir.yaml.
replicas: 1
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 12
  targetCPUUtilizationPercentage: 70

# Workers of each pipeline.
threads: 2
resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 2Gi}

# Each pod's volume, for its state folder and for what pipelines write to relative paths.
storage:
  size: 20Gi
  className: null

# A Secret of yours, with a key for each `secret("NAME")` of the stack. By default it is named as the release.
secretName: ""

serviceAccount:
  # For a cloud's workload identity.
  annotations: {}
service:
  # Of the Service for the pipelines that listen. The API is only on the pods' own, headless one.
  type: ClusterIP

extraVolumes: []
extraVolumeMounts: []
nodeSelector: {}
tolerations: []

# What `env("NAME")` gives. One that is null stays unset.

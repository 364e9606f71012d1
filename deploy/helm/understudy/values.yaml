# docs/kubernetes.md explains these. Objects have fixed names, so install one release per namespace.

image:
  repository: registry.example.com/understudy
  tag: "" # By default, the chart's version.
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets.

# The settings file, as text: --set-file settings=understudy.toml. See docs/reference/settings.md.
# A change rolls the pods, except that running gateways re-read `blocked` and `switched_off`.
settings: |
  timezone = "UTC" # The shop's. Jobs are scheduled in it.
  # orders = ["postgresql://reader@db.example.com/shop"]
  # catalog = "s3://shop/catalog.csv"
  # model_url = "http://ranker.ml:8080/predict" # Your own model; also set model.enabled to false.

# For several stores: each store's name, and the lines of `settings` that differ for its jobs.
# With none, there is one store, `default`.
stores: {}
  # default: ""
  # de: |
  #   orders = ["postgresql://reader@db.example.com/shop_de"]
  #   timezone = "Europe/Berlin"

# The Secret with the tokens, the user key and Redis's URL. You create it, and the chart only reads it.
secret: understudy

sources:
  secret: "" # Jobs get its keys as variables, such as PGPASSWORD, and as files under /secrets.
  claim: "" # An existing ReadWriteMany claim, which jobs see as /exports.

# Where trained models are kept. By default they are on a volume of the one model server, which
# has a second container for training. With `url` or `sharedClaim`, model servers scale, and
# CronJobs train.
models:
  url: "" # s3://BUCKET/PREFIX
  secret: "" # Variables for the bucket, such as AWS_ACCESS_KEY_ID. A service account's role needs none.
  sharedClaim: "" # An existing ReadWriteMany claim.
  storage: 10Gi

storageClass: "" # By default, the cluster's.

tls:
  gatewaySecret: "" # With tls.crt and tls.key, for gRPC and HTTP.
  requireClientCertificate: false # From the CA in that Secret's ca.crt.
  modelSecret: "" # With tls.crt, tls.key and ca.crt, for the host name understudy-model.

gateway:
  replicas: {min: 2, max: 10} # Scaled by CPU, which needs the metrics server. Set both alike for a fixed number.
  storage: 1Gi
  resources: # No CPU limit: throttling would turn into timeouts.
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  serviceAccount: {name: "", annotations: {}} # With no name, the chart creates one.
  # `pod` takes annotations, labels, env, volumes, volumeMounts, and any further field of a pod's
  # spec under `spec`, such as nodeSelector, tolerations or priorityClassName.
  pod: {}

model:
  enabled: true # Without it there is no model server and no training.
  replicas: {min: 2, max: 10} # Needs models.url or models.sharedClaim.
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 3Gi} # Twice the models' size on disk, and some to spare.
  serviceAccount: {name: "", annotations: {}}
  pod: {}

jobs:
  refresh:
    schedule: "0 4 * * *"
    resources:
      requests: {cpu: "1", memory: 2Gi}
      limits: {memory: 3Gi}
  catalog: # For each store whose settings name a `catalog`.
    schedule: "*/5 * * * *"
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 3Gi}
  train:
    at: "04:30" # Every day.
    resources:
      requests: {cpu: 250m, memory: 2Gi}
      limits: {memory: 8Gi}
  serviceAccount: {name: "", annotations: {}}
  pod: {}

redis:
  enabled: true # For a Redis, Sentinel or Cluster of your own, turn it off and change the Secret's redis-url.
  image: redis:7.4-alpine
  maxmemory: 640mb
  storage: 5Gi
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  pod: {}

networkPolicy:
  enabled: true
  clients: [{namespaceSelector: {matchLabels: {understudy-client: "true"}}}]
  monitoring: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]

monitoring:
  operator: false # A ServiceMonitor and a PrometheusRule, for the Prometheus Operator.
  labels: {} # For both, if your Prometheus selects them by label.
  runbookUrl: "" # Where you serve docs/runbook.md. Each alert links to its entry there.
  dashboard: false # A ConfigMap, for Grafana's dashboard sidecar.
  dashboardLabels: {grafana_dashboard: "1"}

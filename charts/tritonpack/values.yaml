# -- What every object's name begins with. Empty: the release's name.
nameOverride: ""

# The serving image, which `make image` builds. CPU and GPU pods share it.
image:
  # -- Its registry and name.
  repository: tritonpack
  # -- Empty: the chart's appVersion.
  tag: ""
  # -- Such as sha256:4f1c... It wins over the tag, and unlike a tag it cannot change under a running release.
  digest: ""
  # -- Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent

# -- Names of Secrets for pulling both images.
imagePullSecrets: []

# The model repository, or sealed bundles in its place.
models:
  # -- image (baked in at /models), volume, or url (fetched as each pod starts).
  source: image
  # -- For `volume`: any volume source, such as {persistentVolumeClaim: {claimName: models}}. It is mounted read-only.
  volume: {}
  # -- For `volume`: the repository's folder on it.
  subPath: ""
  # -- For `url`: s3://bucket/prefix or gs://bucket/prefix.
  url: ""
  # -- For `url`: a Secret whose entries become variables of the fetch, such as AWS_ACCESS_KEY_ID. Servers never see it.
  credentialsSecret: ""
  # -- Any text. Change it when the files behind a volume, URL or tag have changed, and the pods are replaced.
  revision: ""
  # -- What to serve, as NAME or NAME_v3. Empty: each model's live version, the one before it, and its newest.
  names: []
  # -- The version that answers to each model's name, such as {sentiment: 3}. Changing it is a rollout.
  # A model that is left out has the repository's live version, or that of its lowest bundle.
  live: {}
  # -- Whether `live` may name a waiting version whose vectors or task differ from the repository's live one's.
  force: false
  # -- How many models the repository holds. With `names` empty, /dev/shm is sized from it.
  count: 1
  # -- Bundles to serve in place of a repository: their file names in /models, in the volume's folder, or under `url`.
  bundles: []
  # -- For bundles: MiB of memory to unpack them in: three times the unpacked size that `pack` prints, and room for
  # any TensorRT plans. It is added to each pod's memory request and limit.
  memoryMi: 0
  # -- For bundles: the Secret that holds their keys. A key itself is never a value.
  keysSecret: ""
  # -- For encrypted bundles: the names of that Secret's entries that decrypt them.
  decryptKeys: []
  # -- For signed bundles: the names of its entries that hold signers' public keys. With any, no other bundle is served.
  trustedKeys: []

# What callers are promised. The alerts, KEDA's targets and `helm test` follow from it.
sla:
  # -- The highest P99, in milliseconds.
  p99Ms: 100
  # -- The share of requests that may fail.
  errorRate: 0.001
  # -- Whether servers refuse what would wait past p99Ms. If not, each model keeps the SLA that `tune` stored.
  enforce: false

# The key that callers send. It is never a value, so it is in no manifest and no release record.
auth:
  # -- A Secret in the release's namespace. Empty: no key, and nothing can be exposed outside the cluster.
  secret: ""
  # -- The key's entry in that Secret.
  secretKey: key

# How `tritonpack serve` runs, in every pool.
server:
  # -- The address to listen on. $(POD_IP) stands for the pod's own.
  host: 0.0.0.0
  # -- How long the models may take to load before the container is started again.
  startupSeconds: 600
  # -- How long a new pod must stay ready before a rollout goes on.
  minReadySeconds: 10
  # -- How long a stopping pod still takes requests, while proxies and clients move away.
  stopDelaySeconds: 15
  # -- How long it then waits for work in flight.
  drainSeconds: 60
  # -- The age at which a gRPC client is told to reconnect, so that it finds new pods and leaves stopping ones. 0 is never.
  # auto is two thirds of the stop delay, or 0 behind an Ingress or a gateway, where a reconnection can fail a request.
  grpcConnectionSeconds: auto
  # -- Room in /dev/shm for each Python worker, in MiB. Only what is used counts against the memory limit.
  shmPerWorkerMi: 128
  # -- Whether the pod's log holds Triton's own.
  verbose: false
  # -- Further variables, as in a container's `env`. The fetch, the plan builder and the probe test get them too.
  env: []
  # -- Further annotations for the pods.
  podAnnotations: {}
  # -- Further labels for the pods.
  podLabels: {}

# Each pool that is enabled has a Deployment, a Service and an autoscaler of its own.
pools:
  # Pods that run the models on CPUs.
  cpu:
    # -- Whether the pool exists.
    enabled: true
    # -- cpu (ONNX Runtime in the encode step) or onnxruntime (Triton's own backend).
    target: cpu
    # -- Pods, when there is no autoscaler.
    replicas: 2
    # -- Requests a second that one pod holds within the SLA, as `tune` measures it. Only a gateway's weights use it.
    capacity: 300
    # -- Threads are sized from the CPU limit, or else the request. No limit is set, since throttling shows in the P99.
    resources:
      requests: {cpu: 2, memory: 2Gi}
      limits: {memory: 4Gi}
    # -- As in a pod.
    nodeSelector: {}
    # -- As in a pod.
    tolerations: []
    # -- As in a pod.
    affinity: {}
    # -- As in a pod.
    priorityClassName: ""
    # -- As in a pod.
    runtimeClassName: ""
    # -- Whether pods must be spread evenly over nodes and zones (DoNotSchedule), or only should be (ScheduleAnyway).
    spread: ScheduleAnyway
    # -- How many pods a rollout may add, as a number or a percentage.
    maxSurge: 25%
    # -- How many pods a rollout may take away before their replacements are ready.
    maxUnavailable: 0
    # -- How many pods may be evicted at once, as when nodes are drained.
    maxDisrupted: 1
    # The pool grows as soon as any one target is passed.
    autoscaling:
      # -- none, cpu (a HorizontalPodAutoscaler), or keda (CPU, queue wait, batch fill and P99).
      mode: none
      # -- The fewest pods.
      minReplicas: 2
      # -- The most pods.
      maxReplicas: 10
      # -- The target for CPU use, as a percentage of the request.
      cpuPercent: 70
      # -- For keda: the target for the mean wait for an engine, as a percentage of sla.p99Ms.
      queueWaitPercent: 20
      # -- For keda: the target for batch fill, as the mean number of requests that share a batch.
      batchRequests: 4
      # -- For keda: the target for the P99, as a percentage of sla.p99Ms.
      p99Percent: 80
  # Pods that run the models on an NVIDIA GPU each.
  gpu:
    # -- Whether the pool exists.
    enabled: false
    # -- tensorrt, or onnxruntime (Triton's own backend, on its CUDA provider).
    target: tensorrt
    # -- Pods, when there is no autoscaler.
    replicas: 1
    # -- Requests a second that one pod holds within the SLA. The default is a guess: measure it.
    capacity: 3000
    # -- The resource that stands for a GPU, or for a slice such as nvidia.com/mig-1g.10gb. A pod gets one.
    gpuResource: nvidia.com/gpu
    # -- Where TensorRT plans are kept: any volume source. Empty: an emptyDir, so each new pod builds its own.
    # Plans hold the weights, so with bundles they are built in memory, and with encrypted ones this must be empty.
    planCache: {}
    # -- How long building the plans may take before a rollout counts as stuck.
    planSeconds: 1800
    # -- The CPUs tokenize, and half of them each get one more worker for each model.
    resources:
      requests: {cpu: 4, memory: 8Gi}
      limits: {memory: 16Gi}
    # -- As in a pod. Plans are built for each kind of GPU, so one kind starts fastest.
    nodeSelector: {}
    # -- As in a pod. The default is the taint that clouds put on GPU nodes.
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    # -- As in a pod.
    affinity: {}
    # -- As in a pod.
    priorityClassName: ""
    # -- As in a pod. Set it to nvidia where that is not the nodes' default runtime.
    runtimeClassName: ""
    # -- Whether pods must be spread evenly over nodes and zones (DoNotSchedule), or only should be (ScheduleAnyway).
    spread: ScheduleAnyway
    # -- How many pods a rollout may add. Each needs a free GPU.
    maxSurge: 1
    # -- How many pods a rollout may take away before their replacements are ready. With no GPU to spare, set 1.
    maxUnavailable: 0
    # -- How many pods may be evicted at once, as when nodes are drained.
    maxDisrupted: 1
    # The pool grows as soon as any one target is passed.
    autoscaling:
      # -- none, cpu or keda. CPU use says little of a GPU's load, so prefer keda.
      mode: none
      # -- The fewest pods.
      minReplicas: 1
      # -- The most pods.
      maxReplicas: 4
      # -- The target for CPU use, as a percentage of the request.
      cpuPercent: 70
      # -- For keda: the target for the mean wait for an engine, as a percentage of sla.p99Ms.
      queueWaitPercent: 20
      # -- For keda: the target for batch fill, as the mean number of requests that share a batch.
      batchRequests: 32
      # -- For keda: the target for the P99, as a percentage of sla.p99Ms.
      p99Percent: 80

# What the pools' autoscalers share.
autoscaling:
  # -- As in a HorizontalPodAutoscaler. By default a pool may double every 15 s, and shrinks slowly after 5 quiet minutes.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 0
      policies:
        - {type: Percent, value: 100, periodSeconds: 15}
    scaleDown:
      stabilizationWindowSeconds: 300
      policies:
        - {type: Percent, value: 10, periodSeconds: 60}
  # -- For keda: the Prometheus that scrapes the pods, such as http://prometheus-operated.monitoring:9090.
  prometheusUrl: ""
  # -- For keda: further metadata for its Prometheus triggers, such as {authModes: bearer}.
  prometheusOptions: {}
  # -- For keda: a TriggerAuthentication for that Prometheus.
  prometheusAuthentication: ""

# A second version beside the pools, with a Deployment and a Service of its own. `tritonpack deploy --canary` sets these.
canary:
  # -- Whether it exists. While it does, `helm test` judges it alone.
  enabled: false
  # -- The pool whose settings it starts from: cpu or gpu. Empty: the first of those that is enabled.
  pool: ""
  # -- Its pods.
  replicas: 1
  # -- Its percentage of a gateway's traffic. With no gateway, any number above 0 puts its pods behind the shared Service.
  weight: 0
  # -- How it differs: any of `image`, `models`, `server`, `sla` and `pool`. Each key under those replaces the release's.
  overrides: {}

# The shared Service, which has HTTP and gRPC for all pools.
service:
  # -- ClusterIP, NodePort or LoadBalancer. The last two need a key, and have no TLS of their own.
  type: ClusterIP
  # -- Its annotations.
  annotations: {}
  # -- For LoadBalancer: the address ranges that may connect. Empty: all.
  loadBalancerSourceRanges: []

# HTTP and gRPC on one host name, through an Ingress controller. It needs a key.
ingress:
  # -- Whether it exists.
  enabled: false
  # -- Empty: the cluster's default class.
  className: ""
  # -- The name that callers use.
  host: ""
  # -- The Secret that holds its certificate.
  tlsSecret: ""
  # -- Set this in place of tlsSecret if the controller or a load balancer has the certificate.
  tlsElsewhere: false
  # -- Annotations for the HTTP Ingress. The default lets ingress-nginx pass the largest request that a model takes.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 64m
  # -- Annotations for the gRPC Ingress, which tell the controller to speak gRPC to the pods.
  grpcAnnotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 64m
    nginx.ingress.kubernetes.io/backend-protocol: GRPC
  # -- Annotations for the gRPC Ingress's Service, for controllers that look there.
  grpcServiceAnnotations:
    traefik.ingress.kubernetes.io/service.serversscheme: h2c

# HTTP and gRPC on one host name, through the Gateway API, with pools weighted by capacity. It needs a key.
gateway:
  # -- Whether the route exists.
  enabled: false
  # -- The name that callers use.
  host: ""
  # -- HTTPS listeners of existing Gateways, each as {name, namespace, sectionName}. Empty: the chart makes a Gateway.
  parentRefs: []
  # -- For the chart's own Gateway: its class.
  className: ""
  # -- For the chart's own Gateway: the Secret that holds its certificate.
  tlsSecret: ""
  # -- For the chart's own Gateway: its port.
  port: 443
  # -- For the chart's own Gateway: its annotations, such as cert-manager's.
  annotations: {}

# Who may reach the pods, and what they may reach. The cluster's network plugin must enforce such policies.
networkPolicy:
  # -- Whether the policies exist.
  enabled: true
  # -- Peers that may call the models, beside this namespace's pods. Empty on an exposed release: anyone with the key.
  clients: []
  # -- Peers that may read the metrics, beside this namespace's pods.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # -- What pods may reach when models.source is url: DNS, HTTPS, and GKE's and EKS's workload identity.
  fetchEgress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 443, protocol: TCP}]
    - to: [{ipBlock: {cidr: 169.254.0.0/16}}]
      ports: [{port: 80, protocol: TCP}, {port: 988, protocol: TCP}]
  # -- Further egress rules, as for a service mesh. With none, and models that are not fetched, servers reach nothing.
  egress: []

# The pods' ServiceAccount. It has no rights, and its token is not mounted.
serviceAccount:
  # -- An existing one. Empty: the chart makes one.
  name: ""
  # -- For the chart's own: annotations that bind it to a cloud role which can read the models.
  annotations: {}

# -- The pods' security context. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# For the Prometheus Operator and Grafana.
monitoring:
  # -- Labels by which your Prometheus picks ServiceMonitors and rules, such as {release: kube-prometheus-stack}.
  labels: {}
  # Scrapes each pool and the canary. The alerts, the dashboard and KEDA read what it gathers.
  serviceMonitor:
    # -- Whether it exists.
    enabled: false
    # -- Seconds between scrapes. KEDA's queries look back over four of them.
    intervalSeconds: 15
  # A PrometheusRule. The P99 and error alerts take their bounds from `sla`.
  alerts:
    # -- Whether it exists.
    enabled: false
    # -- Labels for every alert, to route them by.
    labels: {}
    # -- The percentage of a pod's CPUs above which it is too busy.
    cpuPercent: 90
    # -- The percentage by which a pod's least memory use may grow in an hour.
    memoryGrowthPercent: 10
    # -- The percentage of a busy model's computed tokens that should be text, not padding.
    fillPercent: 50
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    # -- Whether it exists.
    enabled: false
    # -- The labels that the sidecar looks for.
    labels: {grafana_dashboard: "1"}
    # -- Its annotations, such as the sidecar's folder.
    annotations: {}

# `helm test`: a Job for each pool, which checks every version's probes and then runs the load tests one by one.
test:
  # The load-test image, which `make image` builds.
  image:
    # -- Its registry and name.
    repository: tritonpack-loadtest
    # -- Empty: the chart's appVersion.
    tag: ""
    # -- It wins over the tag.
    digest: ""
    # -- Always, IfNotPresent or Never.
    pullPolicy: IfNotPresent
  # -- The load tests, each with a `model` and, optionally, `samples` (a file's name), `rate`, `durationSeconds`,
  # `protocol`, `p99Ms` and `errorRate`. Empty: one for each of models.names.
  loads: []
  # -- Requests a second that each pool is offered, unless a load says otherwise.
  rate: 30
  # -- How long a load is measured, unless it says otherwise.
  durationSeconds: 60
  # -- http or grpc, unless a load says otherwise. Over grpc, one connection carries the load, to one pod at a time.
  protocol: http
  # -- Sample files by name, up to 1 MB in all, as from --set-file 'test.files.tickets\.csv=PATH'. They go in a Secret.
  files: {}
  # -- In place of `files`: any volume source that holds the sample files.
  volume: {}
  # -- The load generator's resources. A CPU limit would make it late, which fails the test.
  resources:
    requests: {cpu: 1, memory: 512Mi}
    limits: {memory: 2Gi}
  # -- As in a pod. Empty: the pool's.
  nodeSelector: {}
  # -- As in a pod. Empty: the pool's.
  tolerations: []

# -- `tritonpack deploy` keeps notes here, for its next run. No template reads them.
deploy: {}

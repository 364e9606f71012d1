# What the releases before the chart installed. The tests upgrade from it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: understudy
resources:
  - gateway.yaml
  - model.yaml
  - jobs.yaml
  - redis.yaml
  - network.yaml
  - monitoring.yaml # Needs the Prometheus Operator.
images:
  - {name: understudy, newName: registry.example.com/understudy, newTag: 0.1.0}
configMapGenerator:
  - name: understudy
    files: [understudy.toml]
    # A fixed name, so that a block in the file reaches running pods without replacing them.
    options: {disableNameSuffixHash: true}

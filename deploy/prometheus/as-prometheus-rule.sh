#!/bin/sh
# Prints rules.yml as a resource of the Prometheus Operator, for `kubectl apply -f -`.
set -eu
cat <<END
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: understudy, namespace: understudy}
spec:
END
sed 's/^/  /' "$(dirname "$0")/rules.yml"

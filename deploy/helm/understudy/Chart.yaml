apiVersion: v2
name: understudy
description: A recommendation service that answers on time and says where the answer came from.
kubeVersion: ">=1.27.0-0"
# scripts/release copies both from pyproject.toml.
version: 0.3.0
appVersion: 0.3.0

apiVersion: 1
providers:
  - name: Understudy
    type: file
    options: {path: /dashboards}

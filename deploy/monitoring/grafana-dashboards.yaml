# Where the Grafana of compose.yaml finds dashboard.json.
apiVersion: 1
providers:
  - name: firn
    type: file
    options: { path: /etc/grafana/dashboards }

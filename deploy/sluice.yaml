# The gateways of compose.yaml.
store:
  url: redis://redis:6379

rules:
  per-client: {key: ip, limit: 10/min}

routes:
  - {match: /, upstream: "http://service:80", rules: [per-client]}

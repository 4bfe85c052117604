# Sluice as the judge for a proxy on port 8080, which forwards to a service on port 9000:
#
#   sluice serve --config sluice.yaml
#
# No route has an upstream, so Sluice opens only its decisions listener.
decisions:
  listen: 127.0.0.1:8081
  token: change-me # and in the proxy's file

rules:
  per-client: {key: ip, limit: 2/min}

routes:
  - {name: api, match: /api/, rules: per-client}

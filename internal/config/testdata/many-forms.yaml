# yaml-language-server: $schema=../../../docs/sluice.schema.json
name: Café edge
listen: ":${env:PORT:-8080}"
admin:
decisions: {listen: "[::1]:8081", insecure: no}
log: {format: json, level: "${env:LEVEL:-warn}", access: true}
store: {url: "rediss://redis.test", topology: sentinel, master_name: main, addrs: "b.test:26379", timeout: 1.5s, max_keys: 1_000, keep: 1d12h}
trusted_proxies: [10.0.0.0/8, "::1", 192.0.2.1]
client_ip_header: Forwarded
ipv6_prefix: "56"
shutdown_delay: 0
grants: {secret: a secret that has thirty-two bytes}

identity:
  api_keys:
    header: Authorization
    clients: {id: zoë, key: 12345, plan: pro}
  jwt: {secret: s, audience: [a, b], claims: {tenant: org}}

rules:
  base: &base
    key: [user + route, "claim:org", "header:X-Team", ip]
    limit:
      - 10r/s
      - 100 per minute
      - {name: daily, capacity: 1_000, period: day, refill: aligned, first_refill: 2026-01-01, prorate: true}
    plans: {pro: unlimited}
    overrides: {"ip:2001:db8::1": {capacity: 5, tokens: 1, period: 1s, initial: 0}}
    refund_on: [429, 5xx]
    on_missing_key: skip
    headers: []
    body: |
      Too many
      requests
  derived:
    <<: *base
    cost: {json_array: ""}
    mode: shadow
  leased: {key: global, limit: 5000/s, lease: 100ms, version: 2, on_change: as_is, headers: ietf}

default_rules: leased

routes:
  - match: /{$}
  - match: [GET /bücher/*, "*.example.com/books/{id}/**"]
    upstream: ["h2c://a.test:9000", "https://b.test/base"]
    rules: [base, {rule: derived, cost: {header: X-Rows}}]
    strip_prefix: /books
    rewrite: {from: /old$, to: ""}
    request_headers: {Cookie: "", X-Version: 2}
    response_headers: {Vary: [Origin, Accept]}

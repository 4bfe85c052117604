listen: 127.0.0.1:8080
store:
  url: redis://127.0.0.1:6379
  key_secret: ${env:SLUICE_KEY_SECRET}
admin:
  listen: 127.0.0.1:9090
  token: ${env:SLUICE_ADMIN_TOKEN}
trusted_proxies: [127.0.0.1]    # your load balancer, and nothing else

rules:
  # One address guesses one account's password.
  guesses:
    key: ["ip + json:/email", "ip + form:email"]
    limit: 5/15m
    refund_on: [2xx]
  # One address tries many accounts.
  address:
    key: ip
    ipv6_prefix: 56             # a home often has a whole /56
    limit: 20/h
    refund_on: [2xx]
    ban: {after: 10, within: 10m, for: 1h}
  # Many addresses guess one account's password.
  account:
    key: ["json:/email", "form:email"]
    limit: 100/h
    refund_on: [2xx]
  # Checking a password is slow work, even when the password is right.
  attempts:
    key: ip
    ipv6_prefix: 56
    limit: 60/min
  # One-time codes cost money, and annoy whoever gets them.
  codes:
    key: ["json:/phone", "form:phone"]
    limit: 5 in any 10m

routes:
  - match: POST /login*         # also /login.json
    upstream: http://127.0.0.1:9000
    rules: [guesses, address, account, attempts]
    max_body: 16KiB
  - match: POST /codes
    upstream: http://127.0.0.1:9000
    rules: [codes, attempts]
    max_body: 16KiB
  - match: /
    upstream: http://127.0.0.1:9000

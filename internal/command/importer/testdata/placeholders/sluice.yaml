# Imported from application.yml. Filters, routes and security in Java code are not here.
# Sections that are not the gateway's, and are left out: services, limits.
# application.yml:12: the secret is not copied; set REDIS_PASSWORD, percent-encoded as in a URL

listen: ":${env:PORT:-8080}"
store:
  url: redis://:${env:REDIS_PASSWORD}@${env:REDIS_HOST:-localhost}:${env:REDIS_PORT:-6379}
identity:
  jwt:
    jwks_url: "${env:JWKS_URL}"
    issuer: "${env:JWT_ISSUER}"
    audience: "${env:JWT_AUDIENCE}"

rules:
  orders:
    key: user
    limit: {capacity: 20, tokens: "${env:RATE:-10}", period: 1s}
    status: "${env:LIMIT_STATUS:-429}"
    headers: [spring-redis]
    on_store_error: allow

routes:
  # application.yml:17: route orders: only the uri's scheme, host and port are kept, as Spring ignores the
  #   rest
  # application.yml:19: route orders: the default of API_PREFIX is built in, and the variable is not read
  # application.yml:21: route orders: defaults cannot nest in Sluice, so STAGE is read and FALLBACK_STAGE is
  #   not
  # application.yml:22: route orders: the secret is not copied; set HEADER_X_INTERNAL_TOKEN
  # application.yml:24: route orders: the key user comes from a JWT, and the file names no issuer; set
  #   JWKS_URL, JWT_ISSUER and JWT_AUDIENCE, or choose another source with --key
  # application.yml:24: route orders: with no key-resolver the key is user; if the application has a
  #   KeyResolver bean, Spring used that: add --key default=SOURCE
  # application.yml:26: route orders: if LIMIT_STATUS is set, it must be spelled as its new default is
  - name: orders
    match: /api/orders/**
    upstream: http://${env:ORDERS_HOST:-localhost}:${env:ORDERS_PORT:-8081}
    request_headers:
      X-Stage: "${env:STAGE:-dev}"
      X-Internal-Token: "${env:HEADER_X_INTERNAL_TOKEN}"
      Authorization: Bearer ${env:ORDERS_TOKEN}
    rules: [orders]

  - name: billing
    match: /billing/**
    upstream: "${env:BILLING_SERVICE_URL}"

admin:
  listen: 127.0.0.1:9090
  token: ${env:SLUICE_ADMIN_TOKEN}
decisions:
  listen: 127.0.0.1:8081
rules:
  quota:
    limit: 1000/month

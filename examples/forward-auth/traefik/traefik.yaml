# In this folder: traefik --configFile traefik.yaml
global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:8080
    # Behind a load balancer, list it here and in Sluice's trusted_proxies.
    # Traefik drops the X-Forwarded-* headers of every other peer.
    forwardedHeaders:
      trustedIPs: []

providers:
  file:
    directory: dynamic

http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [sluice]
      service: app

  services:
    app:
      loadBalancer:
        servers: [{url: "http://127.0.0.1:9000"}]

  middlewares:
    sluice:
      chain:
        middlewares: [sluice-describe, sluice-check, sluice-hide-token]

    # forwardAuth cannot add a header of its own. It would believe a method, host and URI
    # that a client sent through a trusted load balancer, so those are dropped.
    sluice-describe:
      headers:
        customRequestHeaders:
          Sluice-Token: change-me
          X-Forwarded-Method: ""
          X-Forwarded-Host: ""
          X-Forwarded-Uri: ""

    sluice-check:
      forwardAuth:
        address: http://127.0.0.1:8081/v1/check
        trustForwardHeader: true
        maxResponseBodySize: 1048576
        # With identity.forward_headers, these say who is calling. They replace any that the client sent.
        authResponseHeaders: [Sluice-User, Sluice-Api-Key-Id, Sluice-Tenant, Sluice-Plan]

    sluice-hide-token:
      headers:
        customRequestHeaders:
          Sluice-Token: ""

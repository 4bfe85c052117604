# envoy --config-path envoy.yaml
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: 8080}}
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: site
                # Without this, a client chooses its own address with X-Forwarded-For.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - {name: site, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: service}}]}
                http_filters:
                  - name: sluice
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      status_on_error: {code: ServiceUnavailable}
                      # Add each header that your rules read. Envoy always sends Authorization.
                      allowed_headers:
                        patterns:
                          [{exact: x-forwarded-for}, {exact: x-api-key}, {exact: origin}, {exact: access-control-request-method},
                           {exact: dpop}, {prefix: sluice-}, {prefix: sluice_}]
                      http_service:
                        # The timeout must be above the longest max_wait.
                        server_uri: {uri: "http://sluice", cluster: sluice, timeout: 65s}
                        path_prefix: /v1/check/envoy
                        authorization_request:
                          headers_to_add: [{key: Sluice-Token, value: change-me}]
                        authorization_response:
                          # With identity.forward_headers, these say who is calling. They replace any that the client sent.
                          allowed_upstream_headers:
                            patterns: [{exact: sluice-user}, {exact: sluice-api-key-id}, {exact: sluice-tenant}, {exact: sluice-plan}]
                          allowed_client_headers_on_success:
                            patterns: [{prefix: x-ratelimit-}, {prefix: ratelimit}, {exact: sluice-overage}, {prefix: sluice-budget-}]
                  - name: router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  clusters:
    - name: sluice
      load_assignment:
        cluster_name: sluice
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8081}}}}]}]
    - name: service
      load_assignment:
        cluster_name: service
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 9000}}}}]}]

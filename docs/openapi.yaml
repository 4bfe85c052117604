openapi: 3.0.3
info:
  title: Sluice
  version: "1"
  description: >-
    The decision service and the admin API. Each has its own listener and its own token.
    Later versions may add fields to answers. Requests are strict: an unknown field is an error.
  license: {name: Apache-2.0}

servers:
  - {url: "http://127.0.0.1:8081", description: "The decision service, at decisions.listen"}

tags:
  - {name: decisions, description: Spend from the rules by key. See reference/decisions.md.}
  - {name: forward-auth, description: Judge a request for another proxy. See reference/decisions.md.}
  - {name: admin, description: Watch and operate one replica. See reference/operations.md.}

paths:
  /v1/take:
    post:
      operationId: take
      tags: [decisions]
      summary: Spend all the claims, or none
      description: >-
        A refusal is a 200 too. Under a rule's max_wait, the answer is held until the tokens are due.
        Under an in-flight limit, the answer has a permit to release.
      security: &decisionsSecurity [{decisionsBearer: []}, {decisionsToken: []}, {}]
      parameters: &once
        - name: Idempotency-Key
          in: header
          description: Makes the call safe to retry. A take is remembered for a minute, and any other call for an hour.
          schema: {type: string, minLength: 1, maxLength: 255}
      requestBody: {$ref: "#/components/requestBodies/Claims"}
      responses:
        "200": {description: The verdict, content: {application/json: {schema: {$ref: "#/components/schemas/TakeAnswer"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSuchRule"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/OtherCall"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/peek:
    post:
      operationId: peek
      tags: [decisions]
      summary: Answer as a take would, and spend nothing
      security: *decisionsSecurity
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [claims]
              additionalProperties: false
              properties:
                ttl: {description: "As for a take, so that both can have one body", oneOf: [{type: string}, {type: number}]}
                claims:
                  type: array
                  minItems: 1
                  maxItems: 32
                  items:
                    type: object
                    description: A Claim whose cost may be 0, to read the balance alone
                    required: [rule]
                    oneOf: [{required: [key]}, {anyOf: [{required: [api_key]}, {required: [token]}]}]
                    additionalProperties: false
                    properties:
                      rule: {type: string}
                      api_key: {type: string}
                      token: {type: string}
                      key: {$ref: "#/components/schemas/Key"}
                      cost: {type: integer, format: int64, minimum: 0, maximum: 1000000000000000, default: 1}
                      unit: {$ref: "#/components/schemas/StatedUnit"}
                      plan: {type: string}
                      billing_start: {type: string}
                      zone: {type: string}
                      leave: {type: string}
                      share_by: {type: string}
      responses: &claimResponses
        "200": {$ref: "#/components/responses/Answer"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSuchRule"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/charge:
    post:
      operationId: charge
      tags: [decisions]
      summary: Spend each claim whatever its balance, into debt
      security: *decisionsSecurity
      parameters: *once
      requestBody: {$ref: "#/components/requestBodies/Claims"}
      responses: &adjustResponses
        "200": {description: The verdict, content: {application/json: {schema: {$ref: "#/components/schemas/AdjustAnswer"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSuchRule"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/OtherCall"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/refund:
    post:
      operationId: refund
      tags: [decisions]
      summary: Give each claim's cost back, up to the capacity
      security: *decisionsSecurity
      parameters: *once
      requestBody: {$ref: "#/components/requestBodies/Claims"}
      responses: *adjustResponses
  /v1/pause:
    post:
      operationId: pause
      tags: [decisions]
      summary: Have each claim's bucket refuse everything for a time
      security: *decisionsSecurity
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [claims, ttl]
              additionalProperties: false
              properties:
                claims: {type: array, minItems: 1, maxItems: 32, items: {$ref: "#/components/schemas/Claim"}}
                ttl:
                  description: The length of the pause. A duration of at most "1h", or seconds.
                  oneOf: [{type: string}, {type: number}]
      responses: *claimResponses
  /v1/release:
    post:
      operationId: release
      tags: [decisions]
      summary: Free the slots of a permit, on any replica
      description: It is harmless to release a permit twice, or after its ttl.
      security: *decisionsSecurity
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [permit], additionalProperties: false, properties: {permit: {type: string}}}
      responses:
        "200":
          description: The permit holds no slots, unless degraded
          content:
            application/json:
              schema:
                type: object
                required: [degraded]
                properties:
                  degraded: {type: boolean, description: "The store failed. The slots are free once it is back, or else at the ttl."}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/admit:
    post:
      operationId: admit
      tags: [decisions]
      summary: Judge a request by the routes, and hear how it ends
      description: Both bodies are lines of JSON, which are sent in turns. These are the first of each, and reference/clients.md has the others.
      security: *decisionsSecurity
      requestBody:
        required: true
        content:
          application/json:
            schema: &described
              type: object
              required: [method, target]
              additionalProperties: false
              properties:
                method: {type: string}
                target: {type: string, description: "The path and the query, as they were sent"}
                peer: {type: string, description: The address of the other end of the connection}
                headers: &pairs {type: array, items: {type: array, minItems: 2, maxItems: 2, items: {type: string}}}
                length: {type: integer, format: int64, description: "The length of the body, or -1 if it is not known"}
      responses:
        "200":
          description: The ruling
          content:
            application/json:
              schema:
                type: object
                required: [allowed, headers]
                properties:
                  allowed: {type: boolean}
                  status: {type: integer, description: "With body, the answer to send for a request that is not allowed"}
                  body: {type: string}
                  headers: *pairs
                  identity: {type: object, additionalProperties: {type: string}, description: The headers of forward_headers}
                  report: {type: array, items: {type: string}, description: "If it is there, Sluice awaits an ending with these of the response's headers"}
                  hide: {type: array, items: {type: string}, description: Headers to remove from the response}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/late/take:
    post:
      operationId: lateTake
      tags: [decisions]
      summary: Count a take that a client has admitted while Sluice was down
      description: Only quotas, rolling windows and the ledger count it, whatever their balance.
      security: *decisionsSecurity
      parameters: *once
      requestBody: {$ref: "#/components/requestBodies/Claims"}
      responses: &lateResponses
        "200":
          description: It is counted, unless unavailable
          content:
            application/json:
              schema:
                type: object
                required: [allowed, remaining, retry_after_ms, degraded, unavailable]
                properties:
                  allowed: {type: boolean}
                  remaining: {type: integer, format: int64}
                  retry_after_ms: {type: integer, format: int64, nullable: true}
                  degraded: {type: boolean}
                  unavailable: {type: boolean}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSuchRule"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/OtherCall"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/late/admit:
    post:
      operationId: lateAdmit
      tags: [decisions]
      summary: The same, for a request that a middleware has admitted
      description: The response settles the cost. Rules that need the body are left out.
      security: *decisionsSecurity
      parameters: *once
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [request, response]
              additionalProperties: false
              properties:
                request: *described
                response: {type: object, additionalProperties: false, properties: {status: {type: integer}, headers: *pairs, left: {type: boolean}}}
      responses: *lateResponses

  /v1/check:
    get:
      operationId: check
      tags: [forward-auth]
      summary: Judge a request, for Traefik and Caddy
      description: >-
        The check's other headers are taken for the request's. Envoy's ext_authz gets the same answers. It repeats the
        request, in any method and with X-Forwarded-For, and puts /v1/check/envoy before its path.
      security: &checkSecurity [{decisionsToken: []}, {}]
      parameters: &description
        - {name: X-Forwarded-Method, in: header, required: true, schema: {type: string}, example: GET}
        - {name: X-Forwarded-Uri, in: header, required: true, schema: {type: string}, example: "/api/books?q=dune"}
        - {name: X-Forwarded-Host, in: header, schema: {type: string}}
        - {name: X-Forwarded-For, in: header, schema: {type: string}, description: Its last address is the proxy's own peer.}
      responses:
        "200": {$ref: "#/components/responses/Admitted"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429":
          description: Refused by a limit. A rule can set another status and body.
          headers:
            Retry-After: {$ref: "#/components/headers/Retry-After"}
            X-Limited-By: {$ref: "#/components/headers/X-Limited-By"}
            X-RateLimit-Limit: {$ref: "#/components/headers/X-RateLimit-Limit"}
            X-RateLimit-Remaining: {$ref: "#/components/headers/X-RateLimit-Remaining"}
            X-RateLimit-Reset: {$ref: "#/components/headers/X-RateLimit-Reset"}
            RateLimit: {$ref: "#/components/headers/RateLimit"}
            RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
          content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/check/nginx:
    get:
      operationId: checkForNginx
      tags: [forward-auth]
      summary: Judge a request, for nginx's auth_request
      security: *checkSecurity
      parameters: *description
      responses: &nginxAnswers
        "200": {$ref: "#/components/responses/Admitted"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403":
          description: Refused, with no body
          headers:
            Sluice-Status: {required: true, schema: {type: integer}, description: The status that /v1/check would have given}
            Retry-After: {$ref: "#/components/headers/Retry-After"}
            X-Limited-By: {$ref: "#/components/headers/X-Limited-By"}
            X-RateLimit-Limit: {$ref: "#/components/headers/X-RateLimit-Limit"}
            X-RateLimit-Remaining: {$ref: "#/components/headers/X-RateLimit-Remaining"}
            X-RateLimit-Reset: {$ref: "#/components/headers/X-RateLimit-Reset"}
            RateLimit: {$ref: "#/components/headers/RateLimit"}
            RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
  /v1/check/ingress-nginx:
    get:
      operationId: checkForIngressNginx
      tags: [forward-auth]
      summary: Judge a request, for the auth-url of ingress-nginx
      security: *checkSecurity
      parameters:
        - {name: X-Original-Method, in: header, required: true, schema: {type: string}, example: GET}
        - {name: X-Original-URL, in: header, required: true, schema: {type: string}, example: "https://shop.example/api/books?q=dune"}
        - {name: X-Forwarded-For, in: header, schema: {type: string}, description: Its last address is the proxy's own peer.}
      responses: *nginxAnswers

  /:
    servers: &admin
      - {url: "http://127.0.0.1:9090", description: "The admin listener, at admin.listen"}
    get:
      operationId: dashboard
      tags: [admin]
      summary: The dashboard
      responses:
        "200": {description: The page, content: {text/html: {}}}
  /healthz:
    servers: *admin
    get:
      operationId: health
      tags: [admin]
      summary: Whether the process runs
      responses:
        "200": {description: It does, content: {text/plain: {}}}
  /readyz:
    servers: *admin
    get:
      operationId: readiness
      tags: [admin]
      summary: Whether the replica should get traffic
      description: >-
        A new replica waits for its first JWKS, and for the overrides from its store or its spool. From then on it
        ignores the store. After SIGTERM it answers 503, and stays up until the other listeners have drained.
      responses:
        "200": {description: It should, content: {text/plain: {}}}
        "503": {$ref: "#/components/responses/Problem"}
  /metrics:
    servers: *admin
    get:
      operationId: metrics
      tags: [admin]
      summary: Prometheus metrics
      responses:
        "200": {description: The exposition, content: {text/plain: {}}}
  /v1/rules:
    servers: *admin
    get:
      operationId: rules
      tags: [admin]
      summary: The rules in force
      security: &adminSecurity [{adminBearer: []}]
      responses:
        "200": {description: The rules, content: {application/json: {schema: {$ref: "#/components/schemas/Rules"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
  /v1/stats:
    servers: *admin
    get:
      operationId: stats
      tags: [admin]
      summary: The counters of this replica or of the fleet, since each replica's start
      security: *adminSecurity
      parameters:
        - &fleet {name: fleet, in: query, description: Add up all the replicas, schema: {type: boolean}}
        - &replica {name: replica, in: query, description: "The id of one replica, to read in place of this one", schema: {type: string}}
      responses:
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/Problem"}
        "200": {description: The counters, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
  /v1/dashboard:
    servers: *admin
    get:
      operationId: dashboardFigures
      tags: [admin]
      summary: What the dashboard shows. It is for the page alone, so its parameters and its answer can change in any release.
      security: *adminSecurity
      parameters:
        - {name: seconds, in: query, description: How far back the traffic goes, schema: {type: string, enum: ["60", "300"]}}
        - *replica
      responses:
        "200": {description: The figures, content: {application/json: {schema: {type: object, additionalProperties: true}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Unauthorized"}
  /v1/top:
    servers: *admin
    get:
      operationId: top
      tags: [admin]
      summary: The keys that a rule refused most, in the last five minutes
      security: *adminSecurity
      parameters:
        - {name: rule, in: query, required: true, schema: {type: string}}
        - *fleet
        - *replica
      responses:
        "200": {description: At most 50 keys, content: {application/json: {schema: {$ref: "#/components/schemas/Top"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSuchRule"}
  /v1/buckets:
    servers: *admin
    get:
      operationId: getBucket
      tags: [admin]
      summary: Read a bucket, and spend nothing
      security: *adminSecurity
      parameters:
        - {name: rule, in: query, required: true, schema: {type: string}}
        - {name: key, in: query, required: true, schema: {$ref: "#/components/schemas/Key"}}
        - {name: plan, in: query, schema: {$ref: "#/components/schemas/BucketPlan"}}
      responses: &bucketResponses
        "200": {description: The bucket, content: {application/json: {schema: {$ref: "#/components/schemas/Bucket"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSuchRule"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Problem"}
  /v1/buckets/reset:
    servers: *admin
    post:
      operationId: resetBucket
      tags: [admin]
      summary: Fill a bucket to its capacity, and lift its ban or pause
      security: *adminSecurity
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule, key]
              additionalProperties: false
              properties:
                rule: {type: string}
                key: {$ref: "#/components/schemas/Key"}
                plan: {$ref: "#/components/schemas/BucketPlan"}
                remove_credit: {type: boolean, default: false, description: Also remove the unspent credit of the key's quotas.}
      responses: *bucketResponses
  /v1/buckets/credit:
    servers: *admin
    post:
      operationId: creditBucket
      tags: [admin]
      summary: Add tokens to a bucket, even past its capacity
      security: *adminSecurity
      parameters: *once
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule, key, tokens]
              additionalProperties: false
              properties:
                rule: {type: string}
                key: {$ref: "#/components/schemas/Key"}
                plan: {$ref: "#/components/schemas/BucketPlan"}
                tokens: {$ref: "#/components/schemas/Tokens"}
                unit: {$ref: "#/components/schemas/StatedUnit"}
                limit: {type: string, description: "The name of the limit that gets the tokens. The default is the longest quota or, if there is none, every rate."}
      responses:
        "200": {description: The bucket, content: {application/json: {schema: {$ref: "#/components/schemas/Bucket"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSuchRule"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/OtherCall"}
        "503": {$ref: "#/components/responses/Problem"}
  /v1/grants:
    servers: *admin
    post:
      operationId: issueGrant
      tags: [admin]
      summary: Issue a burst grant
      security: *adminSecurity
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule, key, tokens, ttl]
              additionalProperties: false
              properties:
                rule: {type: string}
                key: {$ref: "#/components/schemas/Key"}
                tokens: {$ref: "#/components/schemas/Tokens"}
                unit: {$ref: "#/components/schemas/StatedUnit"}
                ttl:
                  description: A duration such as "2h", or seconds, of at most 366 days
                  oneOf: [{type: string}, {type: number}]
      responses:
        "200":
          description: The grant, for the client to send as Sluice-Grant
          content:
            application/json:
              schema:
                type: object
                required: [grant, expires_at]
                properties:
                  grant: {type: string}
                  expires_at: {type: string, format: date-time}
                  warning: {type: string, description: Why the grant pays for nothing just now}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSuchRule"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /v1/callers:
    servers: *admin
    post:
      operationId: findCaller
      tags: [admin]
      summary: One caller's buckets under every rule, those that refuse them first
      security: *adminSecurity
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [query]
              additionalProperties: false
              properties:
                query: {type: string, description: "An id, an address, a key with its source, or an API key, of at most 1,024 bytes"}
      responses:
        "200":
          description: At most 200 buckets
          content:
            application/json:
              schema:
                type: object
                required: [buckets, seen, by_address]
                properties:
                  seen: {type: boolean, description: "The file or the lookup names the caller, or they have a bucket, an override or a recent refusal."}
                  near: {type: array, items: {type: string}, description: Keys like that of a caller who has not been seen}
                  by_address: {type: boolean, description: The search was for an address. No other search checks one.}
                  buckets: {type: array, items: {$ref: "#/components/schemas/CallerBucket"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "503": {$ref: "#/components/responses/Problem"}
  /v1/explain:
    servers: *admin
    post:
      operationId: explain
      tags: [admin]
      summary: Say what would become of a request, and spend nothing
      security: *adminSecurity
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [request]
              additionalProperties: false
              properties:
                request: {type: string, example: POST /login}
                ip: {type: string, default: 192.0.2.1}
                headers: {type: object, additionalProperties: {type: array, items: {type: string}}}
                body: {type: string}
                as: {type: object, additionalProperties: true, description: "Who is calling, as in a test file. See reference/testing.md."}
      responses:
        "200":
          description: The explanation
          content:
            application/json:
              schema:
                type: object
                required: [client, identity, rules, verdict]
                properties:
                  route: {type: object, properties: {name: {type: string}, at: {type: string, description: Its file and line}}}
                  client: {type: object, properties: {address: {type: string}, why: {type: string}}}
                  identity: {type: object, additionalProperties: {type: string}, description: "Any of api_key, user, tenant, plan and why"}
                  rules:
                    type: array
                    items:
                      type: object
                      required: [name, at, applies, why]
                      properties:
                        name: {type: string}
                        at: {type: string}
                        applies: {type: boolean}
                        why: {type: string}
                        key: {type: string}
                        limit: {type: string}
                        limit_from: {type: string}
                        cost: {type: integer, format: int64}
                        unit: {$ref: "#/components/schemas/Unit"}
                        notes: {type: array, items: {type: string}}
                        balances: {type: array, items: {$ref: "#/components/schemas/Limit"}}
                  verdict:
                    type: object
                    required: [allowed]
                    properties:
                      allowed: {type: boolean}
                      status: {type: integer}
                      rule: {type: string}
                      detail: {type: string}
                      retry_after: {type: integer, format: int64, description: In seconds}
                      wait_ms: {type: integer, format: int64}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
  /v1/overrides:
    servers: *admin
    get:
      operationId: listOverrides
      tags: [admin]
      summary: The overrides that were set at run time
      security: *adminSecurity
      responses:
        "200":
          description: By rule and key
          content:
            application/json:
              schema:
                type: object
                required: [overrides, shared, lasting]
                properties:
                  overrides: {type: array, items: {$ref: "#/components/schemas/Override"}}
                  shared: &shared {type: boolean, description: "Whether other replicas can have this store"}
                  lasting: &lasting {type: boolean, description: "False on the memory store, where overrides last until the process ends"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "503": {description: The replica has yet to read them from its store, content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}}
    put:
      operationId: setOverride
      tags: [admin]
      summary: Give a key or a network another limit, on every replica
      security: *adminSecurity
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule, key, limit]
              additionalProperties: false
              properties:
                rule: {type: string}
                key: {$ref: "#/components/schemas/Key"}
                limit:
                  description: Limits in short form, or "unlimited", or "blocked"
                  oneOf: [{type: string}, {type: array, items: {type: string}}]
                ttl:
                  description: A duration such as "12h", or seconds. Without it, the override lasts until it is removed.
                  oneOf: [{type: string}, {type: number}]
                note: {type: string, description: At most 200 bytes}
                force: {type: boolean, description: Takes the id of a client that has not been seen yet}
      responses: &changeResponses
        "200":
          description: The override, and the limits that the key has from now on
          content:
            application/json:
              schema:
                type: object
                required: [rule, key, limit, set_at, limits, shared, lasting]
                properties:
                  rule: {type: string}
                  key: {$ref: "#/components/schemas/Key"}
                  limit: {type: string, description: Empty after a removal}
                  note: {type: string}
                  set_at: {type: string, format: date-time}
                  expires_at: {type: string, format: date-time}
                  limits: {type: object, additionalProperties: {type: string}, description: 'By plan, or under "" if the plan makes no difference'}
                  warnings: {type: array, items: {type: string}, description: What the operator may not expect}
                  shared: *shared
                  lasting: *lasting
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/Conflict"}
        "503": {$ref: "#/components/responses/Problem"}
    delete:
      operationId: removeOverride
      tags: [admin]
      summary: Give a key its usual limit again
      security: *adminSecurity
      parameters:
        - {name: rule, in: query, required: true, schema: {type: string}}
        - {name: key, in: query, required: true, schema: {$ref: "#/components/schemas/Key"}}
      responses: *changeResponses
  /v1/usage:
    servers: *admin
    get:
      operationId: usage
      tags: [admin]
      summary: A page of what each key has used, in the order of the keys. See reference/usage.md.
      security: *adminSecurity
      parameters:
        - {name: rule, in: query, schema: {type: string}}
        - {name: key, in: query, schema: {$ref: "#/components/schemas/Key"}}
        - {name: from, in: query, schema: {type: string}, example: "2027-01", description: "A date or a month. By period, a range has the periods that begin in it."}
        - {name: to, in: query, schema: {type: string}, example: "2027-02-01", description: The first date or month that is left out}
        - {name: by, in: query, schema: {type: string, default: period}, description: "period, day, plan or model, or several with commas"}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
        - {name: cursor, in: query, schema: {type: string}, description: That of the same query's last page}
      responses:
        "200": {description: The page, content: {application/json: {schema: {$ref: "#/components/schemas/UsagePage"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSuchRule"}
        "409": {$ref: "#/components/responses/NoUsage"}
        "503": {$ref: "#/components/responses/Problem"}
  /v1/usage/top:
    servers: *admin
    get:
      operationId: topUsage
      tags: [admin]
      summary: The keys that have used most under a rule, in their running periods
      security: *adminSecurity
      parameters:
        - {name: rule, in: query, required: true, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
        - {name: csv, in: query, allowEmptyValue: true, schema: {type: string}, description: Asks for the rows as the text of a CSV file}
      responses:
        "200":
          description: The rows, in one of two forms
          content: {application/json: {schema: {type: object, properties: {usage: {type: array, items: {$ref: "#/components/schemas/Usage"}}, csv: {type: string}}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NoSuchRule"}
        "409": {$ref: "#/components/responses/NoUsage"}
        "503": {$ref: "#/components/responses/Problem"}
  /v1/usage/events:
    servers: *admin
    get:
      operationId: failedEvents
      tags: [admin]
      summary: The events that their receiver has not accepted
      security: *adminSecurity
      responses:
        "200": {description: "The oldest 1,000", content: {application/json: {schema: {$ref: "#/components/schemas/FailedEvents"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/NoUsage"}
        "503": {$ref: "#/components/responses/Problem"}
  /v1/usage/events/resend:
    servers: *admin
    post:
      operationId: resendEvents
      tags: [admin]
      summary: Try the failed events now, and for three more days
      security: *adminSecurity
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                id: {type: string, description: "Send only this event, even if it was accepted."}
      responses:
        "200":
          description: How many events will be sent again
          content:
            application/json:
              schema: {type: object, required: [resent], properties: {resent: {$ref: "#/components/schemas/Count"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/Problem"}
        "409": {$ref: "#/components/responses/NoUsage"}
        "503": {$ref: "#/components/responses/Problem"}
  /v1/reload:
    servers: *admin
    post:
      operationId: reload
      tags: [admin]
      summary: Load the configuration again
      security: *adminSecurity
      responses:
        "200":
          description: It is in force
          content:
            application/json:
              schema: {type: object, required: [reloaded], properties: {reloaded: {type: boolean}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/Conflict"}
        "422":
          description: The file is not valid, and the old one keeps running
          content: &problem {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

components:
  securitySchemes:
    decisionsBearer: {type: http, scheme: bearer, description: "decisions.token, if there is one"}
    decisionsToken: {type: apiKey, in: header, name: Sluice-Token, description: "decisions.token, if there is one"}
    adminBearer: {type: http, scheme: bearer, description: admin.token}

  headers:
    Retry-After: {schema: {type: integer}, description: Seconds. It is absent if no wait will do.}
    X-Limited-By: {schema: {type: string}, description: The gateway's name}
    X-RateLimit-Limit: {schema: {type: integer}}
    X-RateLimit-Remaining: {schema: {type: integer}}
    X-RateLimit-Reset: {schema: {type: integer}, description: Seconds until the bucket is full}
    RateLimit: {schema: {type: string}}
    RateLimit-Policy: {schema: {type: string}}

  requestBodies:
    Claims:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [claims]
            additionalProperties: false
            properties:
              claims: {type: array, minItems: 1, maxItems: 32, items: {$ref: "#/components/schemas/Claim"}}
              ttl:
                description: How long a take's permit holds its slots if nobody releases it. A duration of at most "1h", or seconds.
                default: 60s
                oneOf: [{type: string}, {type: number}]
          example: {claims: [{rule: per-client, key: "user:alice", cost: 5}]}

  responses:
    Answer: {description: The verdict, content: {application/json: {schema: {$ref: "#/components/schemas/Answer"}}}}
    Admitted:
      description: >-
        Admitted, with no body. A request that meets no limit has no limit headers. With identity.forward_headers, the answer
        also has Sluice-User, Sluice-Api-Key-Id, Sluice-Tenant and Sluice-Plan, each empty if the client has none.
        A key that has used overage in this period also gets Sluice-Overage. A rule in dollars sends
        Sluice-Budget-Limit and Sluice-Budget-Remaining.
      headers:
        X-RateLimit-Limit: {$ref: "#/components/headers/X-RateLimit-Limit"}
        X-RateLimit-Remaining: {$ref: "#/components/headers/X-RateLimit-Remaining"}
        X-RateLimit-Reset: {$ref: "#/components/headers/X-RateLimit-Reset"}
        RateLimit: {$ref: "#/components/headers/RateLimit"}
        RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
    BadRequest: {description: "Something is missing, unknown or wrong. Nothing was spent.", content: *problem}
    Unauthorized: {description: "No token, or a wrong one. From /v1/check, also a client's rejected JWT.", content: *problem}
    NoSuchRule: {description: No rule has that name. Nothing was spent., content: *problem}
    Conflict: {description: "A plan is needed, the key or the rule has no tokens to add to, grants are off, there are already 10,000 overrides or the store cannot keep one, or a reload needs a restart, would put a quota at risk or has no file", content: *problem}
    OtherCall: {description: The Idempotency-Key was used for a call with other claims. Nothing was changed., content: *problem}
    NoUsage: {description: "The configuration has no usage, or does not keep this rule's, or has no webhook to send events to", content: *problem}
    TooLarge: {description: The body is over 1 MiB, content: *problem}
    Problem: {description: The cause is in detail, content: *problem}

  schemas:
    Key:
      type: string
      description: Any text that is not blank. To name one of the gateway's buckets, write the key with its source, as the gateway does.
      example: "ip:203.0.113.9"
    Tokens: {type: integer, format: int64, minimum: 1, maximum: 1000000000000000}
    BucketPlan: {type: string, description: "The plan whose bucket is meant. default is the rule's own limit, as is ~default if a plan has that name. Without it, the call uses the client's own plan, or else the key's only bucket. It gets 409 if there are several, and so does a credit if there is none."}
    Count: {type: integer, format: int64, minimum: 0}

    Unit: {type: string, enum: [microdollars], description: "Only for a rule in dollars, whose amounts are millionths of a dollar"}
    StatedUnit: {type: string, enum: [tokens, microdollars], description: "The number is always in its rule's unit. A call that states the other unit gets 400."}
    Claim:
      type: object
      required: [rule]
      oneOf: [{required: [key]}, {anyOf: [{required: [api_key]}, {required: [token]}]}]
      additionalProperties: false
      properties:
        rule: {type: string}
        key: {$ref: "#/components/schemas/Key"}
        api_key: {type: string, description: "The caller's own API key, from which Sluice finds the key and the plan. One that is not valid gets 403."}
        token: {type: string, description: "The caller's own JWT, likewise. One with cnf gets 403, since a claim carries no proof; send its key instead."}
        cost: {type: integer, format: int64, minimum: 1, maximum: 1000000000000000, default: 1}
        unit: {$ref: "#/components/schemas/StatedUnit"}
        plan: {type: string, description: "The default is the plan of the key's client. With no plan that the rule lists, its own limit applies."}
        billing_start: {type: string, example: "2026-01-31", description: "For limits from billing. The default of this and of zone is that of the key's client."}
        zone: {type: string, example: Europe/Berlin}
        leave: {type: string, example: "50%", description: "The share of each rate and window that the claim must leave, from 0% to 99%"}
        share_by: {type: string, description: "The claim's tenant, under a rule that has share_by"}

    Answer:
      type: object
      required: [allowed, remaining, retry_after_ms, degraded, unavailable, results, headers]
      properties:
        allowed: &allowed {type: boolean}
        remaining: &remaining {type: integer, format: int64, description: "The smallest balance. It is negative in debt, and 0 if no bucket was consulted."}
        retry_after_ms: &retry_after_ms {type: integer, format: int64, minimum: 0, nullable: true, description: "The longest wait. It is 0 if allowed, and null if retrying is of no use."}
        degraded: &degraded {type: boolean, description: The store failed.}
        unavailable: &unavailable {type: boolean, description: "The store's failure refused, and not a limit."}
        results: &results {type: array, items: {$ref: "#/components/schemas/Result"}, description: "One for each claim, in order"}
        headers: &headers {type: object, additionalProperties: {type: string}, description: "The limit headers that the gateway would send, by name"}

    TakeAnswer:
      type: object
      required: [allowed, remaining, retry_after_ms, degraded, unavailable, results, headers]
      properties:
        allowed: *allowed
        remaining: *remaining
        retry_after_ms: *retry_after_ms
        degraded: *degraded
        unavailable: *unavailable
        results: *results
        headers: *headers
        permit: {type: string, description: "For /v1/release. It is there if a take was allowed under an in-flight limit."}
        repeated: &repeated {type: boolean, description: An earlier call with the same Idempotency-Key had the effect.}

    AdjustAnswer:
      type: object
      required: [allowed, remaining, retry_after_ms, degraded, unavailable, results, headers]
      properties:
        allowed: *allowed
        remaining: *remaining
        retry_after_ms: *retry_after_ms
        degraded: *degraded
        unavailable: *unavailable
        results: *results
        headers: *headers
        repeated: *repeated

    Result:
      type: object
      description: A claim is allowed if its own bucket would admit it, even when another refused and nothing was spent.
      required: [rule, key, allowed, remaining, retry_after_ms, degraded, unavailable, limits]
      properties:
        rule: {type: string}
        key: {$ref: "#/components/schemas/Key"}
        plan: {type: string, description: Only for a rule with plans}
        unit: {$ref: "#/components/schemas/Unit"}
        allowed: *allowed
        remaining: *remaining
        retry_after_ms: *retry_after_ms
        degraded: *degraded
        unavailable: *unavailable
        unlimited: {type: boolean}
        blocked: {type: boolean}
        banned_for_ms: &banned_for_ms {type: integer, format: int64, description: Until the key's ban ends. It is absent if there is none.}
        shadow: {type: boolean, description: "The rule is a shadow, so the claim is allowed and shows no balance."}
        overage: &overage {type: integer, format: int64, description: What the key has used past its quota and its credit in this period. It is absent if 0.}
        limits: {type: array, items: {$ref: "#/components/schemas/Limit"}}

    Limit:
      type: object
      required: [name, capacity, remaining, reset_after_ms]
      properties:
        name: {type: string}
        capacity: {type: integer, format: int64}
        remaining: &limit_remaining {type: integer, format: int64, description: "Negative in debt, and at most 0 during a pause or a ban"}
        reset_after_ms: &reset_after_ms {type: integer, format: int64, description: Until it is full}
        kind: &limit_kind {type: string, enum: [calendar, rolling, in_flight], description: It is absent for a rate.}

    BucketLimit:
      type: object
      description: A Limit. A quota also has used, credit and resets_at.
      required: [name, capacity, remaining, reset_after_ms]
      properties:
        name: {type: string}
        capacity: {type: integer, format: int64}
        remaining: *limit_remaining
        reset_after_ms: *reset_after_ms
        kind: *limit_kind
        used: {type: integer, format: int64, description: "What the running period has spent, from the quota, credit and overage"}
        credit: {type: integer, format: int64, description: The credit that is left}
        resets_at: {type: string, format: date-time, description: When the running period ends}
        overage: *overage
        overage_left: {type: integer, format: int64, description: The overage that the key may still use. It is no part of remaining.}

    Bucket:
      type: object
      description: If it does not exist, this is the state that it would start with.
      required: [rule, key, exists, remaining, limits]
      properties:
        rule: {type: string}
        key: {$ref: "#/components/schemas/Key"}
        plan: {type: string}
        unit: {$ref: "#/components/schemas/Unit"}
        exists: {type: boolean}
        unlimited: {type: boolean}
        blocked: {type: boolean}
        banned_for_ms: *banned_for_ms
        paused_for_ms: {type: integer, format: int64, description: Until the key's pause ends. It is absent if there is none.}
        remaining: {type: integer, format: int64}
        limits: {type: array, items: {$ref: "#/components/schemas/BucketLimit"}}
        override: {$ref: "#/components/schemas/Override"}
        repeated: {type: boolean, description: Only after a credit. An earlier call with the same Idempotency-Key gave it.}

    CallerBucket:
      type: object
      description: A Bucket, with what its rule does to the caller
      required: [rule, key, exists, remaining, limits]
      properties:
        rule: {type: string}
        key: {$ref: "#/components/schemas/Key"}
        plan: {type: string}
        unit: {$ref: "#/components/schemas/Unit"}
        exists: {type: boolean}
        unlimited: {type: boolean}
        blocked: {type: boolean}
        banned_for_ms: *banned_for_ms
        paused_for_ms: {type: integer, format: int64, description: Until the key's pause ends. It is absent if there is none.}
        remaining: {type: integer, format: int64}
        limits: {type: array, items: {$ref: "#/components/schemas/BucketLimit"}}
        override: {$ref: "#/components/schemas/Override"}
        metered: {type: boolean, description: The ledger keeps the rule's usage.}
        refusing: {type: boolean, description: The rule would refuse the caller's next request on some route.}
        refusal: {$ref: "#/components/schemas/CallerRefusal"}
        may_refuse: {$ref: "#/components/schemas/CallerRefusal"}
        skipped: {type: boolean, description: The rule applies to none of the caller's requests.}
        shared: {type: boolean, description: "The key is of many callers, so its refusals may have been of others."}
        last: &last {type: object, description: The latest refusal, properties: {at: {type: string, format: date-time}, route: {type: string}}}
        refused: {type: integer, description: The key's refusals in the last five minutes}
        refused_at_least: {type: boolean, description: "Not every refusal could be tracked, so refused may be too low."}
        shadow: {type: boolean, description: The rule refuses nobody.}

    CallerRefusal:
      type: object
      description: Why a rule would refuse the caller's next request. It is under may_refuse if that depends on the request.
      required: [cause, remedy]
      properties:
        cause: {type: string, enum: [blocked, banned, paused, full, spent]}
        condition: {type: string, description: "Which requests are refused, in words, if the rule's conditions may spare some"}
        cost: {type: integer, format: int64, description: That of the dearest request that the balance is too low for}
        cost_over: {type: integer, format: int64, description: "In place of cost, if each request has its own. Those that cost more are refused."}
        route: {type: string, description: That request's. It is absent if the balance is too low for any.}
        headroom: {type: integer, format: int64, description: The part of the balance that the request must leave to others}
        until: {type: string, format: date-time, description: When the quota comes back}
        remedy: {type: string}

    Override:
      type: object
      required: [rule, key, limit, set_at]
      properties:
        rule: {type: string}
        key: {$ref: "#/components/schemas/Key"}
        limit: {type: string}
        note: {type: string}
        set_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time}

    UsagePage:
      type: object
      required: [usage, cursor]
      properties:
        usage: {type: array, items: {$ref: "#/components/schemas/Usage"}}
        cursor: {type: string, nullable: true, description: Asks for the next page. It is null on the last.}

    Usage:
      type: object
      description: One key's usage under one rule. It has the fields that it is grouped by. An event's data is such a row, with threshold or revision.
      required: [rule, key, requests, used, included, credit_used, granted, overage, final]
      properties:
        rule: {type: string}
        key: {$ref: "#/components/schemas/Key"}
        plan: {type: string, description: "By period alone, the period's latest plan"}
        unit: {$ref: "#/components/schemas/Unit"}
        period_start: {type: string, format: date-time}
        period_end: {type: string, format: date-time}
        day: {type: string, format: date, description: In the quota's time zone}
        model: {type: string}
        requests: {type: integer, format: int64, description: Those whose settled cost was above 0}
        used: {type: integer, format: int64, description: "The settled cost. credit_used, granted and overage are parts of it."}
        included: {type: integer, format: int64, nullable: true, description: "The quota of the period's latest plan. It is null if that has none, or if the rows are not by period."}
        credit_used: {type: integer, format: int64}
        granted: {type: integer, format: int64}
        overage: {type: integer, format: int64}
        input_tokens: &llm_tokens {type: integer, format: int64, description: As an LLM reported them. It is absent if 0.}
        output_tokens: *llm_tokens
        cache_read_tokens: *llm_tokens
        cache_write_tokens: *llm_tokens
        final: {type: boolean, description: The period ended at least an hour ago.}

    FailedEvents:
      type: object
      required: [events, total]
      properties:
        total: {$ref: "#/components/schemas/Count"}
        events:
          type: array
          items:
            type: object
            required: [id, type, rule, key, created_at, attempts, last_error, given_up]
            properties:
              id: {type: string, description: Its webhook-id}
              type: {type: string, enum: [quota.threshold, period.closed]}
              rule: {type: string}
              key: {$ref: "#/components/schemas/Key"}
              created_at: {type: string, format: date-time}
              attempts: {$ref: "#/components/schemas/Count"}
              last_error: {type: string}
              given_up: {type: boolean, description: It is no longer tried.}

    Rules:
      type: object
      required: [rules, grants]
      properties:
        grants: {type: boolean, description: Whether /v1/grants can issue any}
        rules:
          type: array
          items:
            type: object
            required: [name, key, mode, limit, plans, overrides, cost, on_store_error, routes]
            properties:
              name: {type: string}
              key: {type: string}
              mode: {type: string, enum: [enforce, shadow]}
              limit: {type: string}
              plans: {type: object, additionalProperties: {type: string}}
              overrides: {type: object, additionalProperties: {type: string}}
              cost: {type: string}
              unit: {$ref: "#/components/schemas/Unit"}
              on_store_error: {type: string, enum: [local, allow, deny]}
              routes: {type: array, items: {type: string}}
              metered: {type: boolean, description: The ledger keeps its usage.}
              ban: {type: string, description: "In words, if the rule bans"}
              headroom: {type: array, items: {type: string}, description: Each entry in words}
              share_by: {type: string}
              adaptive:
                type: array
                description: Each key that has met the rule's adaptive limit on this replica
                items:
                  type: object
                  required: [key, limit, in_flight, waiting, reason, changed_at]
                  properties:
                    key: {type: string}
                    limit: {type: integer, format: int64}
                    in_flight: {type: integer, format: int64}
                    waiting: {type: integer}
                    reason: {type: string, enum: [start, room, latency, overload, new_baseline], description: Why the limit last changed}
                    changed_at: {type: string, format: date-time}
              refills:
                type: array
                description: The rates of its own greedy limits
                items: {type: object, required: [tokens, seconds], properties: {tokens: {type: integer, format: int64}, seconds: {type: number}}}

    Top:
      type: object
      required: [keys]
      properties:
        keys: {type: array, maxItems: 50, items: {$ref: "#/components/schemas/RefusedKey"}}

    RefusedKey:
      type: object
      required: [key, plan, refused, by_minute]
      properties:
        key: {type: string}
        plan: {type: string}
        refused: {$ref: "#/components/schemas/Count"}
        by_minute: {type: object, additionalProperties: {$ref: "#/components/schemas/Count"}, description: By the Unix time at which the minute began}
        truncated: {type: boolean, description: The key is cut to 256 bytes.}
        last: *last

    Stats:
      type: object
      required: [name, store_url, time, started_at, history_start, last_reload_failed, store, routes, rules]
      properties:
        name: {type: string}
        store_url: {type: string, description: Without its credentials}
        time: {type: string, format: date-time}
        started_at: {type: string, format: date-time}
        history_start: {type: integer, format: int64, description: The Unix time of the first second of each route's admitted and refused}
        last_reload_failed: {type: boolean}
        replicas:
          type: array
          description: With fleet or replica
          items:
            type: object
            required: [id, host, version, config_digest, started_at, last_seen, gone, self, same_config]
            properties:
              id: {type: string}
              host: {type: string}
              version: {type: string}
              config_digest: {type: string, description: "Of the settings in force, without comments, secrets or the addresses of listeners"}
              started_at: {type: string, format: date-time}
              last_seen: {type: string, format: date-time}
              gone: {type: boolean, description: "It has stopped, or has sent no report for 12 seconds. It stays in the list for ten minutes."}
              late: {type: boolean, description: "It has sent no report for 6 seconds, and is not yet gone."}
              self: {type: boolean, description: It is the one that answers.}
              same_config: {type: boolean, description: As the one that answers}
        incomplete: {type: string, description: Why the fleet's figures leave something out}
        store:
          type: object
          required: [shared, up, errors, memory_buckets, memory_evictions, memory_refusals, evicts, resets, file_failing]
          properties:
            shared: {type: boolean}
            up: {type: boolean}
            errors: {$ref: "#/components/schemas/Count"}
            memory_buckets: {$ref: "#/components/schemas/Count"}
            memory_evictions: {$ref: "#/components/schemas/Count"}
            memory_refusals: {$ref: "#/components/schemas/Count"}
            evicts: {type: boolean, description: "Redis can evict quotas, and the file does not allow that"}
            resets: {$ref: "#/components/schemas/Count"}
            file_failing: {type: boolean, description: "The last write to the store's file failed"}
        routes:
          type: array
          items:
            type: object
            required: [name, requests, upstream, upstream_errors, admitted, refused]
            properties:
              name: {type: string}
              requests: {type: object, additionalProperties: {$ref: "#/components/schemas/Count"}, description: By outcome. abandoned and blocked are absent while they are 0.}
              upstream: {type: object, additionalProperties: {$ref: "#/components/schemas/Count"}, description: By class of status}
              upstream_errors: {$ref: "#/components/schemas/Count"}
              admitted: &history {type: array, minItems: 300, maxItems: 300, items: {$ref: "#/components/schemas/Count"}, description: One count a second. refused has every outcome but allowed and abandoned.}
              refused: *history
              causes:
                type: array
                items:
                  type: object
                  required: [cause, total, last_minute, last_5_minutes, keys]
                  properties:
                    cause: {type: string, enum: [limited, blocked, missing_key, invalid, unavailable, upstream_429]}
                    rule: {type: string}
                    total: {$ref: "#/components/schemas/Count"}
                    last_minute: {$ref: "#/components/schemas/Count"}
                    last_5_minutes: {$ref: "#/components/schemas/Count"}
                    keys: {type: array, maxItems: 10, items: {$ref: "#/components/schemas/RefusedKey"}}
        rules:
          type: array
          items:
            type: object
            required: [name, shadow, allowed, limited, shadow_limited, degraded, utilization, utilization_sum]
            properties:
              name: {type: string}
              shadow: {type: boolean}
              allowed: {$ref: "#/components/schemas/Count"}
              limited: {$ref: "#/components/schemas/Count"}
              shadow_limited: {$ref: "#/components/schemas/Count"}
              degraded: {$ref: "#/components/schemas/Count"}
              bans: {$ref: "#/components/schemas/Count"}
              cost: {$ref: "#/components/schemas/Count"}
              utilization: {type: array, minItems: 10, maxItems: 10, items: {$ref: "#/components/schemas/Count"}, description: "Decisions in each tenth, from the lowest"}
              utilization_sum: {type: number}

    Problem:
      type: object
      description: An RFC 9457 problem document
      required: [type, title, status, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        plans: {type: array, items: {type: string}, description: "Those to choose from, when an admin call must name one"}
        scope: {type: string, description: Whose limit a refused request hit}
        retry_after: {type: integer, description: Seconds}
        violated-policies: {type: array, items: {type: string}}

# Every client passes these cases, in this order. A step goes to the service unless it names the gateway.
# want has the status and what remains for each request, and has is text that the last answer must contain.
# $KEY and $TOKEN are those of the customer acme, who is on the plan pro.
rules: |
  identity:
    forward_headers: true
    api_keys: {clients: [{id: acme, key: acme-key, plan: pro}]}
    jwt: {secret: a-secret-of-thirty-two-bytes-or-more, claims: {plan: plan}}
  rules:
    quota: {key: api_key, limit: 2/month, plans: {pro: 10/month}, on_missing_key: 401}
    users: {key: user, limit: 2/month, plans: {pro: 10/month}}
    pages: {key: "header:X-Name", limit: 2/day}
    failures: {key: ["json:/email", "form:email"], limit: 3/day, refund_on: [2xx]}
    work: {key: ip, limit: 100/day, settle_header: X-Cost, refund_on: [5xx]}
    slots: {key: ip, limit: 1 in flight}
    queue: {key: ip, limit: 1 in flight, max_wait: 10s}
    paced: {key: ip, limit: 1/700ms, max_wait: 10s}
    sold: {key: api_key, limit: [3/day, 100/month], settle_header: X-Cost, refund_on: [5xx]}
    plenty: {key: ip, limit: 1000000/s}
  routes:
    - {match: /app/quota, upstream: UPSTREAM, rules: [quota]}
    - {match: /app/pages, rules: [pages]}
    - {match: /app/login, rules: [failures]}
    - {match: /app/work, rules: [work]}
    - {match: /app/sold, rules: [sold, slots]}
    - {match: /app/slots, rules: [slots]}
    - {match: /app/queue, rules: [queue]}
    - {match: /app/paced, rules: [paced]}
    - {match: [/app/plenty, /strict/plenty], rules: [plenty]}

cases:
  - name: the middleware, a claim and the gateway share a customer's bucket, and Sluice finds the plan
    steps:
      - {request: GET /app/quota, headers: {X-API-Key: $KEY}, want: 200·9 200·8, has: [degraded=false plan=pro]}
      - {request: GET /app/quota, headers: {X-API-Key: $KEY}, gateway: true, want: 200·7}
      - {call: take, claims: [{rule: quota, api_key: $KEY, cost: 2}], is: {allowed: true, remaining: 5, degraded: false}}
      - {call: peek, claims: [{rule: quota, key: "api_key:acme", cost: 6}], is: {allowed: false, remaining: 5}}
      - {call: charge, claims: [{rule: quota, api_key: $KEY, cost: 7}], is: {allowed: true, remaining: -2}}
      - {call: refund, claims: [{rule: quota, api_key: $KEY, cost: 3}], is: {allowed: true, remaining: 1}}
      - {request: GET /app/quota, headers: {X-API-Key: $KEY}, gateway: true, want: 200·0}
      - {request: GET /app/quota, headers: {X-API-Key: $KEY}, want: 429·0, has: ["Retry-After: ", "Content-Type: application/problem+json", quota-exceeded]}
      - {call: take, claims: [{rule: users, token: $TOKEN}], is: {allowed: true, remaining: 9}}
      - {call: take, claims: [{rule: users, token: $TOKEN, cost: 11}], is: {allowed: false, retry_after_ms: null}}

  - name: a bad call is an error, and no outage
    steps:
      - {call: take, claims: [{rule: nonesuch, key: k}], is: {error: 404}}
      - {call: take, claims: [{rule: quota, api_key: wrong}], is: {error: 403}}
      - {call: charge, claims: [{rule: pages, key: k, cost: -1}], is: {error: 400}}
      - {request: GET /app/quota, headers: {X-API-Key: wrong}, want: "401"}
      - {request: GET /app/unmatched, want: "200", has: [degraded=false]}

  - name: a key has the same bytes everywhere
    steps:
      - {request: "GET /app/pages?x=%22", headers: {X-Name: 'Zoë "\'}, want: 200·1}
      - {call: take, claims: [{rule: pages, key: 'header:Zoë "\'}], is: {remaining: 0}}

  - name: a rule reads the body, and so does the service
    steps:
      - {request: "POST /app/login?status=401", body: '{"email": "ann@example.com"}', want: 401·2, has: ['body={"email": "ann@example.com"}']}
      - {request: POST /app/login, body: '{"pad": "$PAD", "email": "ann@example.com"}', want: 200·1 200·1, has: ['body={"pad": "$PAD", "email": "ann@example.com"}']}
      - {request: POST /app/login, body: '{"pad": "$PAD", "email": "ann@example.com"}', chunked: true, want: 200·1, has: ['$PAD", "email"']}
      - {request: "POST /app/login?status=401", body: email=ann@example.com, headers: {Content-Type: application/x-www-form-urlencoded}, want: 401·1, has: [body=email=ann@example.com]}
      - {request: "PUT /app/login?status=401", body: "email=bo&x=100", headers: {Content-Type: application/x-www-form-urlencoded}, want: 401·2, has: [body=email=bo]}
      - {request: "POST /app/login?status=401", body: "email=bo&x=100%", headers: {Content-Type: application/x-www-form-urlencoded}, want: 401·1, has: [body=email=bo]}
      - request: POST /app/login?status=401
        headers: {Content-Type: multipart/form-data; boundary=b}
        body: "--b\r\nContent-Disposition: form-data; name=\"email\"\r\n\r\nann@example.com\r\n--b--\r\n"
        want: 401·0 429·0
      - {request: POST /app/login, body: '{"pad": "$PAD$PAD$PAD$PAD$PAD$PAD"}', want: "413"}

  - name: the response settles the cost
    steps:
      - {request: "GET /app/work?cost=10", want: 200·99 200·89, lacks: [X-Cost]}
      - {request: "GET /app/work?cost=5&stream=1", want: 200·79, has: [one two], lacks: [X-Cost]}
      - {request: "GET /app/work?status=502", want: 502·74 502·74}
      - {request: "GET /app/work?fail=1"}
      - {request: GET /app/work, want: 200·74}

  - name: a slot is held to the end, and is free before the client has the answer
    steps:
      - {request: GET /app/slots, times: 100, want: 200·0}
      - {request: "GET /app/slots?status=204", times: 100, want: 204·0}
      - {request: "GET /app/slots?next=1", want: 200·0 200·0, has: [body=]}
      - {request: "GET /app/slots?sized=1", times: 5, want: 200·0}
      - {request: "GET /app/slots?ms=600", together: true, want: 200·0 429·0 429·0}
      - {request: "GET /app/slots?fail=1"}
      - {request: "GET /app/slots?stream=1", want: 200·0}
      - {call: peek, claims: [{rule: slots, key: "ip:127.0.0.1"}], eventually: true, is: {allowed: true}}
      - {request: "GET /app/slots?ms=600", leave: true}
      - {call: peek, claims: [{rule: slots, key: "ip:127.0.0.1"}], is: {allowed: false}}
      - {call: peek, claims: [{rule: slots, key: "ip:127.0.0.1"}], eventually: true, is: {allowed: true}}
      - {call: hold, claims: [{rule: slots, key: job}], is: {allowed: false}}
      - {call: peek, claims: [{rule: slots, key: job}], is: {allowed: true}}

  - name: the timeout allows for max_wait
    steps:
      - {request: GET /app/paced, want: 200·0 200·0, has: [degraded=false]}
      - {call: take, claims: [{rule: paced, key: "ip:127.0.0.1"}], is: {allowed: true, degraded: false}}
      - {request: "GET /app/queue?ms=400", together: true, want: 200·0 200·0 200·0, has: [degraded=false]}

  - name: a restart between two requests is no outage
    steps:
      - {sluice: restart}
      - {request: GET /app/plenty, has: [degraded=false]}
      - {call: peek, claims: [{rule: users, token: $TOKEN}], is: {remaining: 9, degraded: false}}

  - name: a frozen Sluice costs one timeout, and no charge is lost or doubled
    steps:
      - {sluice: freeze}
      - {call: charge, claims: [{rule: users, token: $TOKEN, cost: 2}], timeouts: 1, is: {degraded: true, unavailable: true}}
      - {call: take, claims: [{rule: users, token: $TOKEN}], timeouts: 0, is: {allowed: true, degraded: true}}
      - {call: charge, claims: [{rule: users, token: $TOKEN, cost: 4}], timeouts: 0, is: {degraded: true}}
      - {request: GET /app/slots, times: 10, timeouts: 1, want: "200", has: [degraded=true]}
      - {request: GET /strict/plenty, times: 10, timeouts: 1, want: "503", has: ["Retry-After: 1"]}
      - {call: "take?strict=1", claims: [{rule: plenty, key: k}], timeouts: 1, is: {allowed: false, unavailable: true}}
      - {sluice: thaw}
      - {call: peek, claims: [{rule: users, token: $TOKEN}], eventually: true, is: {remaining: 2, degraded: false}}
      - {request: GET /app/slots, eventually: true, want: 200·0}

  - name: a Sluice that has no room for a connection is not down
    steps:
      - {sluice: stop}
      - {sluice: full}
      - {request: GET /app/slots, want: 503 503}
      - {call: take, claims: [{rule: plenty, key: k}], is: {allowed: false, unavailable: true}}

  - name: a stopped Sluice costs no time
    steps:
      - {sluice: stop}
      - {request: POST /app/login, body: '{"email": "bo"}', timeouts: 0, want: "200", has: ['degraded=true plan= body={"email": "bo"}']}
      - {call: refund, claims: [{rule: users, token: $TOKEN, cost: 5}], timeouts: 0, is: {unavailable: true}}
      - {sluice: restart}
      - {call: peek, claims: [{rule: users, token: $TOKEN}], eventually: true, is: {remaining: 7, degraded: false}}

  - name: what is admitted while Sluice is down counts under quotas, at its real cost, and under no rate
    steps:
      - {sluice: stop}
      - {call: take, claims: [{rule: sold, api_key: $KEY, cost: 60}, {rule: slots, key: late}], is: {allowed: true, degraded: true}}
      - {call: "take?strict=1", claims: [{rule: sold, api_key: $KEY}], is: {allowed: false}}
      - {request: "GET /app/sold?status=502", headers: {X-API-Key: $KEY}, want: 502 502}
      - {request: GET /app/sold, headers: {X-API-Key: $KEY}, want: 200 200}
      - {request: "GET /app/sold?cost=36", headers: {X-API-Key: $KEY}, want: "200"}
      - {sluice: restart}
      - {call: peek, claims: [{rule: sold, api_key: $KEY}], eventually: true, is: {remaining: 2, degraded: false}}
      - {call: peek, claims: [{rule: slots, key: late}], is: {allowed: true}}

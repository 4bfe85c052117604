// Package httplimit applies Sluice's limiters to net/http.
//
// A [Middleware] limits the requests that a server accepts: it finds each
// request's keys, meets all its rules in one take-all, and sends Retry-After and
// the limit headers. A [Transport] keeps a client within a quota that all
// replicas share, and backs off when the server says so.
package httplimit

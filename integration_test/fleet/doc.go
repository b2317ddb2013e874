// Package fleet tests the Redis backend, and three replicas on it behind a
// round-robin proxy. It needs redis-server, and starts its own.
package fleet

// Package cluster tests three replicas of the server, as real processes on one PostgreSQL,
// through kills, freezes, a rolling deploy, and a database that refuses, stalls and
// switches over. FERMATA_TRUST=full gives it over 1,000 runs.
package cluster

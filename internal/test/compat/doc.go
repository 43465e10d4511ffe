// Package compat holds only tests. They start a server on loopback and drive it
// with LangGraph's own clients, at the versions pinned in testdata.
//
// The tests skip until the clients are installed:
//
//	.ci/steps/clients setup
//	go test ./internal/test/compat
package compat

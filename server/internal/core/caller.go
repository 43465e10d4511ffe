package core

import (
	"net/url"
	"strings"

	"github.com/fermata/fermata/recall"
)

// Caller is who sent a request. Package server has a public type with the same
// fields, and converts between the two.
type Caller struct {
	ID     string            `json:"id,omitempty"`
	Admin  bool              `json:"admin,omitempty"`
	Claims map[string]string `json:"claims,omitempty"`
	Roles  []string          `json:"roles,omitempty"`
}

// Namespace returns where in long-term memory the caller's own namespace with
// these labels is. A node uses it to reach what the caller sees through /store.
// An Admin sees all of memory, so its labels stand as they are.
func (c Caller) Namespace(labels ...string) recall.Namespace {
	if c.Admin {
		return labels
	}
	// In a query string, a dot parts the labels.
	return append(recall.Namespace{"callers", strings.ReplaceAll(url.PathEscape(c.ID), ".", "%2E")}, labels...)
}

// Owns reports whether the caller may reach what belongs to owner.
func (c Caller) Owns(owner string) bool { return c.Admin || c.ID == owner }

// Scope is the owner to which lists are limited, or "" for none.
func (c Caller) Scope() string {
	if c.Admin {
		return ""
	}
	return c.ID
}

// Package release has only tests. They guard what a release promises: that stored
// data opens, that imports point one way, and that the manual is true to the code.
package release

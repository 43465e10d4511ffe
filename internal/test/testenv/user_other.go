//go:build !unix

package testenv

import "syscall"

func unprivileged() *syscall.SysProcAttr { return nil }

func handOver(string) error { return nil }

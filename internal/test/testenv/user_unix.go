//go:build unix

package testenv

import (
	"os"
	"syscall"
)

// nobody runs the servers when the tests run as root, which both refuse.
const nobody = 65534

// unprivileged also leaves the terminal's process group, so that Ctrl-C does
// not kill the supervisor before it has cleaned up.
func unprivileged() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}

func handOver(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

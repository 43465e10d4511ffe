package trust

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fermata/fermata"
	"github.com/fermata/fermata/internal/test/testenv"
	"github.com/fermata/fermata/internal/test/testenv/stores"
	"github.com/fermata/fermata/store"
)

// disk is where a store keeps its files.
type disk struct {
	fill, free func() error
	// symptom is what an error must say for an operator to find the cause.
	symptom *regexp.Regexp
}

func TestDiskFillsUp(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		if dir, d := smallDisk(t); dir != "" {
			fillDuringRuns(t, stores.Fixture{URL: "sqlite:" + filepath.Join(dir, "fermata.db")}.Open(t), d)
		}
	})
	t.Run("postgres", func(t *testing.T) {
		dir, d := smallDisk(t)
		if dir == "" {
			return
		}
		server := testenv.StartPostgres(t) // under TMPDIR
		free := d.free
		d.free = func() error {
			defer server.Restart(t) // it shuts down if it cannot extend its log
			return free()
		}
		d.symptom = regexp.MustCompile(d.symptom.String() + "|connect|conn closed|EOF")
		fillDuringRuns(t, stores.Fixture{URL: server.URL}.Open(t), d)
	})
	// This one needs no privilege, so it runs where the others cannot.
	t.Run("sqlite under a limit on file size", func(t *testing.T) {
		if !isolated() {
			output, err := again(t).CombinedOutput()
			relay(t, output, err)
			return
		}
		var before syscall.Rlimit
		must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
		fillDuringRuns(t, stores.SQLite(t).Open(t), disk{
			fill: func() error {
				return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 4096, Max: before.Max})
			},
			free:    func() error { return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before) },
			symptom: regexp.MustCompile("disk"),
		})
	})
}

// smallDisk runs the test again with a mount table of its own, and returns "". In
// that process it mounts a small file system, which no other process sees.
func smallDisk(t *testing.T) (dir string, d disk) {
	t.Helper()
	if !isolated() {
		cmd := again(t)
		cmd.Env, cmd.SysProcAttr = append(cmd.Env, "TMPDIR="+mountPoint(t)), privateMounts()
		output, err := cmd.CombinedOutput()
		if cmd.Process == nil {
			t.Skipf("needs a mount namespace: %v", err)
		}
		relay(t, output, err)
		return "", d
	}
	dir = os.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=192m,mode=1777"); err != nil {
		t.Skipf("needs to mount a file system: %v", err)
	}
	ballast := filepath.Join(dir, "ballast")
	return dir, disk{
		fill:    func() error { return fillUp(ballast) },
		free:    func() error { return os.Remove(ballast) },
		symptom: regexp.MustCompile("disk|No space left"),
	}
}

// mountPoint is not under t.TempDir, which PostgreSQL's user could not reach.
func mountPoint(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "fermata-disk-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func privateMounts() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Geteuid() != 0 {
		attributes.Cloneflags, attributes.AmbientCaps = syscall.CLONE_NEWUSER, []uintptr{unix.CAP_SYS_ADMIN}
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	}
	return attributes
}

func fillUp(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = nil
	}
	return errors.Join(err, file.Close())
}

// fillDuringRuns fills the disk at a random event, and runs threads until one fails.
func fillDuringRuns(t *testing.T, s store.Store, d disk) {
	const maxThreads = 200 // a database has some room set aside
	r, fills, threads := random(t), size(len(modes), 30), 0
	for fill := range fills {
		mode := modes[fill%len(modes)]
		var countdown atomic.Int64
		countdown.Store(int64(1 + r.IntN(undisturbed().events/2)))
		w := newWitness(t, mode)
		tell := func(e event) {
			if w.see(e); countdown.Add(-1) == 0 {
				if err := d.fill(); err != nil {
					t.Error(err)
				}
			}
		}
		var stuck driver
		var err error
		for began := threads; err == nil; threads++ {
			if threads-began > maxThreads {
				t.Fatal("a full disk stopped no run")
			}
			stuck = newDriver(s, fmt.Sprint("thread ", threads), fermata.Options{Durability: mode, LeaseTTL: shortLease}, tell, r.Uint64())
			err = stuck.finish(t.Context())
		}
		if !d.symptom.MatchString(err.Error()) || errors.Is(err, store.ErrCorrupt) {
			t.Errorf("the error does not point to the disk: %v", err)
		}
		must(t, d.free())
		started := make(chan struct{})
		close(started)
		outlast(t, stuck, started)
	}
	for thread := range threads {
		verify(t, s, fmt.Sprint("thread ", thread))
	}
	t.Logf("the disk filled %d times, over %d threads", fills, threads)
}

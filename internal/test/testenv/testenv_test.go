package testenv_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fermata/fermata/internal/test/testenv"
)

func query(t *testing.T, url, statement string) (answer string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if err := conn.QueryRow(t.Context(), statement, pgx.QueryExecModeExec).Scan(&answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

func TestPgBouncerLeadsToTheDatabase(t *testing.T) {
	const name = "SELECT current_database()"
	direct := testenv.Database(t)
	if got, want := query(t, testenv.PgBouncer(t, direct), name), query(t, direct, name); got != want {
		t.Errorf("reached %s, want %s", got, want)
	}
}

func TestServerEndsWithAKilledTestBinary(t *testing.T) {
	if os.Getenv("TESTENV_CHILD") != "" {
		fmt.Println(query(t, testenv.StartPostgres(t).URL, "SHOW data_directory"))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "TESTENV_CHILD=1")
	stdin, _ := child.StdinPipe()
	defer stdin.Close()
	stdout, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	var dir, said string
	for lines := bufio.NewScanner(stdout); !strings.HasSuffix(dir, "/data") && lines.Scan(); said += dir + "\n" {
		dir = lines.Text()
	}
	_, err := os.Stat(dir)
	_, _ = child.Process.Kill(), child.Wait()
	if err != nil {
		testenv.Missing(t, "a PostgreSQL that starts:\n"+said)
	}
	// The directory goes only once the server has exited.
	for deadline := time.Now().Add(time.Minute); err == nil; _, err = os.Stat(dir) {
		if time.Now().After(deadline) {
			t.Fatalf("%s is still there", dir)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

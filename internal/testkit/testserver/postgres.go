package testserver

import (
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const (
	postgresUser     = "sluice"
	postgresDatabase = "postgres"
)

// PostgresServer is a PostgreSQL cluster that asks for a password.
type PostgresServer struct {
	// Addr is the host and port. It stays the same across a Restart.
	Addr string
	// URL logs in as a superuser, with Password.
	URL      string
	Password string

	tb       testing.TB
	home     *postgresHome
	program  string
	settings []string
	process  *Process
}

// Postgres runs a new, empty cluster until the test ends. Each setting is a
// name=value that overrides the defaults, among which is fsync=off.
func Postgres(tb testing.TB, settings ...string) *PostgresServer {
	tb.Helper()
	// The server must be of the same version as initdb, which may be a link.
	initdb, err := filepath.EvalSymlinks(Program(tb, "initdb"))
	if err != nil {
		tb.Fatal(err)
	}
	s := &PostgresServer{tb: tb, home: newPostgresHome(tb), program: filepath.Join(filepath.Dir(initdb), "postgres"), settings: settings}
	s.Password = s.home.copyTemplate(tb, initdb)
	s.Addr = FreeAddr(tb)
	s.URL = s.URLAt(s.Addr)
	s.start(tb)
	return s
}

// URLAt returns URL with another address, such as that of a proxy.
func (s *PostgresServer) URLAt(addr string) string {
	u := url.URL{
		Scheme: "postgres", User: url.UserPassword(postgresUser, s.Password),
		Host: addr, Path: postgresDatabase, RawQuery: "sslmode=disable",
	}
	return u.String()
}

// Freeze stops the server in its tracks: connections stay open, and nothing answers.
func (s *PostgresServer) Freeze() { s.signalAll(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *PostgresServer) Thaw() { s.signalAll(syscall.SIGCONT) }

// Kill ends the server and its children at once, as a crash does.
func (s *PostgresServer) Kill() {
	s.Freeze()
	// Once the server is dead, they are no longer its children.
	s.signalChildren(syscall.SIGKILL)
	s.process.Kill()
}

// Restart shuts the server down if it runs, which ends every connection, and starts it
// again on the same data, until tb ends.
func (s *PostgresServer) Restart(tb testing.TB) {
	tb.Helper()
	s.stop(tb, syscall.SIGINT)
	s.start(tb)
}

func (s *PostgresServer) start(tb testing.TB) {
	tb.Helper()
	host, port, _ := net.SplitHostPort(s.Addr) // FreeAddr made it
	args := []string{"-D", "data", "-h", host, "-p", port}
	for _, setting := range append([]string{"fsync=off", "unix_socket_directories="}, s.settings...) {
		args = append(args, "-c", setting)
	}
	launch := func() {
		s.process = Start(tb, s.home.command(s.program, args...))
		// A kill would leave the children and the shared memory behind.
		tb.Cleanup(func() { s.stop(tb, syscall.SIGQUIT) })
	}
	launch()
	// The port opens before the server takes logins.
	Eventually(tb, "PostgreSQL is ready", func() bool {
		if s.process.Exited() {
			if !strings.Contains(s.process.Output(), "still in use") {
				tb.Fatal("PostgreSQL exited before it was ready")
			}
			// The children of a killed server have yet to let go of its shared memory.
			launch()
		}
		return strings.Contains(s.process.Output(), "ready to accept connections")
	})
}

func (s *PostgresServer) stop(tb testing.TB, signal syscall.Signal) {
	tb.Helper()
	s.Thaw()
	s.process.Signal(signal)
	Eventually(tb, "PostgreSQL stops", s.process.Exited)
}

// signalAll signals the server and then its children, each of which has a
// session of its own and so misses a signal to the group.
func (s *PostgresServer) signalAll(signal syscall.Signal) {
	s.tb.Helper()
	s.process.Signal(signal)
	s.signalChildren(signal)
}

func (s *PostgresServer) signalChildren(signal syscall.Signal) {
	s.tb.Helper()
	if s.process.Exited() {
		return
	}
	children, err := childrenOf(s.process.cmd.Process.Pid)
	if err != nil {
		s.tb.Error(err)
	}
	for _, pid := range children {
		_ = syscall.Kill(pid, signal) // it may have just exited
	}
}

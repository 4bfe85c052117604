package testserver

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

var initdbArgs = []string{
	"--pgdata=data", "--pwfile=password", "--no-sync", "--locale=C", "--encoding=UTF8",
	"--auth=scram-sha-256", "--username=" + postgresUser,
}

// copyTemplate puts an empty cluster in the folder "data", and returns its
// password. A copy is far quicker than initdb.
func (h *postgresHome) copyTemplate(tb testing.TB, initdb string) (password string) {
	tb.Helper()
	if err := os.CopyFS(h.dir, os.DirFS(postgresTemplate(tb, initdb))); err != nil {
		tb.Fatal(err)
	}
	err := filepath.WalkDir(h.dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil {
			h.handOver(tb, path)
		}
		return err
	})
	if err != nil {
		tb.Fatal(err)
	}
	// PostgreSQL refuses a folder that others can read.
	if err := os.Chmod(filepath.Join(h.dir, "data"), 0o700); err != nil {
		tb.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(h.dir, "password"))
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

// postgresTemplate returns a folder with what initdb made. Each build of initdb runs only once.
func postgresTemplate(tb testing.TB, initdb string) (template string) {
	tb.Helper()
	build, err := os.Stat(initdb)
	if err != nil {
		tb.Fatal(err)
	}
	version := sha256.Sum256(fmt.Append(nil, initdb, build.ModTime().Unix(), initdbArgs))
	err = withShared(fmt.Sprintf("postgres-%x", version[:8]), func(path string) error {
		template = path
		if _, err := os.Stat(template); err == nil {
			return nil
		}
		home := newPostgresHome(tb)
		home.write(tb, "password", rand.Text())
		if output, err := home.command(initdb, initdbArgs...).CombinedOutput(); err != nil {
			return fmt.Errorf("initdb: %w\n%s", err, output)
		}
		// The rename keeps a copy that was cut short from passing for a template.
		draft, err := os.MkdirTemp(filepath.Dir(template), "draft-")
		if err != nil {
			return err
		}
		if err := os.CopyFS(draft, os.DirFS(home.dir)); err != nil {
			return err
		}
		return os.Rename(draft, template)
	})
	if err != nil {
		tb.Fatal(err)
	}
	return template
}

package testserver

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Release is the commit of the latest release.
const Release = "296a3a2"

var (
	// binaryDir holds the binaries that this test process runs.
	binaryDir string

	workingBinary = sync.OnceValues(func() (string, error) {
		path := filepath.Join(binaryDir, "sluice")
		return path, withShared("sluice", func(shared string) error {
			// go build links nothing while the shared binary is up to date.
			if err := buildSluice(Repository(), shared); err != nil {
				return err
			}
			// With a copy, a later build cannot change the binary under a running test.
			_, err := runIn("", "cp", shared, path)
			return err
		})
	})

	releasedBinary = sync.OnceValues(func() (string, error) {
		source := filepath.Join(binaryDir, "source")
		archive := source + ".tar"
		if err := os.Mkdir(source, 0o700); err != nil {
			return "", err
		}
		if _, err := runIn(Repository(), "git", "archive", "--output", archive, Release); err != nil {
			return "", err
		}
		if _, err := runIn(source, "tar", "-xf", archive); err != nil {
			return "", err
		}
		path := filepath.Join(binaryDir, "sluice-"+Release)
		return path, buildSluice(source, path)
	})

	// Repository returns the root of the checkout.
	Repository = sync.OnceValue(func() string {
		dir, err := runIn("", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/sluice/sluice")
		if err != nil {
			log.Panic(err)
		}
		return strings.TrimSpace(dir)
	})
)

// RunWithSluice is the TestMain of a package that runs the binary.
func RunWithSluice(m *testing.M) {
	var err error
	binaryDir, err = os.MkdirTemp("", "sluice-binary-")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

// Sluice returns a command of the working tree's binary. If that did not build,
// the command fails with the compiler's message.
func Sluice(args ...string) *exec.Cmd { return commandOf(workingBinary, args) }

// ReleasedSluice returns a command of the latest release, built from git
// history. The test skips in a checkout without that history.
func ReleasedSluice(tb testing.TB, args ...string) *exec.Cmd {
	tb.Helper()
	NeedRelease(tb)
	return commandOf(releasedBinary, args)
}

// NeedRelease skips the test unless git history has the latest release.
func NeedRelease(tb testing.TB) {
	tb.Helper()
	if _, err := runIn(Repository(), "git", "cat-file", "-e", Release+"^{commit}"); err != nil {
		// Without -v, go test does not show a skip's message.
		fmt.Fprintf(os.Stderr, "SKIPPED %s: this checkout's history lacks the release %s\n", tb.Name(), Release)
		tb.Skip(err)
	}
}

func commandOf(binary func() (string, error), args []string) *exec.Cmd {
	path, err := binary()
	cmd := exec.Command(path, args...)
	cmd.Err = err
	return cmd
}

func buildSluice(source, path string) error {
	_, err := runIn(source, "go", "build", "-buildvcs=false", "-o", path, "./cmd/sluice")
	return err
}

func runIn(dir, program string, args ...string) (output string, err error) {
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return string(stdout), nil
}

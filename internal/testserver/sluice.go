package testserver

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

var sluiceBinary string

// RunWithSluice is the TestMain of a package that calls Sluice. It builds the binary first.
func RunWithSluice(m *testing.M) {
	dir, err := os.MkdirTemp("", "sluice-binary-")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	sluiceBinary = filepath.Join(dir, "sluice")
	build := exec.Command("go", "build", "-o", sluiceBinary, "github.com/sluice/sluice/cmd/sluice")
	if output, err := build.CombinedOutput(); err != nil {
		log.Panicf("%v: %s", err, output)
	}
	m.Run()
}

// Sluice returns a command of the binary that RunWithSluice built.
func Sluice(args ...string) *exec.Cmd { return exec.Command(sluiceBinary, args...) }

package compat

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const module = "github.com/sluice/sluice"

var outputComment = regexp.MustCompile(`(?m)^\t// (Unordered o|O)utput:`)

// The examples go into a module of their own, as a user's copy would. Those that
// state an output are run. The others need a fixed port or a server, and are compiled.
func TestEveryGoExampleOfTheReleaseCompilesAndPasses(t *testing.T) {
	t.Parallel()
	files, dir, runnable := releasedFiles(t), t.TempDir(), 0
	for name, text := range files {
		isExample := strings.HasPrefix(name, "examples/") || strings.HasPrefix(path.Base(name), "example_") || strings.HasPrefix(name, "rulefile/testdata/")
		// No other module can import an internal package, so nothing is promised to a file that does.
		if isExample && !strings.Contains(text, `"`+module+"/internal/") {
			write(t, filepath.Join(dir, name), text)
			runnable += len(outputComment.FindAllString(text, -1))
		}
	}
	write(t, filepath.Join(dir, "readme", "main.go"), samples(files["README.md"], "go")[0])
	requireWorkingTree(t, dir)

	cmd := exec.Command("go", "test", "-count=1", "-vet=off", "-ldflags=-s -w", "-v", "./...")
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	passed := strings.Count(string(output), "--- PASS: Example")
	if err != nil || passed == 0 || passed != runnable {
		t.Errorf("%d of %d examples passed: %v\n%s", passed, runnable, err, output)
	}
	t.Logf("%d examples passed", passed)
}

// requireWorkingTree makes dir a module with the working tree's own dependencies, so that nothing is downloaded.
func requireWorkingTree(t *testing.T, dir string) {
	goMod, err := os.ReadFile(filepath.Join(testserver.Repository(), "go.mod"))
	check(t, err)
	goSum, err := os.ReadFile(filepath.Join(testserver.Repository(), "go.sum"))
	check(t, err)
	write(t, filepath.Join(dir, "go.sum"), string(goSum))
	write(t, filepath.Join(dir, "go.mod"), strings.Replace(string(goMod), "module "+module, "module example.com/user", 1)+
		fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, testserver.Repository()))
}

package compat

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// releasedFiles returns the text of each file of the latest release, by its path.
func releasedFiles(t *testing.T) map[string]string {
	testserver.NeedRelease(t, testserver.LatestRelease)
	archive, err := exec.Command("git", "-C", testserver.Repository(), "archive", testserver.LatestRelease).Output()
	check(t, err)
	files := map[string]string{}
	for entries := tar.NewReader(bytes.NewReader(archive)); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		if entry.Typeflag == tar.TypeReg {
			text, err := io.ReadAll(entries)
			check(t, err)
			files[entry.Name] = string(text)
		}
	}
}

// samples returns the fenced blocks of a page that are in a language.
func samples(page, language string) (texts []string) {
	for _, block := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		texts = append(texts, block[1])
	}
	return texts
}

func write(t *testing.T, path, text string) {
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

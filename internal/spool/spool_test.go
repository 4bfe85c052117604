package spool

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func save(t *testing.T, f *File, text string) {
	t.Helper()
	if err := f.Save(func() []byte { return []byte(text) }); err != nil {
		t.Fatal(err)
	}
}

// expectOrphans answers each orphan with an error, which may be nil.
func expectOrphans(t *testing.T, f *File, answer error, want string) {
	t.Helper()
	var got string
	err := f.Adopt(func(data []byte) error { got += string(data); return answer })
	if got != want || !errors.Is(err, answer) {
		t.Errorf("adopted %q with the error %v, want %q", got, err, want)
	}
}

func TestAFileIsAdoptedOnceItsOwnerHasGone(t *testing.T) {
	folder, name := Folder(t.TempDir()), Name("debts", "a server")
	owner, heir := folder.File(name), folder.File(name)
	save(t, owner, "first")
	save(t, owner, "second")
	expectOrphans(t, heir, nil, "")
	expectOrphans(t, owner, nil, "")
	owner.Close()
	expectOrphans(t, folder.File(Name("debts", "another server")), nil, "")
	expectOrphans(t, heir, errors.New("the server is down"), "second")
	expectOrphans(t, heir, nil, "second")
	save(t, heir, "third")
	save(t, heir, "")
	if left := folder.list(""); left != nil {
		t.Errorf("%v are left", left)
	}
}

func TestADamagedFileIsSetAside(t *testing.T) {
	folder := Folder(t.TempDir())
	owner := folder.File("debts")
	save(t, owner, "half")
	owner.Close()
	expectOrphans(t, folder.File("debts"), ErrDamaged, "half")
	expectOrphans(t, folder.File("debts"), nil, "")
	if left := folder.list("damaged-"); len(left) != 1 {
		t.Errorf("%v are set aside", left)
	}
}

func TestOpenPassesOverAFolderThatCannotBeMade(t *testing.T) {
	folder, err := Open(filepath.Join(os.DevNull, "first"), filepath.Join(t.TempDir(), "second"))
	if err != nil || !strings.HasSuffix(string(folder), "second") {
		t.Errorf("opened %q, with the error %v", folder, err)
	}
}

//go:build !unix

package spool

import (
	"errors"
	"os"
)

func lock(*os.File) error { return errors.ErrUnsupported }

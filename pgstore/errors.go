package pgstore

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// The SQLSTATE codes that the store acts on.
const (
	uniqueViolation    = "23505"
	readOnlyServer     = "25006"
	idleInTransaction  = "25P03"
	unknownStatement   = "26000"
	deadlockDetected   = "40P01"
	notPermitted       = "42501"
	duplicateObject    = "42710"
	undefinedTable     = "42P01"
	duplicateStatement = "42P05"
	duplicateTable     = "42P07"
	lockNotAvailable   = "55P03"
	queryCanceled      = "57014"
)

const policyAdvice = "use the role that owns it, or have that role run the output of sluice schema"

func hasCode(err error, codes ...string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, refusal.Code)
}

// isContention reports a statement that gave up on a lock. A lock timeout that
// fires just as the lock is granted can be reported as a cancellation.
func isContention(err error) bool {
	return hasCode(err, lockNotAvailable, deadlockDetected, queryCanceled)
}

// withAdvice adds the cure to an error that does not suggest it.
func withAdvice(err error) error {
	if hasCode(err, unknownStatement, duplicateStatement) {
		return fmt.Errorf("%w; behind a pooler, add default_query_exec_mode=exec to the URL", err)
	}
	if hasCode(err, notPermitted) && strings.Contains(err.Error(), "row-level security") {
		return fmt.Errorf("%w; %s", err, policyAdvice)
	}
	if hasCode(err, readOnlyServer) {
		return fmt.Errorf("%w; the store needs the primary, so if the URL lists several hosts, add target_session_attrs=read-write", err)
	}
	return err
}

package redisstore

import (
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

func fromServer(err error) bool {
	_, is := errors.AsType[redis.Error](err)
	return is
}

// withoutKeys takes out of a server's error whatever it quotes of the request,
// as a bucket's key can be a client's secret.
func (r *request) withoutKeys(err error) error {
	if !fromServer(err) {
		return err
	}
	// This list may end in the middle of a key.
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	for _, key := range r.ledger.Keys {
		if before, _, quoted := strings.Cut(text, key); quoted {
			text = before + "…"
		}
	}
	if text == err.Error() {
		return err
	}
	return errors.New(text)
}

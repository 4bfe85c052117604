package engine

import (
	"strings"
	"testing"
	"time"
)

func TestAGrantHoldsOnlyAsIssued(t *testing.T) {
	signer, _ := NewSigner([]byte(strings.Repeat("a", 32)))
	other, _ := NewSigner([]byte(strings.Repeat("b", 32)))
	now := time.Unix(1_800_000_000, 0)
	text, expires, err := signer.Issue("rule", "key", 500, time.Hour, now)
	if err != nil || !expires.Equal(now.Add(time.Hour)) {
		t.Fatal(expires, err)
	}
	if g := signer.Verify(text, "rule", "key", expires.Add(-time.Millisecond)); g == nil || g.Tokens != 500 {
		t.Fatalf("verified as %+v", g)
	}
	for what, g := range map[string]*Grant{
		"expired":        signer.Verify(text, "rule", "key", expires),
		"another key":    signer.Verify(text, "rule", "kez", now),
		"a shifted name": signer.Verify(text, "rul", "ekey", now),
		"another secret": other.Verify(text, "rule", "key", now),
	} {
		if g != nil {
			t.Errorf("a grant holds with %s", what)
		}
	}
	// A changed spelling must be refused or, if it decodes alike, share the balance.
	genuine := signer.Verify(text, "rule", "key", now)
	for i := range text {
		for _, c := range "AB_\n" {
			if g := signer.Verify(text[:i]+string(c)+text[i+1:], "rule", "key", now); g != nil && *g != *genuine {
				t.Errorf("changing byte %d gives another grant", i)
			}
		}
	}
	if _, err := NewSigner([]byte("short")); err == nil {
		t.Error("a short secret was accepted")
	}
}

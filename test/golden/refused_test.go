package golden

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/fleet"
)

func TestARefusedRenameOfFormat11OnRedis(t *testing.T) {
	if got := must(fleet.Quotas(t.Context(), fleet.RecordsOf(loadRedis(t, "format11/renamed")))); !slices.Equal(got, []string{"\tmonthly", "quota"}) {
		t.Errorf("the quotas are %q", got)
	}
}

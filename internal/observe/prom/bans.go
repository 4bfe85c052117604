package prom

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/core"
)

var bansDesc = prometheus.NewDesc("sluice_bans_total", "Bans that this replica began.", []string{"rule"}, nil)

// Bans counts a rule's bans. The zero value is ready to use.
type Bans struct{ atomic.Int64 }

// Count adds the ban that a decision began, if it began one.
func (b *Bans) Count(d core.Results) {
	if _, began := d.Ban(); began {
		b.Add(1)
	}
}

// Collect sends the count.
func (b *Bans) Collect(series Series, rule string) { series.Count(bansDesc, b.Load(), rule) }

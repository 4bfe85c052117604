package fleet

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice"
)

const (
	// PublishInterval is how often a replica writes its report.
	PublishInterval = 3 * time.Second
	// GoneAfter is the silence after which a replica counts as gone.
	GoneAfter = 4 * PublishInterval
	// MaxReportBytes bounds a report, once it is compressed.
	MaxReportBytes = 128 << 10

	maxPlainBytes = 16 << 20
	// A replica that has been silent for reportTTL is forgotten.
	reportTTL      = 10 * time.Minute
	reportsPerCall = 32
)

// ErrReportTooLarge tells the caller to publish a shorter report.
var ErrReportTooLarge = errors.New("the report is too large")

// Reports is one replica's part in the reports of all.
type Reports[Report any] struct {
	// ID is new at each start.
	ID string

	records sluice.Backend
}

// NewReports gives a replica its id.
func NewReports[Report any](records sluice.Backend) *Reports[Report] {
	const idLetters = 10
	return &Reports[Report]{ID: strings.ToLower(rand.Text()[:idLetters]), records: records}
}

func reportKey(id string) string { return rosterKey + "/" + id }

// Publish makes one call to the store. The others find the report once a Census has listed the replica.
func (r *Reports[Report]) Publish(ctx context.Context, report Report) error {
	plain := encode(report)
	var packed bytes.Buffer
	z, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	_, _ = z.Write(plain)                                // a buffer takes everything
	if z.Close(); packed.Len() > MaxReportBytes || len(plain) > maxPlainBytes {
		return ErrReportTooLarge
	}
	return update(ctx, r.records, []string{reportKey(r.ID)}, func(records []sluice.Record) error {
		write(&records[0], packed.Bytes(), reportTTL)
		return nil
	})
}

// Others reads the last report of every other replica. It leaves out any that it cannot read.
func (r *Reports[Report]) Others(ctx context.Context) (reports []Report, err error) {
	var listed roster
	err = update(ctx, r.records, []string{rosterKey}, func(records []sluice.Record) (err error) {
		listed, err = decode[roster](records[0].Value)
		return err
	})
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		if id != r.ID {
			keys = append(keys, reportKey(id))
		}
	}
	for some := range slices.Chunk(keys, reportsPerCall) {
		// They are decoded afterwards, since the store may hold locks until fn returns.
		packed := make([][]byte, len(some))
		err := update(ctx, r.records, some, func(records []sluice.Record) error {
			for i := range records {
				packed[i] = bytes.Clone(records[i].Value)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		for _, data := range packed {
			if report, err := unpack[Report](data); err == nil {
				reports = append(reports, report)
			}
		}
	}
	return reports, nil
}

// Running counts the replicas on a store that have neither said that they are gone, nor fallen silent.
func Running(ctx context.Context, records sluice.Backend, now time.Time) (count int, _ error) {
	reports, err := NewReports[struct {
		Replica struct {
			LastSeen time.Time `json:"last_seen"`
			Gone     bool      `json:"gone"`
		} `json:"replica"`
	}](records).Others(ctx)
	for _, r := range reports {
		if !r.Replica.Gone && now.Sub(r.Replica.LastSeen) <= GoneAfter {
			count++
		}
	}
	return count, err
}

func unpack[Report any](data []byte) (report Report, err error) {
	z, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(z, maxPlainBytes))
	}
	if err != nil {
		return report, err
	}
	return decode[Report](data)
}

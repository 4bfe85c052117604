package ledger

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	lineTag = "sluice_usage"
	// lineRows keeps a usual line under the 16 KiB at which a container's log splits one.
	lineRows     = 20
	maxLineBytes = 16 << 20
)

var errLeftOut = errors.New("lines that were left out")

// line is a part of a batch, as a log has it. It is a stored format.
type line struct {
	Version int `json:"sluice_usage"`
	// Part counts from 1.
	Part int `json:"part"`
	batch
}

// writeTo returns the number of rows that it has written.
func (b *batch) writeTo(w io.Writer) (rows int, _ error) {
	part := line{Version: version, batch: *b}
	for part.Entries = range slices.Chunk(b.Entries, lineRows) {
		part.Part++
		if err := json.NewEncoder(w).Encode(part); err != nil {
			return rows, err
		}
		rows += len(part.Entries)
	}
	return rows, nil
}

// log writes a batch that this process will not send again.
func (l *Ledger) log(b *batch) error {
	l.logging.Lock()
	defer l.logging.Unlock()
	rows, err := b.writeTo(l.Unsent)
	l.Logged.Add(int64(rows))
	l.Lost.Add(int64(len(b.Entries) - rows))
	return err
}

// logOverflow logs the rows beyond MaxBacklog.
func (l *Ledger) logOverflow() error {
	over := l.Backlog() - MaxBacklog
	if over <= 0 {
		return nil
	}
	if l.Logged.Load() == 0 {
		l.Logger.Error("too much usage is waiting for the ledger; give the lines that have " + lineTag + " to sluice usage import")
	}
	l.cutting.Lock()
	entries := l.pending.take(int(over))
	// They are logged under another writer, so the spool must not have them too.
	l.respool()
	l.cutting.Unlock()
	return l.log(&batch{rand.Text(), 1, entries})
}

// leaveAll puts the same lines in the spool and in the log, since a container's disk may go with it.
func (l *Ledger) leaveAll() error {
	l.cutting.Lock()
	defer l.cutting.Unlock()
	batches := l.unsentBatches()
	err := l.Spool.Save(func() []byte { return linesOf(batches) })
	for _, b := range batches {
		err = errors.Join(err, l.log(b))
	}
	return err
}

// Imported counts the lines of a log that have usage.
type Imported struct{ Added, Known int }

// Import adds the usage in a log, and skips its other lines. It adds no line twice. After a damaged line it goes on,
// and its error then names the first.
func (l *Ledger) Import(ctx context.Context, log io.Reader) (counts Imported, _ error) {
	var damaged []error
	lines := bufio.NewScanner(transform.NewReader(log, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	for number := 1; lines.Scan(); number++ {
		part, err := readLine(lines.Bytes())
		if err != nil {
			damaged = append(damaged, fmt.Errorf("line %d %w", number, err))
		}
		if part == nil {
			continue
		}
		var fresh bool
		if err := l.write(ctx, func(s session) (err error) { fresh, err = l.applyPart(s, part); return err }); err != nil {
			return counts, fmt.Errorf("line %d: %w", number, err)
		} else if fresh {
			counts.Added++
		} else {
			counts.Known++
		}
	}
	if damaged != nil {
		return counts, fmt.Errorf("%w; %w: %d", damaged[0], errLeftOut, len(damaged))
	}
	return counts, lines.Err()
}

// readLine returns nil for a line that has no usage. A log may put a time or a name first.
func readLine(written []byte) (*line, error) {
	start := bytes.Index(written, []byte(`{"`+lineTag+`":`))
	switch has := func(text string) bool { return bytes.Contains(written, []byte(text)) }; {
	case start >= 0:
	case has(`\"` + lineTag + `\":`):
		return nil, errors.New("has usage within quotes; give the message alone, as docker logs prints it")
	case has(`"`+lineTag+`"`) && has(`"entries"`):
		return nil, errors.New("has usage that a tool has rewritten; give the line as Sluice wrote it")
	default:
		return nil, nil
	}
	var part line
	err := json.NewDecoder(bytes.NewReader(written[start:])).Decode(&part)
	switch {
	case part.Version > version:
		return nil, errors.New("is from a later release")
	case err != nil:
		return nil, fmt.Errorf("is cut short or damaged: %w", err)
	case part.Writer == "" || part.Sequence < 1 || part.Part < 1 || slices.ContainsFunc(part.Entries, entry.isDamaged):
		return nil, errors.New("is damaged")
	}
	return &part, nil
}

func (e entry) isDamaged() bool {
	return e.Key == "" || e.Rule == "" || e.Start >= e.End || !e.Unit.Valid() || !isText(e.Key+e.Rule+e.Plan+e.Model+e.Zone)
}

// applyPart skips the parts of a batch that reached the ledger whole, though its writer never heard so.
func (l *Ledger) applyPart(s session, part *line) (fresh bool, _ error) {
	var last int64
	if err := s.scan(&last, "SELECT sequence FROM {writers} WHERE id = $1", part.Writer); err != nil || last >= part.Sequence {
		return false, err
	}
	return l.apply(s, &batch{fmt.Sprintf("%s/%d/%d", part.Writer, part.Sequence, part.Part), 1, part.Entries})
}

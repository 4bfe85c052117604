package replay_test

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/command/replay"
	"github.com/sluice/sluice/internal/command/replay/logs"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	linesPerSecond = 100
	lateSeconds    = 60
	agent          = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
)

// logFormat has a line with a ~ for each of its client and its time, in either order, and then one for a book.
type logFormat struct {
	line, layout string
	timeFirst    bool
}

var logFormats = map[string]logFormat{
	"combined": {
		line:   `~ - - [~] "GET /books/~/reviews?page=2 HTTP/1.1" 200 5120 "https://shop.test/books/1234" "` + agent + `"`,
		layout: "02/Jan/2006:15:04:05 -0700",
	},
	"sluice": {
		line: `{"time":"~","msg":"request","client":"~","method":"GET","host":"shop.test","path":"/books/~/reviews",` +
			`"status":200,"duration_ms":1.52,"route":"books","outcome":"allowed"}`,
		layout: "2006-01-02T15:04:05.000000Z07:00", timeFirst: true,
	},
}

// generate writes a busy site's log, whose lines are up to a minute out of order.
// A tenth of them are from a few heavy clients. Of a million books, the nth is read about 1/n^1.2 as often as the first.
func generate(out *io.PipeWriter, format logFormat, lines, keys int) {
	w, random := bufio.NewWriterSize(out, 64<<10), rand.New(rand.NewPCG(5, 6))
	parts, clients := strings.Split(format.line+"\n", "~"), make([]string, keys)
	for i := range clients {
		clients[i] = fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255)
	}
	books := rand.NewZipf(random, 1.2, 1, 1e6)
	var stamps [lateSeconds]string
	for i := -lateSeconds * linesPerSecond; i < lines; i++ {
		if second := i/linesPerSecond + lateSeconds; i%linesPerSecond == 0 {
			stamps[second%lateSeconds] = noon.Add(time.Duration(second) * time.Second).Format(format.layout)
		}
		if i < 0 {
			continue
		}
		first, second := clients[random.IntN(keys)], stamps[random.IntN(lateSeconds)]
		if i%10 == 0 {
			first = clients[random.IntN(10)]
		}
		if format.timeFirst {
			first, second = second, first
		}
		for _, text := range [...]string{parts[0], first, parts[1], second, parts[2], strconv.FormatUint(books.Uint64(), 10), parts[3]} {
			_, _ = w.WriteString(text) // Flush reports it
		}
	}
	out.CloseWithError(w.Flush())
}

func TestMoreLinesOfTheSameKeysTakeNoMoreMemory(t *testing.T) {
	testserver.Long(t)
	// By the first mark all keys are met, and as many lines wait as ever will.
	const first, last, lines = 50_000, 150_000, 200_000
	cfg, err := replay.ConfigFromFlags([]string{"20/min"}, []string{"ip"})
	if err != nil {
		t.Fatal(err)
	}
	log, w := io.Pipe()
	defer log.Close()
	go generate(w, logFormats["combined"], lines, 500)
	var live []int64
	options := replay.Options{Suggest: 99, Progress: func(requests int64) {
		if len(live) == 0 && requests >= first || len(live) == 1 && requests >= last {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			live = append(live, int64(stats.HeapAlloc))
		}
	}}
	if _, err := replay.Run(t.Context(), cfg, []logs.Input{{Reader: log}}, options); err != nil {
		t.Fatal(err)
	}
	if perLine := (live[1] - live[0]) / (last - first); perLine >= 24 {
		t.Errorf("the heap grew from %d to %d bytes, by %d a line", live[0], live[1], perLine)
	}
}

// BenchmarkReplay includes --suggest, and the time and memory that making the log takes.
func BenchmarkReplay(b *testing.B) {
	for _, c := range []struct {
		format      string
		lines, keys int
	}{
		{"combined", 1e6, 1e4}, {"combined", 1e7, 1e4}, {"combined", 1e6, 1e5}, {"sluice", 1e6, 1e4}, {"sluice", 1e7, 1e4},
	} {
		b.Run(fmt.Sprintf("%s/lines=%d/keys=%d", c.format, c.lines, c.keys), func(b *testing.B) {
			cfg, err := replay.ConfigFromFlags([]string{"20/min"}, []string{"ip"})
			if err != nil {
				b.Fatal(err)
			}
			runtime.GC()
			var peak uint64
			heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
			options := replay.Options{Suggest: 99, Progress: func(int64) {
				metrics.Read(heap)
				peak = max(peak, heap[0].Value.Uint64())
			}}
			for b.Loop() {
				log, w := io.Pipe()
				go generate(w, logFormats[c.format], c.lines, c.keys)
				report, err := replay.Run(b.Context(), cfg, []logs.Input{{Reader: log}}, options)
				if err != nil {
					b.Fatal(err)
				}
				if judged := report.Rules["default"].Requests; judged != int64(c.lines) || report.Limited == 0 {
					b.Fatalf("%d lines were judged, and %d limited", judged, report.Limited)
				}
			}
			b.ReportMetric(float64(b.N*c.lines)/b.Elapsed().Seconds(), "lines/s")
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}

package prices

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/usage"
)

const sample = `[
{"id": "openai", "model_match": {"or": [{"starts_with": "gpt-"}, {"regex": "^o[134]"}]}, "models": [
  {"id": "gpt-small", "match": {"or": [{"equals": "GPT-small"}, {"regex": "^gpt-small-\\d+$"}]}, "prices": {"input_mtok": 0.18000000000000002, "output_mtok": 1}},
  {"id": "gpt-any", "match": {"and": [{"starts_with": "gpt-"}, {"ends_with": "-pro"}]}, "prices": {"input_mtok": 30, "output_mtok": 100}},
  {"id": "gpt-late", "match": {"equals": "gpt-late-pro"}, "prices": {"input_mtok": 1}},
  {"id": "embed", "match": {"equals": "embed"}, "prices": {"input_mtok": 2e-2, "input_video_mtok": 9, "cache_video_read_mtok": 1}},
  {"id": "whisper", "match": {"equals": "whisper"}, "prices": {"audio_hours": 0.36}},
  {"id": "o3", "match": {"equals": "o3"}, "prices": [{"prices": {"input_mtok": 10}}, {"constraint": {"start_date": "2027-03-01"}, "prices": {"input_mtok": 2}}]}]},
{"id": "anthropic", "model_match": {"contains": "claude"}, "models": [
  {"id": "claude", "match": {"starts_with": "claude"}, "prices": {"input_mtok": {"base": 3, "tiers": [{"start": 1000, "price": 6}]}, "cache_read_mtok": 0.3,
    "output_mtok": {"base": 15, "tiers": [{"start": 1000, "price": 22.5}]}, "web_searches_kcount": 10}}]},
{"id": "cloud", "provider_match": {"contains": "nimbus"}, "fallback_model_providers": ["anthropic"], "models": [
  {"id": "gpt-small", "match": {"equals": "gpt-small"}, "prices": {"input_mtok": 7, "requests_kcount": 5}},
  {"id": "owl", "match": {"equals": "owl"}, "prices": [{"prices": {"input_mtok": 4}},
    {"constraint": {"start_time": "23:00:00+01:00", "end_time": "06:00:00Z"}, "prices": {"input_mtok": 1}}]}]}]`

var noon = time.Date(2027, 2, 28, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func bookOf(provider string, own map[string]Rate) *Book {
	l, tariffs := &List{}, map[string]*Tariff{}
	must(0, l.ReadFile([]byte(sample)))
	for pattern, rate := range own {
		tariffs[pattern] = NewTariff(Rates{usage.Input: rate * One}, nil)
	}
	l.SetOwn(tariffs)
	b, _ := l.Book(provider)
	return b
}

// hundredTokens returns the cost of that much input, or -1 for a call that is refused.
func hundredTokens(b *Book, at time.Time, asked, answered string) int64 {
	q, err := b.Quote(&usage.Call{Models: strings.Split(asked, ","), Vendor: "openai"}, at)
	if errors.Is(err, usage.ErrUncountable) {
		return -1
	}
	return q.Cost([]usage.Part{{Model: answered, Counts: usage.Counts{usage.Input: 100, usage.Request: 1}}})
}

func TestAModelIsFoundByTheFilesRules(t *testing.T) {
	for asked, want := range map[string]int64{
		"gpt-small": 18, "  GPT-Small": 18, "gpt-small-2027": 18, "openai/gpt-small": 18, "gpt-late-pro": 3000, "embed": 2, "claude-9": 300,
		"gpt-small,claude": 300, "claude,gpt-small": 300, "gpt-small-x": -1, "owl": -1, "whisper": -1, "gpt-small,unknown": -1,
	} {
		if got := hundredTokens(bookOf("", nil), noon, asked, ""); got != want {
			t.Errorf("%q costs %d, want %d", asked, got, want)
		}
	}
	for asked, want := range map[string]int64{"gpt-small": 700 + 5000, "claude": 300, "o3": -1} {
		if got := hundredTokens(bookOf("Nimbus-EU", nil), noon, asked, ""); got != want {
			t.Errorf("%q costs %d from another provider, want %d", asked, got, want)
		}
	}
}

func TestInputIsFreeOnlyIfTheFileSaysSo(t *testing.T) {
	const later = `{"constraint": {"start_date": "2027-03-01"}, "prices": `
	for prices, want := range map[string]int64{
		`{}`: 0, `{"input_mtok": 0, "output_mtok": 1}`: 0, `{"requests_kcount": 5}`: 5000, `{"input_mtok": null, "requests_kcount": 5}`: 5000,
		`{"output_mtok": 1}`: -1, `{"input_mtok": null, "output_mtok": 1}`: -1, `{"input_mtok": null}`: -1,
		`{"input_audio_mtok": 1}`: -1, `{"output_mtok": 1, "requests_kcount": 5}`: -1, `{"audio_hours": 1}`: -1,
		`[{"prices": {"input_mtok": 2}}, ` + later + `{"output_mtok": 1}}]`: 200,
		`[{"prices": {"output_mtok": 1}}, ` + later + `{"input_mtok": 2}}]`: -1,
	} {
		l := &List{}
		// A later and wider match must not stand in for the missing price.
		must(0, l.ReadFile([]byte(`[{"id": "openai", "models": [{"match": {"equals": "m"}, "prices": `+prices+`},
			{"match": {"starts_with": "m"}, "prices": {"input_mtok": 7}}]}]`)))
		b, _ := l.Book("")
		if got := hundredTokens(b, noon, "m", "m"); got != want {
			t.Errorf("under %s it costs %d, want %d", prices, got, want)
		}
		if got := hundredTokens(b, noon, "mini", "m"); want == -1 && got != 700 {
			t.Errorf("under %s its answer to a call of another model costs %d", prices, got)
		}
	}
}

func TestVideoHasItsOwnPriceOrThatOfText(t *testing.T) {
	for model, want := range map[string]int64{"embed": 900, "gpt-any-pro": 3000 + 1000} {
		q := must(bookOf("", nil).Quote(&usage.Call{Models: []string{model}, Vendor: "openai"}, noon))
		if got := q.Cost([]usage.Part{{Counts: usage.Counts{usage.InputVideo: 100, usage.OutputVideo: 10}}}); got != want {
			t.Errorf("%s costs %d, want %d", model, got, want)
		}
	}
}

func TestFineClassesHaveTheirOwnPricesOrThoseOfTheirParents(t *testing.T) {
	used := []usage.Part{{Counts: usage.Counts{usage.CacheImageRead: 1, usage.OutputReasoning: 10, usage.OutputCitation: 100}}}
	for own, want := range map[string]int64{``: 991, `, "cache_image_read_mtok": 2, "output_reasoning_mtok": 3, "output_citation_mtok": 4`: 432} {
		l := &List{}
		must(0, l.ReadFile([]byte(`[{"id": "openai", "models": [{"match": {"equals": "m"}, "prices": {"input_mtok": 5, "cache_read_mtok": 1, "output_mtok": 9`+own+`}}]}]`)))
		b, _ := l.Book("openai")
		if got := must(b.Quote(&usage.Call{Models: []string{"m"}}, noon)).Cost(used); got != want {
			t.Errorf("with %q it costs %d, want %d", own, got, want)
		}
	}
}

func TestOwnPricesWinAndTheFallbackComesLast(t *testing.T) {
	b := bookOf("", map[string]Rate{"gpt-small": 5, "our*": 6, "our-big*": 7, "our-big-1": 8, "*": 9})
	for names, want := range map[[2]string]int64{
		{"gpt-small"}: 500, {"our-x"}: 600, {"our-big-2"}: 700, {"our-big-1"}: 800, {"claude"}: 300, {"other"}: 900, {"models/our-big-1"}: 800,
		// The answer's model counts if it has a price of its own.
		{"our-x", "claude"}: 300, {"other", "claude"}: 300, {"claude", "other"}: 300, {"gpt-small", "gpt-small-2027"}: 500, {"our-big-1", "our-big-1-2027-01-01"}: 800,
	} {
		if got := hundredTokens(b, noon, names[0], names[1]); got != want {
			t.Errorf("%q costs %d, want %d", names, got, want)
		}
	}
}

func TestOnBedrockTheRequestsIDGivesThePrice(t *testing.T) {
	q := must(bookOf("", map[string]Rate{"eu.claude": 5}).Quote(&usage.Call{Models: []string{"eu.claude"}, Vendor: "aws"}, noon))
	if got := q.Cost([]usage.Part{{Model: "claude", Counts: usage.Counts{usage.Input: 100}}}); got != 500 {
		t.Errorf("it costs %d", got)
	}
}

func TestAPriceFollowsTheDateAndTheHour(t *testing.T) {
	for hours, want := range map[time.Duration][2]int64{0: {1000, 400}, 10: {1000, 100}, 12: {200, 100}, 18: {200, 400}} {
		at := noon.Add(hours * time.Hour)
		if got := [2]int64{hundredTokens(bookOf("", nil), at, "o3", ""), hundredTokens(bookOf("cloud", nil), at, "owl", "")}; got != want {
			t.Errorf("at %s they cost %d, want %d", at, got, want)
		}
	}
}

func TestATierGoesByTheWholePrompt(t *testing.T) {
	q := must(bookOf("", nil).Quote(&usage.Call{Models: []string{"claude"}}, noon))
	for counts, want := range map[usage.Counts]int64{
		{usage.Input: 900, usage.CacheRead: 100, usage.Output: 10}:                          2700 + 30 + 150,
		{usage.Input: 900, usage.CacheRead: 100, usage.CacheWriteHour: 1, usage.Output: 10}: 5400 + 30 + 6 + 225,
		{usage.CacheAudioRead: 1, usage.WebSearch: 2}:                                       20_001,
	} {
		if got := q.Cost([]usage.Part{{Counts: counts}}); got != want {
			t.Errorf("%v costs %d, want %d", counts, got, want)
		}
	}
}

func TestACostIsExactAndIsRoundedUpOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		rates, parts, exact := Rates{}, make([]usage.Part, 1+random.IntN(3)), new(big.Rat)
		for class := range usage.ClassCount {
			written := fmt.Sprintf("%d.%06d", random.IntN(1000)>>random.IntN(12), random.IntN(1_000_000))
			rates[class] = must(ParseRate(written))
			for i := range parts {
				parts[i].Counts[class] = random.Int64N(1e15) >> random.IntN(20) >> random.IntN(50)
				rate, _ := new(big.Rat).SetString(written)
				exact.Add(exact, rate.Mul(rate, big.NewRat(parts[i].Counts[class], 1)))
			}
		}
		want, rest := new(big.Int).QuoRem(exact.Num(), exact.Denom(), new(big.Int))
		if want.Add(want, big.NewInt(int64(rest.Sign()))); want.Cmp(big.NewInt(1e15)) > 0 {
			want.SetInt64(1e15)
		}
		if got := NewTariff(rates, nil).Cost(parts); got != want.Int64() {
			t.Fatalf("%v at %v costs %d, want %s", parts, rates, got, want)
		}
	}
}

func TestAClassThatIsNotCountedApartIsReportedOnce(t *testing.T) {
	b := bookOf("", nil)
	for _, want := range []string{"map[embed:[cache_video_read_mtok]]", "map[]"} {
		q := must(b.Quote(&usage.Call{Models: []string{"embed", "o3"}, Vendor: "openai"}, noon))
		if got := fmt.Sprint(maps.Collect(q.Unwarned)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestABadFileNamesTheModelAndTheCause(t *testing.T) {
	for change, want := range map[[2]string]string{
		{`"input_mtok": 30`, `"input_mtok": -30`}:                   `provider "openai": model "gpt-any": prices: input_mtok: want a number from 0 to 1000000, such as 0.25, not -30`,
		{`"input_mtok": 30`, `"input_mtok": "0,3"`}:                 `"gpt-any": prices: input_mtok: want a number`,
		{`"input_mtok": 30`, `"input_mtok": 1e999999`}:              `"gpt-any": prices: input_mtok: want a number`,
		{`"input_mtok": 30`, `"input": 30`}:                         `"gpt-any": prices: input lacks its unit`,
		{`"input_mtok": 30`, `"input_mtok": 30, "Input_MTok": 1`}:   `"gpt-any": prices: "input_mtok" is there twice`,
		{`"prices": {"input_mtok": 1}}`, `"price": {}}`}:            `"gpt-late": prices: want an object`,
		{`"output_mtok": 100`, `"out_mtok": 100`}:                   `"gpt-any": prices: "out_mtok" is no class`,
		{`"ends_with"`, `"ends"`}:                                   `"gpt-any": match: want equals`,
		{`^gpt-small-`, `(?!x)`}:                                    `"gpt-small": match: error parsing regexp`,
		{`"2027-03-01"`, `"March"`}:                                 `"o3": prices: want a constraint`,
		{`"start": 1000, "price": 6`, `"above": 1000, "price": 6`}:  `"claude": prices: input_mtok: a tier: its start must be`,
		{`"id": "cloud"`, `"id": "OpenAI"`}:                         `provider "openai": needs an id of its own`,
		{`{"id": "anthropic",`, `{"id": "anthropic"`}:               `line 9: invalid character`,
		{sample, `{"gpt-4o": {"input_cost_per_token": 0.0000025}}`}: "want a list of providers",
		{sample, ""}: "unexpected end",
	} {
		if err := new(List).ReadFile([]byte(strings.Replace(sample, change[0], change[1], 1))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s gives %v, want %s", change[1], err, want)
		}
	}
}

func FuzzPriceFile(f *testing.F) {
	f.Add(sample, "claude")
	f.Fuzz(func(t *testing.T, file, model string) {
		if l := new(List); l.ReadFile([]byte(file)) == nil {
			b, _ := l.Book("")
			if cost := hundredTokens(b, noon, model, model); cost < -1 || cost > 1e15 {
				t.Errorf("it costs %d", cost)
			}
		}
	})
}

// BenchmarkQuote prices a call twice, as a request does, for the last model of a provider's.
func BenchmarkQuote(b *testing.B) {
	for _, size := range []int{1, 1500} {
		var models []string
		for i := size - 1; i >= 0; i-- {
			// Public lists match about a fifth of their models by more than a whole name.
			test := map[bool]string{false: "equals", true: "starts_with"}[i%5 == 1]
			models = append(models, fmt.Sprintf(`{"match": {%q: "model-%d-x"}, "prices": {"input_mtok": 1}}`, test, i))
		}
		l := &List{}
		must(0, l.ReadFile([]byte(`[{"id": "openai", "models": [`+strings.Join(models, ",")+"]}]")))
		book, _ := l.Book("")
		call := &usage.Call{Models: []string{"model-0-x"}, Vendor: "openai"}
		b.Run(fmt.Sprint(size, " models"), func(b *testing.B) {
			for b.Loop() {
				q := must(book.Quote(call, noon))
				q.Cost(call.Estimate())
				q.Cost([]usage.Part{{Model: "model-0-x"}})
			}
		})
	}
}

package prices

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/usage"
)

// This file reads the v2 format of pydantic/genai-prices.

const maxMatchDepth = 8

var fileClasses = map[string]usage.Class{
	"input_mtok": usage.Input, "output_mtok": usage.Output, "cache_read_mtok": usage.CacheRead, "cache_write_mtok": usage.CacheWrite,
	"input_audio_mtok": usage.InputAudio, "input_image_mtok": usage.InputImage, "cache_audio_read_mtok": usage.CacheAudioRead,
	"cache_write_1h_mtok": usage.CacheWriteHour, "output_audio_mtok": usage.OutputAudio, "output_image_mtok": usage.OutputImage,
	"input_video_mtok": usage.InputVideo, "output_video_mtok": usage.OutputVideo, "cache_image_read_mtok": usage.CacheImageRead,
	"output_reasoning_mtok": usage.OutputReasoning, "output_citation_mtok": usage.OutputCitation,
	"web_searches_kcount": usage.WebSearch, "requests_kcount": usage.Request,
}

// otherTokens tells a class that Sluice does not count apart from a misspelt one, which would leave tokens free.
var otherTokens = regexp.MustCompile(`^(input|output|cache)_\w+_mtok$`)

// object is a JSON object, whose names are in lower case.
type object map[string]gjson.Result

func objectOf(value gjson.Result) (o object, err error) {
	if !value.IsObject() {
		return nil, fmt.Errorf("want an object, not %s", shown(value))
	}
	o = object{}
	value.ForEach(func(key, member gjson.Result) bool {
		name := strings.ToLower(key.Str)
		if _, repeated := o[name]; repeated {
			err = fmt.Errorf("%.40q is there twice", name)
		} else if member.Type != gjson.Null {
			o[name] = member
		}
		return true
	})
	return o, err
}

func (o object) names() []string { return slices.Sorted(maps.Keys(o)) }

func shown(value gjson.Result) string {
	return fmt.Sprintf("%.40s", cmp.Or(strings.Join(strings.Fields(value.Raw), " "), "nothing"))
}

// ReadFile gives the list the contents of a price file. Its error names the model and the cause.
func (l *List) ReadFile(data []byte) error {
	if syntax, broken := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); broken {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), syntax)
	}
	root := gjson.ParseBytes(data)
	if !root.IsArray() || len(root.Array()) == 0 {
		return errors.New("want a list of providers, in the v2 format of pydantic/genai-prices")
	}
	l.byID = map[string]*provider{}
	resold := map[*provider][]gjson.Result{}
	for i, written := range root.Array() {
		o, err := objectOf(written)
		p := &provider{id: strings.ToLower(o["id"].Str)}
		if err == nil && (p.id == "" || l.byID[p.id] != nil) {
			err = errors.New("needs an id of its own")
		} else if err == nil {
			err = p.read(o)
		}
		if err != nil {
			return fmt.Errorf("provider %s: %w", nameOr(p.id, i), err)
		}
		l.providers, l.byID[p.id], resold[p] = append(l.providers, p), p, o["fallback_model_providers"].Array()
	}
	for p, ids := range resold {
		for _, id := range ids {
			if other := l.byID[strings.ToLower(id.Str)]; other != nil {
				p.resells = append(p.resells, other)
			}
		}
	}
	return nil
}

func nameOr(id string, index int) string {
	if id == "" {
		return fmt.Sprint("number ", index+1)
	}
	return fmt.Sprintf("%.100q", id)
}

func (p *provider) read(o object) error {
	for name, test := range map[string]*func(string) bool{"provider_match": &p.isCalled, "model_match": &p.makes} {
		if written, has := o[name]; has {
			m, err := readMatch(written, 0)
			if *test = m.matches; err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if !o["models"].IsArray() {
		return errors.New("needs a list of models")
	}
	for i, written := range o["models"].Array() {
		model, err := objectOf(written)
		if err == nil {
			err = p.readModel(model)
		}
		if err != nil {
			return fmt.Errorf("model %s: %w", nameOr(model["id"].Str, i), err)
		}
	}
	return nil
}

func (p *provider) readModel(o object) error {
	match, err := readMatch(o["match"], 0)
	if err != nil {
		return fmt.Errorf("match: %w", err)
	}
	m, listed := &Model{name: o["id"].Str}, []gjson.Result{gjson.Parse(`{"prices":` + cmp.Or(o["prices"].Raw, "null") + "}")}
	if o["prices"].IsArray() && len(o["prices"].Array()) > 0 {
		listed = o["prices"].Array()
	}
	for _, written := range listed {
		dated, err := m.readDated(written)
		if err != nil {
			return fmt.Errorf("prices: %w", err)
		}
		m.prices = append(m.prices, dated)
	}
	p.add(m, match.names, match.tests)
	return nil
}

func (m *Model) readDated(written gjson.Result) (dated datedTariff, _ error) {
	outer, err := objectOf(written)
	if constraint, has := outer["constraint"]; has && err == nil {
		dated.applies, err = readConstraint(constraint)
	}
	if err != nil {
		return dated, err
	}
	o, err := objectOf(outer["prices"])
	base, tiers := Rates{}, map[int64]Rates{}
	for _, name := range o.names() {
		class, known := fileClasses[name]
		switch {
		case known:
			if err := readPrice(class, o[name], base, tiers); err != nil {
				return dated, fmt.Errorf("%s: %w", name, err)
			}
		case slices.Contains(usage.ClassNames[:], name):
			return dated, fmt.Errorf("%s lacks its unit; the file has names such as input_mtok", name)
		case strings.HasSuffix(name, "_mtok") && !otherTokens.MatchString(name):
			return dated, fmt.Errorf("%.40q is no class of input, output or cache", name)
		case !slices.Contains(m.ignored, name):
			m.ignored = append(m.ignored, name)
		}
	}
	// The format spells a free model as {}, and one that is billed by the call with that price alone. Any other model
	// with no price for its input, such as one that is billed by the minute, is not free, so it gets no tariff.
	_, byToken := base[usage.Input]
	_, byCall := base[usage.Request]
	if stated := len(outer["prices"].Map()); byToken || stated == 0 || byCall && len(o) == 1 {
		dated.Tariff = NewTariff(base, tiers)
	}
	return dated, err
}

// readPrice takes a number, or a base with its tiers.
func readPrice(class usage.Class, written gjson.Result, base Rates, tiers map[int64]Rates) error {
	set := func(rates Rates, price gjson.Result) (err error) {
		if rates[class], err = ParsePrice(class, cmp.Or(price.Str, price.Raw)); err != nil {
			return fmt.Errorf("%w, not %s", err, shown(price))
		}
		return nil
	}
	if !written.IsObject() {
		return set(base, written)
	}
	o, err := objectOf(written)
	if err = cmp.Or(err, set(base, o["base"])); err != nil {
		return err
	}
	for _, written := range o["tiers"].Array() {
		tier, err := objectOf(written)
		start := tier["start"].Int()
		if err == nil && (tier["start"].Type != gjson.Number || start < 0) {
			err = fmt.Errorf("its start must be a number of tokens, not %s", shown(tier["start"]))
		}
		if tiers[start] == nil {
			tiers[start] = Rates{}
		}
		if err = cmp.Or(err, set(tiers[start], tier["price"])); err != nil {
			return fmt.Errorf("a tier: %w", err)
		}
	}
	return nil
}

// readConstraint takes a first day, or the hours of each day, in UTC unless they have an offset.
func readConstraint(written gjson.Result) (func(time.Time) bool, error) {
	o, _ := objectOf(written) // anything else gets the error below
	delete(o, "type")
	if start, err := time.Parse(time.DateOnly, o["start_date"].Str); err == nil && len(o) == 1 {
		return func(now time.Time) bool { return !now.Before(start) }, nil
	}
	start, startErr := time.Parse("15:04:05Z07:00", strings.ToUpper(o["start_time"].Str))
	end, endErr := time.Parse("15:04:05Z07:00", strings.ToUpper(o["end_time"].Str))
	if startErr != nil || endErr != nil || len(o) != 2 {
		return nil, fmt.Errorf("want a constraint with a start_date such as 2027-01-31, or a start_time and an end_time such as 16:30:00Z, not %s", shown(written))
	}
	const day = 24 * 60 * 60
	sinceStart := func(t time.Time) int64 { return ((t.Unix()-start.Unix())%day + day) % day }
	return func(now time.Time) bool { return sinceStart(now) < sinceStart(end) }, nil
}

// match holds for any of some names, and for whatever passes any of some tests.
type match struct {
	names []string
	tests []func(string) bool
}

func (m match) matches(name string) bool {
	return slices.Contains(m.names, name) || slices.ContainsFunc(m.tests, func(test func(string) bool) bool { return test(name) })
}

var textTests = map[string]func(name, part string) bool{"starts_with": strings.HasPrefix, "ends_with": strings.HasSuffix, "contains": strings.Contains}

func readMatch(written gjson.Result, depth int) (m match, _ error) {
	o, err := objectOf(written)
	if err != nil || len(o) != 1 || depth > maxMatchDepth {
		return m, cmp.Or(err, fmt.Errorf("want one test, nested at most %d deep, not %s", maxMatchDepth, shown(written)))
	}
	kind := o.names()[0]
	operand := o[kind]
	switch text := strings.ToLower(operand.Str); {
	case (kind == "or" || kind == "and") && operand.IsArray():
		return readMatches(operand.Array(), kind == "and", depth+1)
	case kind == "equals" && text != "":
		m.names = []string{text}
	case kind == "regex" && text != "":
		expression, err := regexp.Compile(operand.Str)
		if err != nil {
			return m, err
		}
		m.tests = append(m.tests, expression.MatchString)
	case textTests[kind] != nil && text != "":
		test := textTests[kind]
		m.tests = append(m.tests, func(name string) bool { return test(name, text) })
	default:
		return m, fmt.Errorf("want equals, starts_with, ends_with, contains or regex with text, or else or or and with a list, not %s", shown(written))
	}
	return m, nil
}

func readMatches(listed []gjson.Result, all bool, depth int) (either match, _ error) {
	var each []match
	for _, written := range listed {
		m, err := readMatch(written, depth)
		if err != nil {
			return m, err
		}
		each, either = append(each, m), match{append(either.names, m.names...), append(either.tests, m.tests...)}
	}
	if !all {
		return either, nil
	}
	return match{tests: []func(string) bool{func(name string) bool {
		return !slices.ContainsFunc(each, func(m match) bool { return !m.matches(name) })
	}}}, nil
}

package usage

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-faster/jx"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/payload"
)

const (
	bytesPerToken = 4
	// defaultOutput is the estimate for a request that does not limit its answer.
	defaultOutput = 1000
	// Values below maxDepth count by their size.
	maxDepth = 10
	// leastBase64Bytes keeps a word from being taken for base64.
	leastBase64Bytes = 32
)

// The names of a request's members, in the APIs that Report reads.
var (
	outputLimits = []string{
		"max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "max_new_tokens", "max_tokens_to_sample", "num_predict", "n_predict",
		"maxTokens", "maxTokenCount", "max_gen_len",
	}
	answerCounts = []string{"n", "best_of", "candidateCount", "candidate_count"}
	settings     = []string{"generationConfig", "generation_config", "options", "inferenceConfig", "textGenerationConfig"}
	// The model reads the names in a schema as well as its values.
	schemas = []string{"tools", "functions", "response_format", "format"}
	// A price list has only the prices of plainLevels. Some of those cost less, and none more.
	serviceLevels = []string{"service_tier", "serviceTier", "speed"}
	plainLevels   = []string{"auto", "default", "standard", "standard_only", "on_demand", "flex", "unspecified"}
	// searchTools begin the names of tools, which go on with a version.
	searchTools = []string{"web_search", "google_search", "googleSearch"}
	// labels are no part of the prompt.
	labels = []string{"model", "role", "type"}
	// texts are read as text, whatever they look like.
	texts = []string{"content", "text", "prompt", "input", "system", "instructions", "arguments", "output", "suffix"}
	// parameters are all the names whose values say more than their size.
	parameters = slices.Concat(outputLimits, answerCounts, settings, serviceLevels, []string{"model", "stream", "background", "prompt"})
)

func among(names []string, written string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return payload.SameName(written, name) })
}

// asked is what the members of a request's body ask for. Of a repeated number, the largest counts.
type asked struct {
	limit, count, prompts float64
	models                []string
	// promptBytes is the size of all the text.
	promptBytes int
	// overlong says that a model's name has been cut short, and so could pass for another.
	background, overlong bool
	streams, searches    bool
	premium              string
}

func (a *asked) output() int64 {
	return Tokens(cmp.Or(a.limit, defaultOutput) * max(1, a.count) * max(1, a.prompts))
}

// read takes a body in one pass. Only a parameter is read again.
func (a *asked) read(d *jx.Decoder) error {
	if d.Next() != jx.Object {
		return a.measure(d, "", 0)
	}
	return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
		name := payload.AsString(key)
		if !among(parameters, name) {
			return a.measure(d, name, 1)
		}
		raw, err := d.Raw()
		if err != nil {
			return err
		}
		a.readParameter(name, gjson.Parse(payload.AsString(raw)))
		return a.measure(jx.DecodeBytes(raw), name, 1)
	})
}

// readAmount takes a member of the body, or of its settings.
func (a *asked) readAmount(name string, value gjson.Result) {
	// Python's servers take a number in a string.
	switch n := value.Float(); {
	case n > a.limit && among(outputLimits, name):
		a.limit = n
	case n > a.count && among(answerCounts, name):
		a.count = n
	case value.IsArray() && payload.SameName(name, "prompt") && value.Get("0").Type != gjson.Number:
		a.prompts = max(a.prompts, value.Get("#").Float())
	}
}

func (a *asked) readParameter(name string, value gjson.Result) {
	switch a.readAmount(name, value); {
	case payload.SameName(name, "model") && value.Type != gjson.Null:
		a.addModel(value.String())
	case payload.SameName(name, "stream"):
		a.streams = a.streams || isTrue(value)
	case payload.SameName(name, "background"):
		// The images API has a background too, which is a word.
		a.background = a.background || isTrue(value)
	case among(serviceLevels, name):
		// Bedrock's is an object.
		a.addLevel(name, cmp.Or(value.Str, value.Get("type").Str))
	case value.IsObject() && among(settings, name):
		for key, member := range value.ForEach {
			a.readAmount(key.Str, member)
		}
	}
}

func (a *asked) addLevel(name, level string) {
	if level != "" && !among(plainLevels, level) {
		a.premium = name + ": " + level
	}
}

// isTrue takes the words that Python's servers do.
func isTrue(value gjson.Result) bool {
	return value.Bool() || among([]string{"yes", "on", "y"}, value.Str)
}

// addModel keeps one more than a call may name, so that too many can be refused.
func (a *asked) addModel(name string) {
	if name != "" && len(a.models) <= maxModels && !slices.Contains(a.models, name) {
		a.models = append(a.models, strings.Clone(name[:min(len(name), maxModelBytes)]))
		a.overlong = a.overlong || len(name) > maxModelBytes
	}
}

// measure adds up the text in a value, which is a member of some name or an element of one.
func (a *asked) measure(d *jx.Decoder, name string, depth int) error {
	switch kind := d.Next(); {
	case kind == jx.String:
		text, err := d.StrBytes()
		if !among(labels, name) && (!isEncoded(payload.AsString(text)) || among(texts, name)) {
			a.promptBytes += len(text)
		}
		return err
	case kind != jx.Object && kind != jx.Array:
		return d.Skip()
	case depth == maxDepth || depth == 1 && among(schemas, name):
		raw, err := d.Raw()
		a.promptBytes += len(raw)
		a.searches = a.searches || depth == 1 && payload.SameName(name, "tools") && offersSearch(payload.AsString(raw))
		return err
	case kind == jx.Object:
		return d.ObjBytes(func(d *jx.Decoder, key []byte) error { return a.measure(d, payload.AsString(key), depth+1) })
	}
	return d.Arr(func(d *jx.Decoder) error {
		if d.Next() == jx.Number {
			// A prompt may be a list of tokens.
			a.promptBytes += bytesPerToken
		}
		return a.measure(d, name, depth+1)
	})
}

// offersSearch reports whether some tools include the vendor's own search of the web. Gemini names it in a member, and the others in a type.
func offersSearch(tools string) bool {
	if !strings.Contains(tools, "_search") && !strings.Contains(tools, "googleSearch") && !strings.Contains(tools, `\u`) {
		return false
	}
	if !gjson.Parse(tools).IsArray() {
		tools = "[" + tools + "]" // Gemini takes a single tool too
	}
	// Array would take 200 bytes for each byte of a list of zeros.
	for _, tool := range gjson.Parse(tools).ForEach {
		for key, value := range tool.ForEach {
			name := key.Str
			if name == "type" {
				name = value.Str
			}
			if value.Type != gjson.Null && slices.ContainsFunc(searchTools, func(start string) bool { return strings.HasPrefix(name, start) }) {
				return true
			}
		}
	}
	return false
}

// isEncoded reports whether text is base64, alone or in a data URL.
func isEncoded(text string) bool {
	if strings.HasPrefix(text, "data:") {
		_, text, _ = strings.Cut(text, ";base64,")
	}
	for i := range len(text) {
		if c := text[i]; (c|0x20 < 'a' || c|0x20 > 'z') && (c < '0' || c > '9') && strings.IndexByte("+/=-_\r\n", c) < 0 {
			return false
		}
	}
	return len(text) >= leastBase64Bytes
}

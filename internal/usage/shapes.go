package usage

import (
	"strings"

	"github.com/tidwall/gjson"
)

// figure is a number that some API reports. Unlike classes, figures overlap.
type figure uint8

const (
	// prompt includes what a cache has served or taken. So does input, unless those are stated beside it.
	prompt figure = iota
	input
	readBeside
	writtenBeside
	read
	written
	writtenForHour
	// toolPrompt is beside the prompt. The audio, images and video of a prompt include those that were cached.
	toolPrompt
	audioIn
	imageIn
	videoIn
	audioRead
	imageRead
	videoRead
	output
	// thoughts and citations are beside the output, and reasoning is in it. research is reasoning that is beside
	// the output at Perplexity, whose reports have citations or searches too, and in it elsewhere.
	thoughts
	citations
	reasoning
	research
	audioOut
	imageOut
	videoOut
	total
	searches
	figureCount
)

type figures [figureCount]int64

// shape says where one API reports usage.
type shape struct {
	// at has the places of the report. In a place, * is any element of an array.
	at    []string
	steps []step
}

// paths are in gjson's syntax, from a report. Those with a + between them add up.
type paths map[figure]string

// step leads from one member of a report to a figure. If the report is no object, it is its own member, named "".
type step struct {
	figure       figure
	member, rest string
}

func compile(p paths) (steps []step) {
	for which, all := range p {
		for path := range strings.SplitSeq(all, "+") {
			member, rest, _ := strings.Cut(path, ".")
			steps = append(steps, step{which, member, rest})
		}
	}
	return steps
}

// modalities picks the counts of some modalities from Gemini's lists.
func modalities(count, lists string, wanted ...string) string {
	var paths []string
	for list := range strings.FieldsSeq(lists) {
		for _, modality := range wanted {
			paths = append(paths, list+`.#(modality=="`+modality+`").`+count)
		}
	}
	return strings.Join(paths, "+")
}

// geminiPromptLists has both spellings, since an embedding's report leaves out the s of Tokens.
const geminiPromptLists = "promptTokensDetails promptTokenDetails toolUsePromptTokensDetails"

// shapes follow the types in each vendor's SDK. Where an answer has several reports, a later place in this list wins.
var shapes = []shape{
	// Anthropic's Messages, also on Bedrock and Vertex. Its stream begins with one report and ends with another.
	{[]string{"message/usage", "usage"}, anthropicSteps},
	// OpenAI's chat, completions and embeddings, and all that copy them. Groq's stream has its own place.
	{[]string{"x_groq/usage", "usage"}, compile(paths{
		prompt: "prompt_tokens", output: "completion_tokens", total: "total_tokens",
		read: "prompt_tokens_details.cached_tokens", written: "prompt_tokens_details.cache_write_tokens",
		audioIn: "prompt_tokens_details.audio_tokens", imageIn: "prompt_tokens_details.image_tokens",
		audioOut: "completion_tokens_details.audio_tokens", imageOut: "completion_tokens_details.image_tokens",
		reasoning: "completion_tokens_details.reasoning_tokens", research: "reasoning_tokens", citations: "citation_tokens", searches: "num_search_queries",
	})},
	// DeepSeek and Moonshot name the cached part in their own ways.
	{[]string{"usage"}, compile(paths{read: "prompt_cache_hit_tokens"})},
	{[]string{"usage"}, compile(paths{read: "cached_tokens"})},
	// OpenAI's Responses, images and transcriptions.
	{[]string{"response/usage", "usage"}, responsesSteps},
	{[]string{"response/tool_usage", "tool_usage"}, compile(paths{searches: "web_search.num_requests"})},
	// Gemini's generateContent and embedContent. It bills a document as images.
	{[]string{"usageMetadata"}, compile(paths{
		prompt: "promptTokenCount", toolPrompt: "toolUsePromptTokenCount", read: "cachedContentTokenCount",
		output: "candidatesTokenCount", thoughts: "thoughtsTokenCount", total: "totalTokenCount",
		audioIn:   modalities("tokenCount", geminiPromptLists, "AUDIO"),
		imageIn:   modalities("tokenCount", geminiPromptLists, "IMAGE", "DOCUMENT"),
		audioRead: modalities("tokenCount", "cacheTokensDetails", "AUDIO"),
		imageRead: modalities("tokenCount", "cacheTokensDetails", "IMAGE", "DOCUMENT"),
		audioOut:  modalities("tokenCount", "candidatesTokensDetails", "AUDIO"),
		imageOut:  modalities("tokenCount", "candidatesTokensDetails", "IMAGE", "DOCUMENT"),
		videoIn:   modalities("tokenCount", geminiPromptLists, "VIDEO"),
		videoRead: modalities("tokenCount", "cacheTokensDetails", "VIDEO"),
		videoOut:  modalities("tokenCount", "candidatesTokensDetails", "VIDEO"),
	})},
	{[]string{"candidates/*/groundingMetadata/webSearchQueries"}, compile(paths{searches: ".#"})},
	// Gemini's Interactions.
	{[]string{"usage", "interaction/usage"}, compile(paths{
		prompt: "total_input_tokens", toolPrompt: "total_tool_use_tokens", read: "total_cached_tokens",
		output: "total_output_tokens", thoughts: "total_thought_tokens", total: "total_tokens",
		audioIn:   modalities("tokens", "input_tokens_by_modality tool_use_tokens_by_modality", "audio"),
		imageIn:   modalities("tokens", "input_tokens_by_modality tool_use_tokens_by_modality", "image", "document"),
		audioRead: modalities("tokens", "cached_tokens_by_modality", "audio"),
		imageRead: modalities("tokens", "cached_tokens_by_modality", "image", "document"),
		audioOut:  modalities("tokens", "output_tokens_by_modality", "audio"),
		imageOut:  modalities("tokens", "output_tokens_by_modality", "image", "document"),
		videoIn:   modalities("tokens", "input_tokens_by_modality tool_use_tokens_by_modality", "video"),
		videoRead: modalities("tokens", "cached_tokens_by_modality", "video"),
		videoOut:  modalities("tokens", "output_tokens_by_modality", "video"),
		searches:  `grounding_tool_count.#(type=="google_search").count`,
	})},
	// Bedrock's Converse.
	{[]string{"usage"}, compile(paths{
		input: "inputTokens", readBeside: "cacheReadInputTokens", writtenBeside: "cacheWriteInputTokens",
		writtenForHour: `cacheDetails.#(ttl=="1h").inputTokens`, output: "outputTokens", total: "totalTokens",
	})},
	// Cohere's two versions, streamed and not. It does not bill the tokens that it adds itself.
	{[]string{"usage", "delta/usage", "meta", "response/meta"}, compile(paths{
		input: "billed_units.input_tokens+billed_units.image_tokens", imageIn: "billed_units.image_tokens", output: "billed_units.output_tokens",
	})},
	// Ollama.
	{[]string{"prompt_eval_count"}, compile(paths{prompt: ""})},
	{[]string{"eval_count"}, compile(paths{output: ""})},
}

var (
	anthropicSteps = compile(paths{
		input: "input_tokens", readBeside: "cache_read_input_tokens", writtenBeside: "cache_creation_input_tokens",
		writtenForHour: "cache_creation.ephemeral_1h_input_tokens", output: "output_tokens", searches: "server_tool_use.web_search_requests",
		reasoning: "output_tokens_details.thinking_tokens",
	})
	responsesSteps = compile(paths{
		input: "input_tokens", output: "output_tokens", total: "total_tokens",
		read: "input_tokens_details.cached_tokens", written: "input_tokens_details.cache_write_tokens",
		writtenForHour: "input_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
		audioIn:        "input_token_details.audio_tokens", imageIn: "input_tokens_details.image_tokens", imageOut: "output_tokens_details.image_tokens",
		imageRead: "input_tokens_details.cached_tokens_details.image_tokens", reasoning: "output_tokens_details.reasoning_tokens",
	})
)

// helper says where an API reports runs that its main report leaves out. Each may name its own model.
type helper struct {
	at []string
	// runs leads to one report, or to a list of them. It is followed only if the report has the text sign.
	sign, runs string
	steps      []step
	model      string
}

var helpers = []helper{
	// An iteration of these two types is either in the main report, or was declined and is not billed.
	{at: []string{"usage"}, sign: "iterations", runs: `iterations.#(type!="message")#|#(type!="fallback_message")#`, steps: anthropicSteps},
	// The report does not name the tool's model, so it is priced as the default one.
	{at: []string{"response/tool_usage", "tool_usage"}, runs: "image_gen", steps: responsesSteps, model: "gpt-image-1"},
	{at: []string{"svg_usage"}, runs: "@this", steps: responsesSteps},
}

// servedBy leads from Anthropic's report to the model that has answered in place of the one that was asked.
const servedBy = `iterations.#(type=="fallback_message").model`

// member is one of a report's. Several APIs share a place, so a report is split once for all of them.
type member struct{ name, raw string }

func appendMembersOf(members []member, report gjson.Result) []member {
	if !report.IsObject() {
		return append(members, member{"", report.Raw})
	}
	report.ForEach(func(name, value gjson.Result) bool {
		members = append(members, member{name.Str, value.Raw})
		return true
	})
	return members
}

// add takes a report's figures, and reports whether it has any. Some services send a zero for what they have said before.
func (f *figures) add(report []member, steps []step) (found bool) {
	var sums [figureCount]float64
	for _, s := range steps {
		for _, m := range report {
			if m.name != s.member {
				continue
			} else if s.rest != "" {
				m.raw = gjson.Get(m.raw, s.rest).Raw
			}
			if n, ok := count([]byte(strings.Trim(m.raw, `"`))); ok {
				sums[s.figure], found = sums[s.figure]+n, found || s.figure != searches
			}
		}
	}
	for which, sum := range sums {
		if sum > 0 {
			f[which] = Tokens(sum)
		}
	}
	return found
}

// classes sorts the figures into classes, and loses no token to details that disagree with their totals.
// Of a total that comes alone, up to promptGuess counts as input.
func (f *figures) classes(promptGuess int64) (c Counts) {
	left := max(f[prompt], f[input]+f[readBeside]+f[writtenBeside]) + f[toolPrompt]
	generated := f[output] + f[thoughts] + f[citations]
	if f[citations]+f[searches] > 0 {
		generated += f[research]
	}
	if left == 0 {
		left = min(promptGuess, max(0, f[total]-generated))
	}
	generated = max(generated, f[total]-left)
	move := func(from *int64, to Class, n int64) {
		c[to] = min(*from, max(0, n))
		*from -= c[to]
	}
	move(&left, CacheRead, max(f[read], f[readBeside]))
	move(&c[CacheRead], CacheAudioRead, f[audioRead])
	move(&left, CacheWrite, max(f[written], f[writtenBeside]))
	move(&c[CacheWrite], CacheWriteHour, f[writtenForHour])
	move(&left, InputAudio, f[audioIn]-f[audioRead])
	move(&left, InputImage, f[imageIn]-f[imageRead])
	move(&left, InputVideo, f[videoIn]-f[videoRead])
	// Images for which the fresh tokens have no room were cached, whether or not the report says so.
	move(&c[CacheRead], CacheImageRead, max(f[imageRead], f[imageIn]-c[InputImage]))
	move(&generated, OutputAudio, f[audioOut])
	move(&generated, OutputImage, f[imageOut])
	move(&generated, OutputVideo, f[videoOut])
	move(&generated, OutputCitation, f[citations])
	move(&generated, OutputReasoning, max(f[thoughts], f[reasoning], f[research]))
	c[Input], c[Output], c[WebSearch] = left, generated, f[searches]
	return c
}

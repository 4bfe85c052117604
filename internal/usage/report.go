package usage

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// The fields of a model's answer. Those from firstPlace on are the places of reports.
const (
	document = iota + 1
	generatedText
	modelName
	eventType
	stopReason
	errorDetail
	retryDelay
	doneFlag
	// promptPiece is the size of one of several inputs.
	promptPiece
	// toolAction is one step of a tool. Not every service that copies OpenAI's Responses adds up its searches.
	toolAction
	firstPlace
)

// fieldsAt lists where each field is. A * is any element of an array.
var fieldsAt = map[int][]string{
	generatedText: {
		// OpenAI's completions and chat, and its Responses API.
		"choices/*/text", "choices/*/delta/content", "choices/*/delta/refusal", "choices/*/delta/reasoning", "choices/*/delta/reasoning_content",
		"choices/*/delta/tool_calls/*/function/arguments", "choices/*/delta/function_call/arguments",
		"choices/*/message/content", "choices/*/message/tool_calls/*/function/arguments", "delta",
		// Anthropic, Gemini, Cohere and Ollama.
		"delta/text", "delta/thinking", "delta/partial_json",
		"candidates/*/content/parts/*/text", "delta/message/content/text",
		"response", "thinking", "message/content", "message/thinking",
	},
	modelName:   {"model", "modelVersion", "response/model", "message/model", "interaction/model", "outputs/*/model"},
	eventType:   {"type", "event_type"},
	stopReason:  {"choices/*/finish_reason", "delta/stop_reason", "candidates/*/finishReason"},
	errorDetail: {"error"},
	retryDelay:  {"error/details/*/retryDelay"},
	doneFlag:    {"done"},
	promptPiece: {"predictions/*/embeddings/statistics/token_count"},
	toolAction:  {"output/*/action/type", "response/output/*/action/type"},
}

// lastEvents are the types of the events that end a stream, and whether each is a failure.
var lastEvents = map[string]bool{
	"message_stop": false, "response.completed": false, "response.incomplete": false, "interaction.completed": false,
	"message-end": false, "stream-end": false, "error": true, "response.failed": true,
}

// places has each place of a report once, in the order of the shapes.
var places = func() (all []string) {
	add := func(at []string) {
		all = append(all, slices.DeleteFunc(slices.Clone(at), func(place string) bool { return slices.Contains(all, place) })...)
	}
	for _, s := range shapes {
		add(s.at)
	}
	for _, h := range helpers {
		add(h.at)
	}
	return all
}()

var reportPaths = func() *node {
	root, all := &node{field: document}, maps.Clone(fieldsAt)
	for number, place := range places {
		all[firstPlace+number] = []string{place}
	}
	for field, paths := range all {
		for _, path := range paths {
			at := root
			for step := range strings.SplitSeq(path, "/") {
				if step != "*" {
					at = at.member(step)
					continue
				}
				at.elements = cmp.Or(at.elements, &node{})
				at = at.elements
			}
			at.field, at.whole = field, field >= firstPlace
		}
	}
	// Gemini can stream one array of answers. OpenAI's last event, [DONE], reads as an array too.
	root.elements = &node{members: root.members, field: document}
	return root
}()

// Report is what a language model's answer has said of its usage.
type Report struct {
	// Wait is how long Gemini's error asks its caller to wait.
	Wait time.Duration

	// latest has the last report from each place, since streams report running totals. They are parsed only at the end.
	latest [][]byte
	// stated is from the headers, or is added up as it comes.
	stated figures
	model  string
	// searches counts the steps that are searches.
	searches int64

	// text counts the bytes of generated text, and uncounted those in the events after the last one with a count.
	text, uncounted int64
	event           event
	// zerosAt is the text that had come by the last report of zeros. placeholders says that a stream has had
	// such a report beside its text, as from the services that count nothing.
	zerosAt      int64
	placeholders bool
	// stopped says that the model has stopped, and final that a count has come since.
	stopped, final bool

	ended, failed, promisesMore bool
}

// event is what the latest event has had. A count covers its event's text, wherever that stands.
type event struct{ text, count, zeros, stop bool }

// readHeaders takes the counts that Bedrock states for a model whose answer has a shape of its own.
func (r *Report) readHeaders(header http.Header) {
	for which, name := range [...]string{
		input: "X-Amzn-Bedrock-Input-Token-Count", output: "X-Amzn-Bedrock-Output-Token-Count",
		readBeside: "X-Amzn-Bedrock-Cache-Read-Input-Token-Count", writtenBeside: "X-Amzn-Bedrock-Cache-Write-Input-Token-Count",
	} {
		if values := header[name]; values != nil {
			n, _ := count([]byte(values[0]))
			r.stated[which] = Tokens(n)
		}
	}
}

func (r *Report) found(field int, token []byte, length int) {
	switch field {
	case document:
		r.placeholders = r.placeholders || r.event.zeros && r.event.text
		r.ended, r.event = r.ended || string(token) == "DONE", event{}
	case generatedText:
		r.foundText(int64(length))
	case modelName:
		if length > 0 && string(token) != r.model {
			r.model = string(token)
		}
	case eventType:
		failed, last := lastEvents[string(token)]
		r.ended, r.failed = r.ended || last, r.failed || failed
	case stopReason:
		if length > 0 {
			r.stopped, r.event.stop, r.final = true, true, r.event.count
		}
	case errorDetail:
		r.failed = r.failed || string(token) != "null" && len(token) > 0
	case retryDelay:
		r.Wait, _ = time.ParseDuration(string(token)) // what is no duration states no wait
	case doneFlag:
		r.ended, r.promisesMore = string(token) == "true", string(token) == "false"
	case promptPiece:
		n, _ := count(token)
		r.stated[prompt] = Tokens(float64(r.stated[prompt]) + n)
	case toolAction:
		if string(token) == "search" {
			r.searches++
		}
	default:
		r.foundReport(field-firstPlace, token)
	}
}

func (r *Report) foundText(length int64) {
	if length == 0 {
		return
	}
	if r.text, r.event.text = r.text+length, true; !r.event.count {
		r.uncounted += length
	}
	if !r.event.stop {
		r.stopped, r.final = false, false
	}
}

func (r *Report) foundReport(place int, report []byte) {
	if len(report) == 0 || string(report) == "null" {
		return
	}
	if r.latest == nil {
		r.latest = make([][]byte, len(places))
	}
	if hasCount(report) {
		r.event.count, r.uncounted, r.final = true, 0, r.stopped
	} else if r.event.zeros, r.zerosAt = true, r.text; report[0] != '[' && hasCount(r.latest[place]) {
		return
	}
	r.latest[place] = append(r.latest[place][:0], report...)
}

// hasCount reports whether a report has a number that is not 0. A digit in a name has a letter or a _ before it.
func hasCount(report []byte) bool {
	for i, c := range report {
		if c >= '1' && c <= '9' && (i == 0 || bytes.IndexByte([]byte(": \t\r\n\"."), report[i-1]) >= 0) {
			return true
		}
	}
	return false
}

// reported returns the usage that the answer states. It reports false if that has no count that Sluice knows, not even 0.
func (r *Report) reported(call *Call) (parts []Part, found bool) {
	model := strings.ReplaceAll(r.model, "\\/", "/")
	// The headers and the body agree, but only the body has the details.
	main, parts := r.stated, []Part{{Model: model}}
	found = main != figures{}
	for i, place := range places {
		if r.latest == nil || r.latest[i] == nil {
			continue
		}
		report := gjson.ParseBytes(r.latest[i])
		members := appendMembersOf(make([]member, 0, 8), report)
		for _, s := range shapes {
			found = slices.Contains(s.at, place) && main.add(members, s.steps) || found
		}
		for _, h := range helpers {
			if !slices.Contains(h.at, place) || !strings.Contains(report.Raw, h.sign) {
				continue
			}
			parts[0].Model = cmp.Or(report.Get(servedBy).Str, parts[0].Model)
			for _, run := range report.Get(h.runs).Array() {
				var own figures
				if own.add(appendMembersOf(nil, run), h.steps); own != (figures{}) {
					parts = append(parts, Part{cmp.Or(run.Get("model").Str, h.model, model), own.classes(0)})
				}
			}
		}
	}
	main[searches] = cmp.Or(main[searches], r.searches, call.sureSearches)
	parts[0].Counts = main.classes(call.promptAtMost())
	return parts, found
}

// Basis is what the usage of a response rests on.
type Basis uint8

// The bases.
const (
	// Unknown is an answer that says nothing of its usage.
	Unknown Basis = iota
	// Partial is the text so far, or a count that more may have followed.
	Partial
	// Final is a count that the service has given once it had done its work.
	Final
)

// Used returns what the response to a call has used. The meter must have been closed.
func (m *Meter) Used(status int, call *Call) ([]Part, Basis) {
	r := &m.LLM
	parts, found := r.reported(call)
	main, complete := &parts[0].Counts, m.Ended() || r.final
	counted := slices.ContainsFunc(parts, func(p Part) bool { return p.Prompt()+p.Generated() > 0 })
	switch {
	case counted:
		main[Output] += textTokens(r.uncounted)
	case status >= http.StatusMultipleChoices || r.failed && r.text == 0:
		return nil, Partial
	case found && !r.placeholders && (m.framing == documents && !r.promisesMore || !r.event.text && r.zerosAt == r.text):
		// It has really cost nothing, as when a cache has answered.
	case call.Free || r.text == 0 && !r.ended:
		return nil, Unknown
	default:
		main[Input], main[Output], complete = call.Prompt, textTokens(r.text), false
	}
	if main[Request] = max(1, call.images); call.images > 0 && main[OutputImage] == 0 {
		main[Output], main[OutputImage] = 0, main[Output]
	}
	if complete && (r.uncounted == 0 || !counted) {
		return parts, Final
	}
	return parts, Partial
}

func textTokens(size int64) int64 { return Tokens(float64(size) / bytesPerToken) }

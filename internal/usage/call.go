package usage

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/meter"
	"github.com/sluice/sluice/internal/payload"
)

const (
	maxModels     = 4
	maxModelBytes = 256
)

// ErrUncountable is why a call is refused whose cost could not be learnt.
var ErrUncountable = errors.New("a budget cannot count this call")

func uncountable(why string) error { return fmt.Errorf("%w, since %s", ErrUncountable, why) }

// Call is a request to the API of a language model.
type Call struct {
	// Models has each that some server might take the request to name. The last is the one that most would take.
	Models []string
	// Vendor is the one whose API the path belongs to, or is empty.
	Vendor string
	// Prompt and Output are the estimate, in tokens.
	Prompt, Output int64
	// Free says that the call should run no model. Idle says that it cannot, so that a usage in its answer is an earlier call's.
	Free, Idle bool
	// Streams says that some server might take it for a request for a stream.
	Streams bool
	// Premium is set if the call asks for a level of service that costs more, to the member that does.
	Premium string
	// Searches says that the model may search the web.
	Searches bool

	// sureSearches is 1 if the model always searches, and its answer does not say so.
	sureSearches int64
	// images is the number that it draws, or 0.
	images int64
}

// Head is what comes before a request's body.
type Head struct {
	// Path is the one that the service gets, still percent-encoded.
	Method, Path string
	Upgrades     bool
	// Level is the level of service that a header asks for.
	Level string
}

var modelField, formatField = formField("model"), formField("response_format")

func formField(name string) payload.Field {
	field, _ := payload.FormField(name) // the name is valid
	return field
}

// ReadCall asks for the body only if the path does not settle the matter.
func ReadCall(head Head, readBody func() (*payload.Body, error)) (*Call, error) {
	if head.Upgrades {
		return nil, uncountable("it opens a WebSocket")
	}
	e, model := endpointOf(head.Path)
	reads := head.Method == http.MethodGet || head.Method == http.MethodHead || head.Method == http.MethodDelete || head.Method == http.MethodOptions
	if e.work == refused && !reads {
		return nil, uncountable(e.why)
	} else if e.work == free && !reads {
		return &Call{Free: true}, nil
	}
	body, err := readBody()
	if err != nil {
		return nil, err
	}
	var a asked
	if body.Size() == 0 {
		return &Call{Free: true, Idle: true}, nil
	} else if err := body.WalkJSON(a.read); err != nil && !body.IsMultipart() {
		return nil, err
	} else if err != nil {
		a = asked{}
		if err := a.readForm(body, e); err != nil {
			return nil, err
		}
	}
	a.addModel(model)
	a.addLevel("service tier", head.Level)
	call := &Call{Models: a.models, Vendor: e.vendor, Prompt: textTokens(int64(a.promptBytes)), Streams: a.streams, Premium: a.premium}
	if slices.ContainsFunc(a.models, alwaysSearches) {
		call.sureSearches = 1
	}
	call.Searches = a.searches || call.sureSearches > 0
	if e.work == draws {
		call.images = Tokens(max(1, a.count))
	}
	if e.work != embeds {
		call.Output = a.output()
	}
	switch {
	case e.work == cancels && a.promptBytes == 0:
		return &Call{Free: true, Idle: true}, nil
	case e.work == converses && a.models == nil:
		return &Call{Free: true}, nil
	case a.background:
		return nil, uncountable(laterWork + ", in the background")
	case len(a.models) > maxModels || a.overlong:
		return nil, uncountable("it names over 4 models, or one with over 256 bytes")
	}
	return call, nil
}

// alwaysSearches tells OpenAI's models for searching in a chat.
func alwaysSearches(model string) bool {
	return strings.Contains(model, "-search-preview") || strings.Contains(model, "-search-api")
}

// readForm takes an upload of audio or images.
func (a *asked) readForm(body *payload.Body, e *endpoint) error {
	model, err := modelField.Read(body, "", payload.Formats{Form: true})
	if err != nil {
		return fmt.Errorf("the form's model: %w", err)
	}
	if a.addModel(model.Text); e.work != transcribes {
		return nil
	}
	if format, err := formatField.Read(body, "", payload.Formats{Form: true}); err != nil || format.Opaque || format.Text != "" && format.Text != "json" && format.Text != "diarized_json" {
		return uncountable("only a response_format of json or diarized_json reports tokens")
	}
	return nil
}

// Model returns the one that most servers would take the request to name, or "".
func (c *Call) Model() string {
	if len(c.Models) == 0 {
		return ""
	}
	return c.Models[len(c.Models)-1]
}

// Estimate returns what the call may use.
func (c *Call) Estimate() []Part {
	if c.Free {
		return nil
	}
	part := Part{Counts: Counts{Input: c.Prompt, Output: c.Output, WebSearch: c.sureSearches, Request: max(1, c.images)}}
	if c.images > 0 {
		part.Counts[Output], part.Counts[OutputImage] = 0, c.Output
	}
	return []Part{part}
}

// promptAtMost is how much of a bare total is taken for the prompt.
func (c *Call) promptAtMost() int64 {
	if c.Output == 0 {
		return meter.MaxTokens
	}
	return c.Prompt
}

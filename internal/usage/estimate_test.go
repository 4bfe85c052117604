package usage

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/payload"
)

func bodyOf(text string) *payload.Body {
	body, _ := payload.Open([]byte(text), payload.Format{}, 0, nil)
	return body
}

func callTo(target, body string) (*Call, error) {
	method, path, _ := strings.Cut(target, " ")
	return ReadCall(Head{Method: method, Path: path}, func() (*payload.Body, error) { return bodyOf(body), nil })
}

func TestALongListOfToolsTakesLittleMemory(t *testing.T) {
	body := `{"tools":[` + strings.Repeat("0,", 250_000) + `{"type":"web_search"}]}`
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	call, err := callTo("POST /v1/responses", body)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || !call.Searches || allocated > 10*uint64(len(body)) {
		t.Errorf("%+v, %v; it allocated %d bytes for %d", call, err, allocated, len(body))
	}
}

func TestEstimates(t *testing.T) {
	image := strings.Repeat("iVBORw0K", 500)
	for text, want := range map[string][2]int64{
		``: {0, 0},
		`{"model":"a-long-name","messages":[{"role":"user","content":"12345678"}]}`: {2, 1000},
		`{"prompt":"123","max_tokens":50,"n":3}`:                                    {1, 150},
		`{"max_tokens":5,"MAX_TOKENS":"70","max_completion_tokens":60}`:             {1, 70},
		`{"prompt":["1234","1234"],"max_tokens":10,"best_of":2}`:                    {2, 40},
		`{"prompt":[1,2,3],"max_output_tokens":10}`:                                 {3, 10},
		`{"contents":[{"parts":[{"text":"1234"},{"inline_data":{"data":"` + image + `"}}]}],"generationConfig":{"maxOutputTokens":8,"candidateCount":2}}`: {1, 16},
		`{"messages":[{"content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,` + image + `"}}]}],"max_tokens":1}`:                      {0, 1},
		`{"prompt":"1234","images":["` + image + `"],"options":{"num_predict":-1}}`:                                                                       {1, 1000},
		`{"messages":[{"content":"` + image + `"}],"options":{"num_predict":9}}`:                                                                          {1000, 9},
		`{"tools":[{"name":"f","x":{}}],"max_tokens":1}`:                                                                                                  {6, 1},
		`{"max_tokens":1e999,"n":1e999}`: {0, 1e15},
	} {
		if got, err := callTo("POST /v1/chat/completions", text); [2]int64{got.Prompt, got.Output} != want || err != nil {
			t.Errorf("%.120s: %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestTheUsageOptionIsAddedOnlyToAStreamThatLacksIt(t *testing.T) {
	const chat = "/v1/chat/completions"
	for _, c := range []struct{ path, text, want string }{
		{chat, `{"stream":true, "n": 1.0}`, `{"stream":true,"n":1.0,"stream_options":{"include_usage":true}}`},
		{chat, `{"stream_options":{"x":1,"include_usage":false},"stream":true,"Stream_Options":null}`, `{"stream":true,"stream_options":{"x":1,"include_usage":true}}`},
		{chat, `{"stream":true,"stream_options":{"include_usage":true},"stream_options":{}}`, `{"stream":true,"stream_options":{"include_usage":true}}`},
		{chat, `{"stream":true,"stream_options":{"include_usage":true}}`, ""},
		{chat, `{"stream":false}`, ""},
		{"/v1/messages", `{"stream":true}`, ""},
	} {
		var got string
		if body := bodyOf(c.text); LacksOption(c.path, body) {
			got = string(WithOption(body))
		}
		if got != c.want || int64(len(got)-len(c.text)) > OptionBytes {
			t.Errorf("%s becomes %s", c.text, got)
		}
	}
}

// FuzzValidity holds both ways of checking a body to encoding/json.
func FuzzValidity(f *testing.F) {
	for _, text := range []string{
		`{"messages":[{"content":"a\u00e9\ud800\n"},-1.5e3,null]} `, `{"n":01}`, `{"n":1.}`, `{"a":[1,]}`, `{"a":"\x"}`, "{\"a\":\"\t\"}", "{\"\xff\":\"\xff\"}",
		`{} {}`, `{} "`, `{} t`, `{} -`, `{} [`, `{"prompt":tru}`, `{"a":"\ud800\u0041"}`, `{"a":"\ud800\"}`, `1`, ` `, "{}\x00",
		strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000), strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		plain := strings.TrimPrefix(text, "\uFEFF")
		_, checked := bodyOf(text).JSON()
		walked := bodyOf(text).WalkJSON(new(asked).read)
		if want := plain == "" || json.Valid([]byte(plain)); (checked == nil) != want || (walked == nil) != want && !strings.Contains(fmt.Sprint(walked), "nested") {
			t.Errorf("%.200q: checked %v, walked %v, and valid is %t", text, checked, walked, want)
		}
	})
}

func TestOnlyRealNestingIsBounded(t *testing.T) {
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	for text, refused := range map[string]bool{
		nested(256): false, nested(257): true, `{"a":"\\\"` + strings.Repeat("[", 999) + `"}`: false, `["\\",` + nested(256) + "]": true,
	} {
		if _, err := callTo("POST /v1/chat/completions", text); (err != nil) != refused {
			t.Errorf("%.40s: %v", text, err)
		}
	}
}

package usage

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func describe(parts []Part) string {
	var text []string
	for _, part := range parts {
		words := strings.Fields(part.Model)
		for class, n := range part.Counts[:Request] {
			if n != 0 {
				words = append(words, fmt.Sprint(ClassNames[class], "=", n))
			}
		}
		text = append(text, strings.Join(words, " "))
	}
	return strings.Join(text, "; ")
}

// finalAnswers have the shapes of the vendors' own types, by the usage that each reports.
var finalAnswers = map[string]string{
	"m input=50 output=16 cache_read=30 cache_write=5 input_audio=15 output_audio=15 output_reasoning=9": `{"model":"m","choices":[{"message":{"content":"Hi"}}],"usage":{"prompt_tokens":100,"completion_tokens":40,
		"total_tokens":140,"prompt_tokens_details":{"cached_tokens":30,"cache_write_tokens":5,"audio_tokens":15},"completion_tokens_details":{"audio_tokens":15,"reasoning_tokens":9}}}`,
	"a/b input=15 output=20000": sse(`{"model":"a\/b","choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}],"usage":null}`,
		`{"model":"a\/b","choices":[],"usage":{"prompt_tokens":15,"completion_tokens":20000}}`),
	"reasoning-apart input=10 output=90":     `{"model":"reasoning-apart","usage":{"prompt_tokens":10,"completion_tokens":5,"total_tokens":100}}`,
	"deepseek input=4 output=1 cache_read=6": `{"model":"deepseek","usage":{"prompt_tokens":10,"completion_tokens":1,"prompt_cache_hit_tokens":6}}`,
	"both input=4 output=1 cache_read=6":     `{"model":"both","usage":{"prompt_tokens":10,"completion_tokens":1,"cache_read_input_tokens":6,"prompt_tokens_details":{"cached_tokens":6}}}`,
	"groq input=18 output=556": sse(`{"model":"groq","choices":[{"delta":{"content":"Hi"}}],"x_groq":{"id":"r"}}`,
		`{"choices":[{"delta":{},"finish_reason":"stop"}],"x_groq":{"usage":{"queue_time":0.03,"prompt_tokens":18,"completion_tokens":556,"total_tokens":574}}}`, "[DONE]"),
	"r input=70 output=8 cache_read=20 cache_write=6 cache_write_1h=4 web_search=2; gpt-image-1 input=3 input_image=7 output_image=400": sse(
		`{"type":"response.created","response":{"model":"r","usage":null}}`, `{"type":"response.output_text.delta","delta":"Hi"}`,
		`{"type":"response.completed","response":{"model":"r","usage":{"input_tokens":100,"output_tokens":8,"total_tokens":108,"input_tokens_details":{"cached_tokens":20,`+
			`"cache_write_tokens":10,"cache_write_tokens_details":{"ttl_12h_tokens":4}}},"tool_usage":{"web_search":{"num_requests":2},"image_gen":{"input_tokens":10,`+
			`"input_tokens_details":{"image_tokens":7},"output_tokens":400,"output_tokens_details":{"image_tokens":400}}}}}`),
	"input=1 output=4 input_audio=13":        `{"text":"Hi","usage":{"type":"tokens","input_tokens":14,"input_token_details":{"audio_tokens":13},"output_tokens":4}}`,
	"input=5 output=9; svg input=2 output=3": `{"data":[],"svg_usage":{"model":"svg","input_tokens":2,"output_tokens":3},"usage":{"input_tokens":5,"output_tokens":9}}`,
	"c input=25 output=15 cache_read=100 cache_write=30 cache_write_1h=10 web_search=1": sse(
		`{"type":"message_start","message":{"model":"c","usage":{"input_tokens":20,"cache_read_input_tokens":100,"cache_creation_input_tokens":40,`+
			`"cache_creation":{"ephemeral_1h_input_tokens":10},"output_tokens":1}}}`, `{"type":"content_block_delta","delta":{"text":"Hi"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":25,"output_tokens":15,"server_tool_use":{"web_search_requests":1}}}`),
	"c input=200 output=10; c input=50000 output=300; advisor input=7 output=8": `{"model":"c","usage":{"input_tokens":200,"iterations":[
		{"type":"compaction","input_tokens":50000,"output_tokens":300},{"type":"advisor_message","model":"advisor","input_tokens":7,"output_tokens":8},
		{"type":"message","input_tokens":200,"output_tokens":10}],"output_tokens":10}}`,
	"second input=40 output=9": sse(`{"type":"message_start","message":{"model":"first","usage":{"input_tokens":53,"output_tokens":1}}}`,
		`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":40,"output_tokens":9,"iterations":[`+
			`{"type":"message","model":"first","input_tokens":53,"output_tokens":0},{"type":"fallback_message","model":"second","input_tokens":40,"output_tokens":9}]}}`),
	"g input=65 output=5 cache_read=15 input_audio=15 input_image=5 cache_audio_read=5 cache_image_read=5 output_image=100 output_reasoning=20 web_search=2": `{"candidates":[{"finishReason":"STOP",
		"groundingMetadata":{"webSearchQueries":["a","b"]}}],"usageMetadata":{"promptTokenCount":100,"toolUsePromptTokenCount":10,"cachedContentTokenCount":25,
		"candidatesTokenCount":105,"thoughtsTokenCount":20,"totalTokenCount":235,"promptTokensDetails":[{"modality":"TEXT","tokenCount":70},{"modality":"AUDIO","tokenCount":20},
		{"modality":"DOCUMENT","tokenCount":10}],"cacheTokensDetails":[{"modality":"AUDIO","tokenCount":5},{"modality":"IMAGE","tokenCount":5}],
		"candidatesTokensDetails":[{"modality":"IMAGE","tokenCount":100}]},"modelVersion":"g"}`,
	"v input=10 output=5 cache_read=30 input_video=60 output_video=200": `{"modelVersion":"v","usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":30,
		"candidatesTokenCount":205,"promptTokensDetails":[{"modality":"VIDEO","tokenCount":90}],"cacheTokensDetails":[{"modality":"VIDEO","tokenCount":30}],
		"candidatesTokensDetails":[{"modality":"VIDEO","tokenCount":200}]}}`,
	"input=2 output=1 input_video=8 output_video=99": `{"usage":{"total_input_tokens":10,"total_output_tokens":100,
		"input_tokens_by_modality":[{"modality":"video","tokens":8}],"output_tokens_by_modality":[{"modality":"video","tokens":99}]}}`,
	"input=3 input_audio=20 input_video=77": `{"embedding":{"values":[1]},"usageMetadata":{"promptTokenCount":100,
		"promptTokenDetails":[{"modality":"AUDIO","tokenCount":20},{"modality":"VIDEO","tokenCount":77}]}}`,
	"i input=6 output=100 input_audio=4 output_reasoning=800 web_search=3": sse(`{"event_type":"step.delta","delta":{"text":"Hi"}}`, `{"event_type":"interaction.completed","interaction":{"model":"i","usage":{`+
		`"total_tokens":910,"total_input_tokens":10,"total_output_tokens":100,"total_thought_tokens":800,"input_tokens_by_modality":[{"modality":"audio","tokens":4}],`+
		`"grounding_tool_count":[{"type":"google_search","count":3}]}}}`),
	"input=33 output=1100 output_reasoning=90000 output_citation=19000 web_search=21": `{"usage":{"prompt_tokens":33,"completion_tokens":1100,"total_tokens":1133,
		"citation_tokens":19000,"num_search_queries":21,"reasoning_tokens":90000}}`,
	"input=3 output=6 output_reasoning=4":                       `{"usage":{"prompt_tokens":3,"completion_tokens":10,"total_tokens":13,"reasoning_tokens":4}}`,
	"output=9 cache_read=10 input_image=40 cache_image_read=50": `{"usage":{"input_tokens":100,"output_tokens":9,"input_tokens_details":{"image_tokens":90,"cached_tokens":60}}}`,
	"input=8 output=2 web_search=2": `{"output":[{"type":"web_search_call","action":{"type":"search"}},{"action":{"type":"open_page"}},{"action":{"type":"search"}}],
		"usage":{"input_tokens":8,"output_tokens":2}}`,
	"input=7 output=903": sse(`{"event_type":"interaction.completed","interaction":{"usage":{"total_tokens":910}}}`),
	"input=12":           `{"predictions":[{"embeddings":{"statistics":{"token_count":5}}},{"embeddings":{"statistics":{"token_count":7.0}}}]}`,
	"input=30 output=600 cache_read=100 cache_write=15 cache_write_1h=5": `{"output":{},"usage":{"inputTokens":30,"outputTokens":600,"totalTokens":750,
		"cacheReadInputTokens":100,"cacheWriteInputTokens":20,"cacheDetails":[{"ttl":"1h","inputTokens":5},{"ttl":"5m","inputTokens":15}]}}`,
	"input=5 output=418": `{"message":{"content":[{"text":"Hi"}]},"usage":{"billed_units":{"input_tokens":5.0,"output_tokens":418.0},"tokens":{"input_tokens":71,"output_tokens":418}}}`,
	"input=5 output=26": sse(`{"type":"content-delta","delta":{"message":{"content":{"text":"Hi"}}}}`,
		`{"type":"message-end","delta":{"usage":{"billed_units":{"input_tokens":5,"output_tokens":26}}}}`),
	"input=3 output=2":          `{"event_type":"text-generation","text":"Hi"}` + "\n" + `{"event_type":"stream-end","response":{"meta":{"billed_units":{"input_tokens":3,"output_tokens":2}}}}` + "\n",
	"input=2 input_image=90":    `{"embeddings":{},"meta":{"billed_units":{"input_tokens":2,"image_tokens":90}}}`,
	"llama input=26 output=290": `{"model":"llama","done":true,"prompt_eval_count":26,"eval_count":290}`,
	"cached":                    `{"model":"cached","choices":[{"message":{"content":"From a cache"}}],"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}}`,
	"streamed":                  sse(`{"model":"streamed","choices":[{"delta":{"content":"From a cache"}}]}`, `{"choices":[],"usage":{"total_tokens":0}}`, "[DONE]"),
}

func usedBy(header http.Header, call *Call, pieces ...string) (string, Basis) {
	m := NewMeter(header)
	for _, piece := range pieces {
		m.Write([]byte(piece))
	}
	m.Close()
	parts, basis := m.Used(http.StatusOK, call)
	return describe(parts), basis
}

func TestEachShapeGivesItsClassesHoweverItIsCut(t *testing.T) {
	for want, body := range finalAnswers {
		for cut := range len(body) + 1 {
			got, basis := usedBy(http.Header{"Content-Type": {"application/json"}}, &Call{Prompt: testPrompt, Output: 100}, body[:cut], body[cut:])
			if got != want || basis != Final {
				t.Errorf("cut at %d: got %s on basis %d, want %s", cut, got, basis, want)
				break
			}
		}
	}
}

func TestACountIsNotFinalWhileTheModelMayStillBeAtWork(t *testing.T) {
	const counted = `"usage":{"prompt_tokens":5,"completion_tokens":1}}`
	for _, body := range []string{
		sse(`{"choices":[{"delta":{"content":"Hi"},"finish_reason":null}],` + counted),
		sse(`{"choices":[{"finish_reason":"stop"}],`+counted, `{"choices":[{"index":1,"delta":{"content":"Hi"}}],`+counted),
		sse(`{"type":"message_start","message":{"usage":{"input_tokens":20,"output_tokens":1}}}`),
		sse(`{"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}`, "[DONE]"),
	} {
		if _, basis := usedBy(nil, &Call{}, body); basis != Partial {
			t.Errorf("%s has the basis %d", body, basis)
		}
	}
}

func TestSomeCountsDependOnTheCallOrItsHeaders(t *testing.T) {
	bedrock := http.Header{"X-Amzn-Bedrock-Input-Token-Count": {"11"}, "X-Amzn-Bedrock-Output-Token-Count": {"22"}}
	for _, c := range []struct {
		header             http.Header
		target, body, want string
	}{
		{bedrock, "POST /model/llama/invoke", `{"generation":"Hi"}`, "input=11 output=22"},
		{nil, "POST /v1/embeddings", `{"usage":{"total_tokens":900}}`, "input=900"},
		{nil, "POST /v1/images/generations", `{"usage":{"input_tokens":5,"output_tokens":900}}`, "input=5 output_image=900"},
	} {
		call, _ := callTo(c.target, `{"input":"Hi"}`)
		if got, _ := usedBy(c.header, call, c.body); got != c.want {
			t.Errorf("%s: got %s, want %s", c.target, got, c.want)
		}
	}
}

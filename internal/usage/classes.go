package usage

// Class is a part of a model's usage that can have a price of its own. The classes do not overlap.
type Class uint8

// The classes. Each comes after the one that it falls back to.
const (
	Input Class = iota
	Output
	CacheRead
	CacheWrite
	InputAudio
	InputImage
	InputVideo
	CacheAudioRead
	CacheImageRead
	CacheWriteHour
	OutputAudio
	OutputImage
	OutputVideo
	OutputReasoning
	// OutputCitation is the text of the sources that a search has found.
	OutputCitation
	// WebSearch and Request count calls, and not tokens.
	WebSearch
	Request
	ClassCount
)

// ClassNames are as the configuration and the access log spell them.
var ClassNames = [ClassCount]string{
	Input: "input", Output: "output", CacheRead: "cache_read", CacheWrite: "cache_write", InputAudio: "input_audio", InputImage: "input_image",
	CacheAudioRead: "cache_audio_read", CacheWriteHour: "cache_write_1h", OutputAudio: "output_audio", OutputImage: "output_image",
	InputVideo: "input_video", OutputVideo: "output_video", CacheImageRead: "cache_image_read", OutputReasoning: "output_reasoning",
	OutputCitation: "output_citation", WebSearch: "web_search", Request: "request",
}

// PricedAs gives the class whose price a class has, if it has none of its own.
var PricedAs = map[Class]Class{
	CacheRead: Input, CacheWrite: Input, InputAudio: Input, InputImage: Input, InputVideo: Input,
	CacheAudioRead: CacheRead, CacheWriteHour: CacheWrite, OutputAudio: Output, OutputImage: Output, OutputVideo: Output,
	CacheImageRead: CacheRead, OutputReasoning: Output, OutputCitation: Output,
}

// Counts has a number for each class.
type Counts [ClassCount]int64

// Fresh returns the prompt's tokens that no cache has served or taken.
func (c *Counts) Fresh() int64 { return c[Input] + c[InputAudio] + c[InputImage] + c[InputVideo] }

// CacheReads returns the prompt's tokens that a cache has served.
func (c *Counts) CacheReads() int64 { return c[CacheRead] + c[CacheAudioRead] + c[CacheImageRead] }

// CacheWrites returns the prompt's tokens that a cache has taken.
func (c *Counts) CacheWrites() int64 { return c[CacheWrite] + c[CacheWriteHour] }

// Prompt returns all the tokens that the model has read.
func (c *Counts) Prompt() int64 { return c.Fresh() + c.CacheReads() + c.CacheWrites() }

// Generated returns all the tokens that the model has written.
func (c *Counts) Generated() int64 {
	return c[Output] + c[OutputAudio] + c[OutputImage] + c[OutputVideo] + c[OutputReasoning] + c[OutputCitation]
}

// Part is what one run of a model has used. A call has one, and one more for each model that has helped.
type Part struct {
	// Model is as the response names it, and may be empty.
	Model string
	Counts
}

// Total adds up some parts, under the model of the first. It is for reports, in which output includes reasoning, as it does at the vendors.
func Total(parts []Part) (total Part) {
	for i := len(parts) - 1; i >= 0; i-- {
		total.Model = parts[i].Model
		for class, n := range &parts[i].Counts {
			total.Counts[class] = Tokens(float64(total.Counts[class] + n))
		}
	}
	total.Counts[Output], total.Counts[OutputReasoning] = Tokens(float64(total.Counts[Output]+total.Counts[OutputReasoning])), 0
	return total
}

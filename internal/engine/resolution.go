package engine

// Resolution is what one rule makes of a request, before any bucket is touched.
type Resolution struct {
	// Ask has no Rule if the rule asks nothing of the request.
	Ask
	// ShownKey is the key as operators see it.
	ShownKey string
	// LacksKey and LacksCost say that the rule could not read one from the request.
	LacksKey, LacksCost bool
}

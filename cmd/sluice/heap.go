package main

import "os"

// heapFloor is never written, so it takes no physical memory. It makes a small
// heap look larger to the collector, which under load would otherwise run dozens
// of times a second. The garbage that may gather meanwhile is the price.
var heapFloor []byte

// raiseHeapFloor leaves the collector alone if the operator has tuned it.
func raiseHeapFloor() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" && heapFloor == nil {
		heapFloor = make([]byte, 32<<20)
	}
}

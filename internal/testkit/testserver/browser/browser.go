// Package browser runs headless Chromium for tests. It is apart from testserver
// so that only the tests that need it compile chromedp.
package browser

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// patience ends a tab whose test waits for something that never comes.
const patience = 3 * time.Minute

// Tab is the one tab of a browser with a new, empty profile.
type Tab struct {
	// Context is for chromedp's own functions.
	Context context.Context
	tb      testing.TB
}

// Open runs Chromium until the test ends. The test is a long one.
func Open(tb testing.TB) *Tab {
	tb.Helper()
	testserver.Long(tb)
	// Given no profile, chromedp makes a temporary one and removes it.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testserver.Program(tb, "chromium")), chromedp.StartTimeout(patience), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Chromium cannot start its sandbox as root.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	tb.Cleanup(cancel)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	tb.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	tb.Cleanup(closeTab)
	tab := &Tab{Context: ctx, tb: tb}
	tab.Do()
	return tab
}

// Do runs steps, such as chromedp.Navigate, and fails the test if one fails.
func (t *Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	t.tb.Helper()
	if err := chromedp.Do(t.Context, steps...); err != nil {
		t.tb.Fatal(err)
	}
}

// Get returns the result of an action, such as chromedp.Text, or fails the test.
func Get[T any](t *Tab, action chromedp.Action[T]) T {
	t.tb.Helper()
	value, err := chromedp.Run(t.Context, action)
	if err != nil {
		t.tb.Fatal(err)
	}
	return value
}

// Emulate sets the viewport's size, and the colour scheme to "light" or "dark".
func (t *Tab) Emulate(width, height int64, scheme string) {
	t.tb.Helper()
	t.Do(chromedp.EmulateViewport(width, height))
	media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
	if _, err := chromedp.Call(t.Context, emulation.SetEmulatedMedia, media); err != nil {
		t.tb.Fatal(err)
	}
}

// Package browsertest drives pages in headless Chromium. A test that starts a browser fails if Chromium is missing, and
// is skipped under -short.
package browsertest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"shop/loadtest/stack/stacktest"
)

// A Browser is one Chromium, for a test and its subtests to share.
type Browser struct{ ctx context.Context }

// Start runs a browser that is closed when the test ends. The browser can reach no host but 127.0.0.1.
func Start(t *testing.T) Browser {
	t.Helper()
	stacktest.SkipIfShort(t, "a browser")
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeFirstTab := chromedp.NewContext(ctx)
	t.Cleanup(closeFirstTab)
	stacktest.Check(t, chromedp.Do(ctx))
	return Browser{ctx}
}

// A Tab is one open page.
type Tab struct {
	t   *testing.T
	ctx context.Context
}

// The widths of a screen, in pixels.
const (
	SmallPhone = 320
	Phone      = 390
	Desktop    = 1200
)

// Open loads base in a new tab. The test fails if the page throws an exception, or requests a URL that begins with
// neither base nor "data:".
func (b Browser) Open(t *testing.T, base string) *Tab {
	t.Helper()
	// Each tab has its own window, because Chromium does not render background tabs.
	ctx, closeTab := chromedp.NewContext(b.ctx, chromedp.WithNewWindow(true))
	var mu sync.Mutex
	var problems []string
	t.Cleanup(func() {
		closeTab()
		mu.Lock()
		defer mu.Unlock()
		if problems != nil {
			t.Errorf("the page threw exceptions or requested other sites:\n%s", strings.Join(problems, "\n"))
		}
	})
	stacktest.Check(t, chromedp.Do(ctx))
	stacktest.Check(t, chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			problems = append(problems, fmt.Sprintf("%+v", e.ExceptionDetails.Exception))
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, base) && !strings.HasPrefix(e.Request.URL, "data:") {
				problems = append(problems, e.Request.URL)
			}
		}
	}))
	tab := &Tab{t, ctx}
	tab.Do(chromedp.EmulateViewport(Desktop, 800), chromedp.Navigate(base))
	return tab
}

// Do runs the actions in order, and fails the test if one returns an error or hangs.
func (tab *Tab) Do(actions ...chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, stacktest.WaitTimeout)
	defer cancel()
	stacktest.Check(tab.t, chromedp.Do(ctx, actions...))
}

// Eval returns the value of a JavaScript expression, as text.
func (tab *Tab) Eval(expression string) string {
	tab.t.Helper()
	return stacktest.Must(chromedp.Run(tab.ctx, chromedp.Evaluate[string]("String("+expression+")")))(tab.t)
}

// EvalEach evaluates a JavaScript expression for each element that matches selector, and joins the values with "|".
// The expression refers to the element as e.
func (tab *Tab) EvalEach(selector, expression string) string {
	tab.t.Helper()
	matches := "[...document.querySelectorAll(" + strconv.Quote(selector) + ")]"
	return tab.Eval(matches + ".map((e) => " + expression + ").join('|')")
}

// Text joins the text of the matching elements with "|". A hidden element has no text.
func (tab *Tab) Text(selector string) string {
	tab.t.Helper()
	return tab.EvalEach(selector, `e.checkVisibility() ? e.innerText.replace(/\s+/g, ' ').trim() : ''`)
}

// ExpectText fails the test unless the text of the matching elements contains every one of parts.
func (tab *Tab) ExpectText(selector string, parts ...string) {
	tab.t.Helper()
	text := tab.Text(selector)
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tab.t.Errorf("%s lacks %q:\n%s", selector, part, text)
		}
	}
}

// AwaitText waits until the text of the matching elements contains text.
func (tab *Tab) AwaitText(selector, text string) {
	tab.t.Helper()
	tab.WaitUntil(selector+" shows "+text, func() bool { return strings.Contains(tab.Text(selector), text) })
}

// WaitUntil polls ok until it returns true. On a timeout it fails the test, and logs the page's text.
func (tab *Tab) WaitUntil(what string, ok func() bool) {
	tab.t.Helper()
	for deadline := time.Now().Add(2 * stacktest.WaitTimeout); !ok(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			tab.t.Fatalf("gave up waiting until %s. The page says:\n%s", what, tab.Text("body"))
		}
	}
}

// IsInViewport reports whether exactly one element matches, and that element is visible with its top left corner and
// its whole width inside the viewport.
func (tab *Tab) IsInViewport(selector string) bool {
	tab.t.Helper()
	const isInViewport = `((box) => e.checkVisibility() && box.top > -1 && box.top < innerHeight && ` +
		`box.left >= 0 && box.right <= innerWidth)(e.getBoundingClientRect())`
	return tab.EvalEach(selector, isInViewport) == "true"
}

// Click waits until the element is enabled, and then clicks it.
func (tab *Tab) Click(selector string) {
	tab.t.Helper()
	tab.awaitEnabled(selector)
	tab.Do(chromedp.Click(chromedp.CSS(selector)))
}

// PressEnter waits until the element is enabled, and then presses Enter on it.
func (tab *Tab) PressEnter(selector string) {
	tab.t.Helper()
	tab.awaitEnabled(selector)
	tab.Do(chromedp.SendKeys(chromedp.CSS(selector), "\r"))
}

func (tab *Tab) awaitEnabled(selector string) {
	tab.t.Helper()
	tab.WaitUntil(selector+" is enabled", func() bool {
		return strings.HasPrefix(tab.EvalEach(selector, `e.matches(':disabled, [aria-disabled=true]')`), "false")
	})
}

// HasFocus reports whether exactly one element matches, and that element has the keyboard focus.
func (tab *Tab) HasFocus(selector string) bool {
	tab.t.Helper()
	return tab.EvalEach(selector, "e === document.activeElement") == "true"
}

// Fill replaces a field's contents by typing text.
func (tab *Tab) Fill(selector, text string) {
	tab.t.Helper()
	tab.EvalEach(selector, "e.select()")
	tab.Do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

// CheckLayout checks that the page needs no horizontal scrolling on a phone or a desktop. If SHOP_TEST_SCREENSHOTS
// names a folder, CheckLayout saves a screenshot there at each width, in files whose names begin with name.
func (tab *Tab) CheckLayout(name string) {
	tab.t.Helper()
	for _, width := range []int64{Phone, Desktop} {
		tab.Do(chromedp.EmulateViewport(width, 800))
		tab.WaitUntil("the page needs no sideways scrolling", func() bool {
			return tab.Eval("document.documentElement.scrollWidth <= innerWidth") == "true"
		})
		if dir := os.Getenv("SHOP_TEST_SCREENSHOTS"); dir != "" {
			time.Sleep(500 * time.Millisecond) // gives the chart time to redraw at the new width
			picture := stacktest.Must(chromedp.Run(tab.ctx, chromedp.FullScreenshot(100)))(tab.t)
			file := filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width))
			stacktest.Check(tab.t, os.WriteFile(file, picture, 0o644))
		}
	}
}

// PrintToPDF prints the page on A4 paper, and returns the number of sheets. It leaves the tab emulating print media. If
// SHOP_TEST_SCREENSHOTS names a folder, PrintToPDF saves the PDF there as name.pdf.
func (tab *Tab) PrintToPDF(name string) (sheets int) {
	tab.t.Helper()
	const printableWidth = 700 // 210 mm less the margins, at 96 pixels an inch
	pdf := stacktest.Must(chromedp.Run(tab.ctx, chromedp.PrintToPDF(chromedp.PDFPaper(chromedp.PaperA4))))(tab.t)
	if dir := os.Getenv("SHOP_TEST_SCREENSHOTS"); dir != "" {
		stacktest.Check(tab.t, os.WriteFile(filepath.Join(dir, name+".pdf"), pdf, 0o644))
	}
	tab.Do(chromedp.EmulateViewport(printableWidth, 1000))
	printMedia := emulation.SetEmulatedMediaParams{Media: "print"}
	stacktest.Must(chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, printMedia))(tab.t)
	return bytes.Count(pdf, []byte("/Type /Page\n"))
}

// SaveScreenshot saves a PNG of the page, from its top to the bottom of the element that matches lastSelector.
func (tab *Tab) SaveScreenshot(path, lastSelector string) {
	tab.t.Helper()
	bottom := tab.EvalEach(lastSelector, "Math.ceil(e.getBoundingClientRect().bottom + scrollY)")
	height := stacktest.Must(strconv.ParseInt(bottom, 10, 64))(tab.t)
	tab.Do(chromedp.EmulateViewport(Desktop, height+8))
	tab.Eval("scrollTo(0, 0)")
	picture := stacktest.Must(chromedp.Run(tab.ctx, chromedp.CaptureScreenshot()))(tab.t)
	stacktest.Check(tab.t, os.WriteFile(path, picture, 0o644))
}

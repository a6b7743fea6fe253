// Package browsertest drives pages in headless Chromium. A missing browser fails the test, and -short skips it.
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

// Start runs a browser that ends with the test, and can reach no host but 127.0.0.1.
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

// Open loads base in a new tab. The test fails if the page throws, or requests a URL that does not begin with base.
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

// Do runs steps, and fails the test if they hang.
func (p *Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, stacktest.WaitTimeout)
	defer cancel()
	stacktest.Check(p.t, chromedp.Do(ctx, steps...))
}

// Eval returns the value of a JavaScript expression, as text.
func (p *Tab) Eval(expression string) string {
	p.t.Helper()
	return stacktest.Must(chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")")))(p.t)
}

// EvalEach evaluates a JavaScript expression for each element that matches selector, and joins the values with "|".
// The expression refers to the element as e.
func (p *Tab) EvalEach(selector, expression string) string {
	p.t.Helper()
	matches := "[...document.querySelectorAll(" + strconv.Quote(selector) + ")]"
	return p.Eval(matches + ".map((e) => " + expression + ").join('|')")
}

// Text joins the text of the matching elements with "|". A hidden element has no text.
func (p *Tab) Text(selector string) string {
	p.t.Helper()
	return p.EvalEach(selector, `e.checkVisibility() ? e.innerText.replace(/\s+/g, ' ').trim() : ''`)
}

// ExpectText fails the test unless the text of the matching elements contains every one of parts.
func (p *Tab) ExpectText(selector string, parts ...string) {
	p.t.Helper()
	text := p.Text(selector)
	for _, part := range parts {
		if !strings.Contains(text, part) {
			p.t.Errorf("%s lacks %q:\n%s", selector, part, text)
		}
	}
}

// AwaitText waits until the text of the matching elements contains text.
func (p *Tab) AwaitText(selector, text string) {
	p.t.Helper()
	p.WaitUntil(selector+" shows "+text, func() bool { return strings.Contains(p.Text(selector), text) })
}

// WaitUntil polls ok until it returns true. On a timeout it fails the test, and logs the page's text.
func (p *Tab) WaitUntil(what string, ok func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(2 * stacktest.WaitTimeout); !ok(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting until %s. The page says:\n%s", what, p.Text("body"))
		}
	}
}

// IsInViewport reports whether exactly one element matches, and that element is visible with its top left corner and
// its whole width inside the viewport.
func (p *Tab) IsInViewport(selector string) bool {
	p.t.Helper()
	const isInViewport = `((box) => e.checkVisibility() && box.top > -1 && box.top < innerHeight && ` +
		`box.left >= 0 && box.right <= innerWidth)(e.getBoundingClientRect())`
	return p.EvalEach(selector, isInViewport) == "true"
}

// Click waits until the element is enabled, and then clicks it.
func (p *Tab) Click(selector string) {
	p.t.Helper()
	p.awaitEnabled(selector)
	p.Do(chromedp.Click(chromedp.CSS(selector)))
}

// PressEnter waits until the element is enabled, and then presses Enter on it.
func (p *Tab) PressEnter(selector string) {
	p.t.Helper()
	p.awaitEnabled(selector)
	p.Do(chromedp.SendKeys(chromedp.CSS(selector), "\r"))
}

func (p *Tab) awaitEnabled(selector string) {
	p.t.Helper()
	p.WaitUntil(selector+" is enabled", func() bool {
		return strings.HasPrefix(p.EvalEach(selector, `e.matches(':disabled, [aria-disabled=true]')`), "false")
	})
}

// HasFocus reports whether exactly one element matches, and that element has the keyboard focus.
func (p *Tab) HasFocus(selector string) bool {
	p.t.Helper()
	return p.EvalEach(selector, "e === document.activeElement") == "true"
}

// Fill replaces a field's contents by typing text.
func (p *Tab) Fill(selector, text string) {
	p.t.Helper()
	p.EvalEach(selector, "e.select()")
	p.Do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

// CheckLayout checks that the page needs no horizontal scrolling on a phone or a desktop. If SHOP_TEST_SCREENSHOTS
// names a folder, it saves a screenshot there at each width.
func (p *Tab) CheckLayout(name string) {
	p.t.Helper()
	for _, width := range []int64{Phone, Desktop} {
		p.Do(chromedp.EmulateViewport(width, 800))
		p.WaitUntil("the page needs no sideways scrolling", func() bool {
			return p.Eval("document.documentElement.scrollWidth <= innerWidth") == "true"
		})
		if dir := os.Getenv("SHOP_TEST_SCREENSHOTS"); dir != "" {
			time.Sleep(500 * time.Millisecond) // gives the chart time to redraw at the new width
			picture := stacktest.Must(chromedp.Run(p.ctx, chromedp.FullScreenshot(100)))(p.t)
			file := filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width))
			stacktest.Check(p.t, os.WriteFile(file, picture, 0o644))
		}
	}
}

// PrintToPDF prints the page on A4 paper, and returns the number of sheets. It leaves the tab emulating print media.
// If SHOP_TEST_SCREENSHOTS names a folder, it saves the PDF there.
func (p *Tab) PrintToPDF(name string) (sheets int) {
	p.t.Helper()
	const printableWidth = 700 // 210 mm less the margins, at 96 pixels an inch
	pdf := stacktest.Must(chromedp.Run(p.ctx, chromedp.PrintToPDF(chromedp.PDFPaper(chromedp.PaperA4))))(p.t)
	if dir := os.Getenv("SHOP_TEST_SCREENSHOTS"); dir != "" {
		stacktest.Check(p.t, os.WriteFile(filepath.Join(dir, name+".pdf"), pdf, 0o644))
	}
	p.Do(chromedp.EmulateViewport(printableWidth, 1000))
	printMedia := emulation.SetEmulatedMediaParams{Media: "print"}
	stacktest.Must(chromedp.Call(p.ctx, emulation.SetEmulatedMedia, printMedia))(p.t)
	return bytes.Count(pdf, []byte("/Type /Page\n"))
}

// SaveScreenshot saves a PNG of the page, from its top to the bottom of the element that matches lastSelector.
func (p *Tab) SaveScreenshot(path, lastSelector string) {
	p.t.Helper()
	bottom := p.EvalEach(lastSelector, "Math.ceil(e.getBoundingClientRect().bottom + scrollY)")
	height := stacktest.Must(strconv.ParseInt(bottom, 10, 64))(p.t)
	p.Do(chromedp.EmulateViewport(Desktop, height+8))
	p.Eval("scrollTo(0, 0)")
	picture := stacktest.Must(chromedp.Run(p.ctx, chromedp.CaptureScreenshot()))(p.t)
	stacktest.Check(p.t, os.WriteFile(path, picture, 0o644))
}

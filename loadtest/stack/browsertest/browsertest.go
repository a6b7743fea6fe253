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
	ctx, closeTab := chromedp.NewContext(b.ctx, chromedp.WithNewWindow(true)) // a tab behind another is not drawn
	var mu sync.Mutex
	var faults []string
	t.Cleanup(func() {
		closeTab()
		mu.Lock()
		defer mu.Unlock()
		if faults != nil {
			t.Errorf("errors and outside requests:\n%s", strings.Join(faults, "\n"))
		}
	})
	stacktest.Check(t, chromedp.Do(ctx))
	stacktest.Check(t, chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			faults = append(faults, fmt.Sprintf("%+v", e.ExceptionDetails.Exception))
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, base) && !strings.HasPrefix(e.Request.URL, "data:") {
				faults = append(faults, e.Request.URL)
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
	ctx, cancel := context.WithTimeout(p.ctx, stacktest.Patience)
	defer cancel()
	stacktest.Check(p.t, chromedp.Do(ctx, steps...))
}

// Eval returns the value of a JavaScript expression, as text.
func (p *Tab) Eval(expression string) string {
	p.t.Helper()
	return stacktest.Must(chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")")))(p.t)
}

// Each evaluates an expression for each matching element e, and joins the values with "|".
func (p *Tab) Each(selector, expression string) string {
	p.t.Helper()
	matches := "[...document.querySelectorAll(" + strconv.Quote(selector) + ")]"
	return p.Eval(matches + ".map((e) => " + expression + ").join('|')")
}

// Text joins the text of the matching elements with "|". A hidden element has no text.
func (p *Tab) Text(selector string) string {
	p.t.Helper()
	return p.Each(selector, `e.checkVisibility() ? e.innerText.replace(/\s+/g, ' ').trim() : ''`)
}

// Expect fails the test unless the matches show every one of the parts.
func (p *Tab) Expect(selector string, parts ...string) {
	p.t.Helper()
	text := p.Text(selector)
	for _, part := range parts {
		if !strings.Contains(text, part) {
			p.t.Errorf("%s lacks %q:\n%s", selector, part, text)
		}
	}
}

// Await waits until the matches show the text.
func (p *Tab) Await(selector, text string) {
	p.t.Helper()
	p.Until(selector+" shows "+text, func() bool { return strings.Contains(p.Text(selector), text) })
}

// Until waits for ok, and logs the page's text if it gives up.
func (p *Tab) Until(what string, ok func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(2 * stacktest.Patience); !ok(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting until %s. The page says:\n%s", what, p.Text("body"))
		}
	}
}

// InSight reports whether the one match is shown, with its top left corner and its whole width on the screen.
func (p *Tab) InSight(selector string) bool {
	p.t.Helper()
	const inSight = `((box) => e.checkVisibility() && box.top > -1 && box.top < innerHeight && ` +
		`box.left >= 0 && box.right <= innerWidth)(e.getBoundingClientRect())`
	return p.Each(selector, inSight) == "true"
}

// Click waits until the element is enabled, and then clicks it.
func (p *Tab) Click(selector string) {
	p.t.Helper()
	p.awaitEnabled(selector)
	p.Do(chromedp.Click(chromedp.CSS(selector)))
}

// Press is Click by keyboard.
func (p *Tab) Press(selector string) {
	p.t.Helper()
	p.awaitEnabled(selector)
	p.Do(chromedp.SendKeys(chromedp.CSS(selector), "\r"))
}

func (p *Tab) awaitEnabled(selector string) {
	p.t.Helper()
	p.Until(selector+" is enabled", func() bool {
		return strings.HasPrefix(p.Each(selector, `e.matches(':disabled, [aria-disabled=true]')`), "false")
	})
}

// HasFocus reports whether the one match has the keyboard's focus.
func (p *Tab) HasFocus(selector string) bool {
	p.t.Helper()
	return p.Each(selector, "e === document.activeElement") == "true"
}

// Enter replaces a field's contents by typing text.
func (p *Tab) Enter(selector, text string) {
	p.t.Helper()
	p.Each(selector, "e.select()")
	p.Do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

// Look checks that the page fits a phone and a desktop. It saves pictures in SHOP_TEST_SCREENSHOTS, if that is set.
func (p *Tab) Look(name string) {
	p.t.Helper()
	for _, width := range []int64{Phone, Desktop} {
		p.Do(chromedp.EmulateViewport(width, 800))
		p.Until("the page needs no sideways scrolling", func() bool {
			return p.Eval("document.documentElement.scrollWidth <= innerWidth") == "true"
		})
		if dir := os.Getenv("SHOP_TEST_SCREENSHOTS"); dir != "" {
			time.Sleep(500 * time.Millisecond) // for the chart's next drawing
			picture := stacktest.Must(chromedp.Run(p.ctx, chromedp.FullScreenshot(100)))(p.t)
			file := filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width))
			stacktest.Check(p.t, os.WriteFile(file, picture, 0o644))
		}
	}
}

// Print lays the page out for A4 paper, and counts the sheets. It saves a PDF in SHOP_TEST_SCREENSHOTS, if that is set.
func (p *Tab) Print(name string) (sheets int) {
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

// Picture saves the top of the page as a PNG, down to the end of an element.
func (p *Tab) Picture(path, last string) {
	p.t.Helper()
	bottom := p.Each(last, "Math.ceil(e.getBoundingClientRect().bottom + scrollY)")
	height := stacktest.Must(strconv.ParseInt(bottom, 10, 64))(p.t)
	p.Do(chromedp.EmulateViewport(Desktop, height+8))
	p.Eval("scrollTo(0, 0)")
	picture := stacktest.Must(chromedp.Run(p.ctx, chromedp.CaptureScreenshot()))(p.t)
	stacktest.Check(p.t, os.WriteFile(path, picture, 0o644))
}

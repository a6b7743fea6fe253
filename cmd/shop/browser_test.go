package main_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"shop/internal/stack/stacktest"
)

// A tab is one page in headless Chromium.
type tab struct {
	*testing.T
	ctx context.Context
}

// openTab fails the test if the page throws, or asks for anything whose URL does not begin with base.
func openTab(t *testing.T, base string) *tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var mu sync.Mutex
	var faults []string
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		mu.Lock()
		defer mu.Unlock()
		equal(t, "errors and outside requests", strings.Join(faults, "\n"), "")
	})
	stacktest.Check(t, chromedp.Do(ctx))
	stacktest.Check(t, chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			faults = append(faults, toJSON(e))
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, base) && !strings.HasPrefix(e.Request.URL, "data:") {
				faults = append(faults, e.Request.URL)
			}
		}
	}))
	page := &tab{t, ctx}
	page.do(chromedp.EmulateViewport(1200, 800), chromedp.Navigate(base))
	return page
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, stacktest.Patience)
	defer cancel()
	stacktest.Check(p, chromedp.Do(ctx, steps...))
}

func (p *tab) eval(expression string) string {
	p.Helper()
	return stacktest.Must(chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")")))(p)
}

// text joins that of all matches with "|".
func (p *tab) text(selector string) string {
	p.Helper()
	return p.eval("[...document.querySelectorAll(" + strconv.Quote(selector) + ")].map((e) => e.textContent).join('|')")
}

func (p *tab) await(selector, text string) {
	p.Helper()
	stacktest.Eventually(p, selector+" has "+text, func() bool { return strings.Contains(p.text(selector), text) })
}

func (p *tab) click(selector string) {
	p.Helper()
	p.do(chromedp.WaitEnabled(chromedp.CSS(selector)), chromedp.Click(chromedp.CSS(selector)))
}

func (p *tab) enter(selector, text string) {
	p.Helper()
	p.eval("document.querySelector(" + strconv.Quote(selector) + ").select()")
	p.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

// look checks that the page fits a phone and a desktop. It saves pictures in SHOP_TEST_SCREENSHOTS, if that is set.
func (p *tab) look(name string) {
	p.Helper()
	for _, width := range []int64{390, 1200} {
		p.do(chromedp.EmulateViewport(width, 800))
		stacktest.Eventually(p, "the page needs no sideways scrolling", func() bool {
			return p.eval("document.documentElement.scrollWidth <= innerWidth") == "true"
		})
		if dir := os.Getenv("SHOP_TEST_SCREENSHOTS"); dir != "" {
			time.Sleep(500 * time.Millisecond) // for the chart's next drawing
			picture := stacktest.Must(chromedp.Run(p.ctx, chromedp.FullScreenshot(100)))(p)
			stacktest.Check(p, os.WriteFile(filepath.Join(dir, name+"-"+strconv.FormatInt(width, 10)+".png"), picture, 0o644))
		}
	}
}

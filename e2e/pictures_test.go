//go:build pictures

package e2e_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"shop/loadtest/stack/browsertest"
	"shop/loadtest/stack/stacktest"
)

// These remake the pictures of the manual from real runs. `make pictures` runs them.

const imagesFolder = "../docs/images"

// openLastReport draws the results of the last `make demo` again, and opens the page.
func openLastReport(t *testing.T) *browsertest.Tab {
	t.Helper()
	results := stacktest.Must(filepath.Abs(cmp.Or(os.Getenv("SHOP_RESULTS"), "../results")))(t)
	if printed, code := runShop(t, nil, "report", results); code != 0 {
		t.Fatal(printed)
	}
	return browsertest.Start(t).Open(t, "file://"+filepath.Join(results, "report.html"))
}

func TestPictureOfTheReport(t *testing.T) {
	openLastReport(t).SaveScreenshot(filepath.Join(imagesFolder, "report.png"), "#story")
}

func TestPictureOfAnOversell(t *testing.T) {
	page := openLastReport(t)
	page.Eval(`document.body.replaceChildren(document.querySelector("#story"))`)
	page.SaveScreenshot(filepath.Join(imagesFolder, "oversell.png"), "#story")
}

// The dashboard is shown after the three sales of its guide.
func TestPictureOfTheDashboard(t *testing.T) {
	p := newShopUp(t, t.TempDir())
	p.start(nil)
	b := dashboardTab{browsertest.Start(t).Open(t, p.dashboard+"/"), t}
	for n, verdict := range []string{"failed", "failed", "passed"} {
		b.Click(fmt.Sprintf("#guide li:nth-child(%d) button", n+1))
		b.AwaitText("#title", fmt.Sprint("Sale ", n+1))
		contains(t, b.result()["verdict"], verdict)
	}
	b.SaveScreenshot(filepath.Join(imagesFolder, "dashboard.png"), "#finished tbody:nth-of-type(2)")
}

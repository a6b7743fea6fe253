package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestLoadtestSellsOnlyItsOwnProduct(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"LOCK_STRATEGY": "redis", "API_TOKEN": "secret-a", "ADMIN_TOKEN": "secret-b"})
	a, b := d.serve(nil), d.serve(nil)
	a.create("theirs", 5)
	sale := runLab(t, nil, "loadtest", "--url", a.URL()+"/, "+b.Addr, "--stock", "30", "--buyers", "100",
		"--rate", "500", "--api-token", "secret-a", "--admin-token", "secret-b", "--database-url", d.schema.URL)
	r := sale.runs[0]
	equal(t, "the run", fmt.Sprintln(r.Strategy, r.Verdict, r.Sold, r.Requests.Total, r.OfferedPerS, r.Fencing),
		"redis held 30 100 500 true\n")
	contains(t, sale.words(), "Strategy Lock sale batched p99", "redis SET NX PX 0 ",
		"redis sold 30 of 30 units: passed")
	equal(t, "the other product", a.available("theirs"), 5)
	equal(t, "products on sale", d.count(`SELECT count(*) FROM products WHERE on_sale`), 1)
	page := stacktest.Must(os.ReadFile(filepath.Join(sale.dir, "report.html")))(t)
	equal(t, "a secret is shown", strings.Contains(sale.printed+string(page), "secret-"), false)

	file := stacktest.Must(os.Open(filepath.Join(sale.dir, "vegeta.bin")))(t)
	defer file.Close()
	var metrics vegeta.Metrics
	decoder := vegeta.DecoderFor(file)
	for result := new(vegeta.Result); decoder.Decode(result) == nil; result = new(vegeta.Result) {
		metrics.Add(result)
	}
	equal(t, "what vegeta reads", toJSON(metrics.StatusCodes), `{"201":30,"409":70}`)

	printed, code := runShop(t, nil, "loadtest", "--url", a.URL(), "--api-token", "secret-a")
	equal(t, "exit status without the admin token", code, 1)
	contains(t, printed, "--admin-token", "403")
	printed, code = runShop(t, stack.Settings{"ADMIN_TOKEN": "secret-b"},
		"loadtest", "--url", a.URL(), "--database-url", stacktest.Schema(t).URL)
	equal(t, "exit status with another database", code, 1)
	contains(t, printed, "--database-url")
	equal(t, "products after the failed starts", d.count(`SELECT count(*) FROM products`), 2)
}

func TestLoadtestTakesItsProductsOffSaleAfterCtrlC(t *testing.T) {
	t.Parallel()
	stages := map[string]string{"creating": `SELECT count(*) FROM products`, "selling": `SELECT count(*) FROM orders`}
	for stage, progressQuery := range stages {
		d := deploy(t, nil)
		cmd := shopCommand(t, nil, "loadtest", "--url", d.serve(nil).URL(),
			"--shape", "spread", "--products", "200", "--rate", "20", "--duration", "5m")
		stacktest.Check(t, cmd.Start())
		stacktest.Eventually(t, "it is "+stage, func() bool { return d.count(progressQuery) > 1 })
		stacktest.Check(t, cmd.Process.Signal(os.Interrupt))
		_ = cmd.Wait()
		equal(t, "products on sale", d.count(`SELECT count(*) FROM products WHERE on_sale`), 0)
		equal(t, "products left", d.count(`SELECT count(*) FROM products`),
			d.count(`SELECT count(DISTINCT sku) FROM order_items`))
	}
}

func TestLoadtestSeesAnOversellFromTheBuyersSide(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"LOCK_STRATEGY": "none", "ALLOW_OVERSELL": "true", "SIMULATED_WORK": "20ms"})
	i := d.serve(nil)
	sale := runLab(t, nil, "loadtest", "--url", i.URL(), "--stock", "20")
	equal(t, "verdict", sale.runs[0].Verdict, "violated")
	contains(t, sale.words(), "orders that the instances show")
	oneAtATime := runLab(t, nil, "loadtest", "--url", i.URL(), "--stock", "2", "--in-flight", "1")
	contains(t, oneAtATime.words(), "passed (this set-up can oversell")
}

func TestLoadtestIsInconclusiveWhenTheServiceDies(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	i := d.serve(nil)
	dir := t.TempDir()
	cmd := shopCommand(t, nil, "loadtest", "--url", i.URL(), "--rate", "20", "--duration", "5m", "--out", dir)
	stacktest.Check(t, cmd.Start())
	stacktest.Eventually(t, "something is sold", func() bool { return d.count(`SELECT count(*) FROM orders`) > 5 })
	i.Kill()
	stacktest.Check(t, cmd.Process.Signal(os.Interrupt))
	_ = cmd.Wait()
	equal(t, "exit status", cmd.ProcessState.ExitCode(), 1)
	equal(t, "verdict", readRuns(t, dir)[0].Verdict, "inconclusive")
}

func TestLoadtestFailsWhenASafeStrategysLedgerIsDamaged(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	i := d.serve(nil)
	dir := t.TempDir()
	var printed output
	cmd := shopCommand(t, nil, "loadtest", "--url", i.URL(), "--rate", "50", "--duration", "5m", "--stock", "100000",
		"--database-url", d.schema.URL, "--out", dir)
	cmd.Stdout, cmd.Stderr = &printed, &printed
	stacktest.Check(t, cmd.Start())
	stacktest.Eventually(t, "something is sold", func() bool { return d.count(`SELECT count(*) FROM orders`) > 0 })
	d.exec(`UPDATE products SET available = available + 1`)
	stacktest.Check(t, cmd.Process.Signal(os.Interrupt))
	_ = cmd.Wait()
	equal(t, "exit status", cmd.ProcessState.ExitCode(), 1)
	contains(t, printed.String(), "failed, but was expected to pass")
	equal(t, "verdict", readRuns(t, dir)[0].Verdict, "violated")
}

// caveats are the fields of a run in results.json that limit what its verdict proves.
type caveats struct {
	CouldNotOversell string `json:"could_not_oversell"`
	GeneratorLimit   string `json:"generator_limit"`
}

func readCaveats(t *testing.T, dir string) caveats {
	t.Helper()
	var results struct{ Runs []caveats }
	text := stacktest.Must(os.ReadFile(filepath.Join(dir, "results.json")))(t)
	stacktest.Check(t, json.Unmarshal(text, &results))
	return results.Runs[0]
}

func TestLoadtestSaysWhenItCouldNotHaveOversold(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	few := runLab(t, nil, "loadtest", "--url", i.URL(), "--stock", "1000", "--buyers", "50")
	reason := readCaveats(t, few.dir).CouldNotOversell
	equal(t, "50 buyers of 1,000 units could oversell", reason == "", false)
	contains(t, few.words(), "could not")

	printed, code := runShop(t, nil, "loadtest", "--url", i.URL(), "--stock", "10", "--buyers", "50", "--out", few.dir)
	equal(t, "exit status", code, 0)
	contains(t, printed, "will replace "+filepath.Join(few.dir, "results.json"))
	equal(t, "why 50 buyers of 10 units could not oversell", readCaveats(t, few.dir).CouldNotOversell, "")
}

// In these sales the stock goes at once, and buyers keep coming for four times RESERVATION_TTL.
func TestNoOrderOfALoadtestExpiresDuringItsSale(t *testing.T) {
	t.Parallel()
	sell := func(t *testing.T, settings stack.Settings) run {
		t.Helper()
		settings["RESERVATION_TTL"] = "1s"
		d := deploy(t, settings)
		sale := runLab(t, nil, "loadtest", "--url", d.serve(nil).URL(), "--database-url", d.schema.URL,
			"--stock", "10", "--buyers", "200", "--rate", "50")
		equal(t, "expired orders", d.count(`SELECT count(*) FROM orders WHERE status = 'expired'`), 0)
		return sale.runs[0]
	}
	t.Run("no oversell is made up", func(t *testing.T) {
		t.Parallel()
		r := sell(t, stack.Settings{"LOCK_STRATEGY": "redis"})
		equal(t, "verdict, granted, oversold", fmt.Sprintln(r.Verdict, r.Requests.Granted, r.Oversold), "held 10 0\n")
	})
	t.Run("a real oversell stays", func(t *testing.T) {
		t.Parallel()
		r := sell(t, stack.Settings{"LOCK_STRATEGY": "none", "ALLOW_OVERSELL": "true", "SIMULATED_WORK": "100ms"})
		equal(t, "verdict", r.Verdict, "violated")
		equal(t, "it oversold", r.Oversold > 0, true)
		equal(t, "oversold", r.Oversold, int64(r.Requests.Granted-10))
	})
}

func TestLoadtestEndsItsLoadBeforeAShortReservationMax(t *testing.T) {
	t.Parallel()
	i := deploy(t, stack.Settings{"RESERVATION_TTL": "1s", "RESERVATION_MAX": "6s"}).serve(nil)
	sale := runLab(t, nil, "loadtest", "--url", i.URL(), "--stock", "10", "--buyers", "1000", "--rate", "50")
	r := sale.runs[0]
	equal(t, "verdict, granted, oversold", fmt.Sprintln(r.Verdict, r.Requests.Granted, r.Oversold), "held 10 0\n")
	equal(t, "the load ended early", r.Requests.Total < 1000, true)
	contains(t, readCaveats(t, sale.dir).GeneratorLimit, "RESERVATION_MAX")
	contains(t, sale.words(), "RESERVATION_MAX")
}

package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"shop/loadtest"
	"shop/loadtest/cluster"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// Most tests here give the lab a shop that is broken in one way, and expect the lab to report it.
// Package lab tests the thresholds of its verdicts, on histories that its tests construct.

// sabotaged returns the path of a script that runs shop with extra environment variables, unknown to the lab.
func sabotaged(t *testing.T, shop, assignments string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "shop")
	script := fmt.Appendf(nil, "#!/bin/sh\n%s exec '%s' \"$@\"\n", assignments, shop)
	stacktest.Check(t, os.WriteFile(path, script, 0o700))
	return path
}

// sabotagedDatabase returns the URL of a new database. Any table named orders that is created there
// runs the PL/pgSQL statement before each insert.
func sabotagedDatabase(t *testing.T, statement string) string {
	t.Helper()
	pg := stacktest.Postgres(t)
	url := newDatabase(t, pg, pg.Addr)
	stacktest.Check(t, (&stack.Schema{URL: url}).Exec(t.Context(), `
		CREATE SEQUENCE sabotages;
		CREATE FUNCTION sabotage() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN `+statement+`; RETURN NEW; END $$;
		CREATE FUNCTION add_trigger() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
			IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity LIKE '%.orders') THEN
				CREATE TRIGGER sabotage BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION public.sabotage();
			END IF;
		END $$;
		CREATE EVENT TRIGGER add_trigger ON ddl_command_end
			WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION add_trigger()`))
	return url
}

// failingDemo runs one scenario on a broken shop. The demo must report an unexpected result.
func failingDemo(t *testing.T, shop, strategy, scenario string) labOutput {
	t.Helper()
	var printed output
	dir := t.TempDir()
	err := loadtest.Demo(t.Context(), loadtest.DemoOptions{
		Output: loadtest.Output{Dir: dir, Progress: &printed, Table: &printed},
		Choices: loadtest.Choices{
			Shop:       shop,
			Strategies: cluster.Strategies{strategies.Named(strategy)},
			Scenarios:  []string{scenario},
			Stock:      600,
			Buyers:     700,
			Instances:  2,
			Repeat:     1,
		},
		OwnServers: stack.Settings{"DATABASE_URL": stacktest.Postgres(t).URL()},
	})
	if err == nil || !strings.Contains(err.Error(), "did not go as expected") {
		t.Fatalf("the demo ended with %v:\n%s", err, printed.String())
	}
	return labOutput{printed.String(), dir, readRuns(t, dir)}
}

func TestDemoFailsALockThatAlwaysGrants(t *testing.T) {
	t.Parallel()
	// $$ is the process id, so each instance has locks of its own.
	shop := sabotaged(t, stacktest.Binary(t), "LOCK_PREFIX=alone-$$")
	demo := failingDemo(t, shop, "redis", "sale")
	equal(t, "with fencing off", demo.runs[0].verdictAndLock(), "violated, lock excluded: false")
	equal(t, "with fencing on", demo.runs[1].verdictAndLock(), "held, lock excluded: false")
	contains(t, demo.printed, "passed, but the lock failed")
}

// shopWithFileLimit returns a command that runs shop with a limit on its open files.
func shopWithFileLimit(t *testing.T, limit int, args ...string) *exec.Cmd {
	t.Helper()
	script := fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit)
	shellArgs := append([]string{"-c", script, "sh", stacktest.Binary(t)}, args...)
	return exec.CommandContext(t.Context(), "sh", shellArgs...)
}

func overloadIsInconclusiveIfGeneratorLimited(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	demo := shopWithFileLimit(t, 200, "demo", "--strategies", "pg-row", "--scenarios", "overload",
		"--database-url", stacktest.Postgres(t).URL(), "--out", dir)
	printed, _ := demo.CombinedOutput()
	equal(t, "the verdict", readRuns(t, dir)[0].Verdict, "inconclusive")
	contains(t, string(printed), "the load generator was the limit")
}

// duringLoadtest starts a load test, and calls disturb once orders are being placed.
// It interrupts the load test after about 30 more orders.
func duringLoadtest(t *testing.T, d *deployment, instances []*instance, disturb func()) (sale labOutput, exitCode int) {
	t.Helper()
	var urls []string
	for _, i := range instances {
		urls = append(urls, i.URL())
	}
	var printed output
	dir := t.TempDir()
	cmd := shopCommand(t, nil, "loadtest", "--url", strings.Join(urls, ","),
		"--rate", "30", "--duration", "5m", "--out", dir)
	cmd.Stdout, cmd.Stderr = &printed, &printed
	stacktest.Check(t, cmd.Start())
	awaitSales := func() {
		before := d.count(`SELECT count(*) FROM orders`)
		stacktest.Eventually(t, "the sale goes on", func() bool {
			return d.count(`SELECT count(*) FROM orders`) > before+30
		})
	}
	awaitSales()
	disturb()
	awaitSales()
	stacktest.Check(t, cmd.Process.Signal(os.Interrupt))
	_ = cmd.Wait()
	return labOutput{printed.String(), dir, readRuns(t, dir)}, cmd.ProcessState.ExitCode()
}

func loadtestSaysThatALeaseWasLost(t *testing.T) {
	t.Helper()
	d := deploy(t, stack.Settings{"LOCK_STRATEGY": "redis", "LOCK_TTL": "2s", "TRACE_BARRIER": "true"})
	a, b := d.serve(nil), d.serve(nil)
	sale, code := duringLoadtest(t, d, []*instance{a, b}, func() {
		a.WriteStdin("stop")
		a.trace.await(t, `"stopped"`)
		a.Freeze()
		before := d.count(`SELECT count(*) FROM orders`)
		stacktest.Eventually(t, "the other instance sells", func() bool {
			return d.count(`SELECT count(*) FROM orders`) > before
		})
		a.WriteStdin("go")
		a.Thaw()
	})
	equal(t, "the exit status", code, 0)
	contains(t, sale.words(), "A lease was lost", "the fencing check refused its former holder")
	lacks(t, sale.words(), "no fault", "LOCK_PREFIX")
}

func TestLoadtestHasUnknownOutcomesInItsHeadline(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	a, b := d.serve(nil), d.serve(nil)
	sale, _ := duringLoadtest(t, d, []*instance{a, b}, b.Kill)
	_, headline, _ := strings.Cut(sale.words(), "The strategy ")
	contains(t, headline, "an instance stopped answering", "got no answer that said whether the order was placed")
}

// failingLoadtest runs `shop loadtest`, which must exit with 1.
func failingLoadtest(t *testing.T, args ...string) labOutput {
	t.Helper()
	dir := t.TempDir()
	printed, code := runShop(t, nil, append([]string{"loadtest", "--out", dir}, args...)...)
	equal(t, "exit status of\n"+printed, code, 1)
	return labOutput{printed, dir, readRuns(t, dir)}
}

func TestLoadtestFailsInstancesThatDoNotShareALock(t *testing.T) {
	t.Parallel()
	// With no simulated work, it can happen that the fencing check refuses claims but never a write.
	for _, work := range []string{"0s", "20ms"} {
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": "redis", "SIMULATED_WORK": work})
		a, b := d.serve(nil), d.serve(stack.Settings{"LOCK_PREFIX": d.schema.Name + "-typo"})
		sale := failingLoadtest(t, "--url", a.URL()+","+b.URL(), "--buyers", "100", "--in-flight", "16")
		equal(t, "the run", sale.runs[0].verdictAndLock(), "held, lock excluded: false")
		contains(t, sale.printed, "the lock did not keep writers apart", "LOCK_PREFIX")
	}
}

func TestLoadtestFailsAnInstanceThatServesNobody(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"LOCK_STRATEGY": "redis"})
	full := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
	a, b := d.serve(nil), d.serve(stack.Settings{"REDIS_URL": "redis://" + full.Addr, "LOCK_WAIT": "1s"})
	stacktest.Must(stack.RedisDo(t.Context(), full.Addr, "CONFIG", "SET", "maxmemory", "1"))(t)
	sale := failingLoadtest(t, "--url", a.URL()+","+b.URL(), "--buyers", "40")
	equal(t, "the verdict", sale.runs[0].Verdict, "inconclusive")
	contains(t, sale.runs[0].Note, b.URL()+" turned away all its 20 buyers")
}

func TestLoadtestFindsALostOrderWithOrWithoutTheDatabase(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	i := d.serve(nil)
	// The fifth buyer of each sale gets an order, whose lines a trigger deletes at the commit.
	// The trigger also puts the unit back, so that the ledger adds up.
	d.exec(`
		CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			UPDATE products SET available = available + 1
				WHERE sku IN (SELECT sku FROM order_items WHERE order_id = NEW.id);
			DELETE FROM movements WHERE order_id = NEW.id;
			DELETE FROM order_items WHERE order_id = NEW.id;
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER lose AFTER INSERT ON orders INITIALLY DEFERRED FOR EACH ROW
			WHEN (NEW.customer_id LIKE '%-5') EXECUTE FUNCTION lose()`)
	for _, more := range [][]string{nil, {"--database-url", d.schema.URL}} {
		r := failingLoadtest(t, append(more, "--url", i.URL(), "--buyers", "10", "--in-flight", "1")...).runs[0]
		equal(t, "the run", fmt.Sprint(r.Verdict, " ", r.Broken, r.LostOrders), "violated [3] 1")
	}
}

func TestLoadtestSeesLostUpdatesInAmpleStockWithoutTheDatabase(t *testing.T) {
	t.Parallel()
	unlocked := stack.Settings{"LOCK_STRATEGY": "none", "ALLOW_OVERSELL": "true", "SIMULATED_WORK": "20ms"}
	i := deploy(t, unlocked).serve(nil)
	r := runLab(t, nil, "loadtest", "--url", i.URL(), "--stock", "1000", "--buyers", "90").runs[0]
	equal(t, "the run", fmt.Sprint(r.Verdict, " ", r.Broken), "violated [2]")
}

func TestLoadtestSaysWhenItsGeneratorIsTheLimit(t *testing.T) {
	t.Parallel()
	i := deploy(t, stack.Settings{"SIMULATED_WORK": "300ms"}).serve(nil)
	dir := t.TempDir()
	cmd := shopWithFileLimit(t, 64, "loadtest", "--url", i.URL(), "--buyers", "300", "--in-flight", "300", "--out", dir)
	printed, err := cmd.CombinedOutput()
	contains(t, string(printed), "the load generator was the limit: it ran out of open files")
	stacktest.Check(t, err)
	requests := readRuns(t, dir)[0].Requests
	equal(t, "requests sent and unsent", requests.Total+requests.Unsent, 300)
	equal(t, "granted", requests.Granted, requests.Total)

	slow := runLab(t, nil, "loadtest", "--url", i.URL(), "--rate", "100", "--duration", "2s", "--in-flight", "2")
	contains(t, slow.printed, "it keeps at most 2 waiting")
}

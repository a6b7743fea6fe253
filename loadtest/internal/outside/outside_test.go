package outside

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/recipes"
	"shop/loadtest/stack/stacktest"
)

// These tests run the check on a recipe whose configuration is wrong or unusual. The end-to-end tests cover the bugs
// that the check finds in services.

func TestMain(m *testing.M) {
	commandTimeout, warmUpTimeout = 10*time.Second, time.Second
	stacktest.Main(m)
}

func subjectOf(t *testing.T, recipe string) Subject {
	t.Helper()
	subject := RecipeSubject(stacktest.Binary(t), recipes.Recipe{Name: recipe}, RecipePause)
	subject.Name = "yours"
	return subject
}

func serviceOf(t *testing.T, subject Subject) *Service {
	t.Helper()
	shared := SharedServers{Stack: stacktest.New(t), Servers: &cluster.Servers{Database: stacktest.Postgres(t)}}
	service := stacktest.Must(New(t.Context(), shared, subject, t.TempDir()))(t)
	t.Cleanup(service.Close)
	return service
}

func resultOf(t *testing.T, s *Service, name string) (result lab.Result) {
	t.Helper()
	for _, scenario := range Scenarios {
		if scenario.Name == name {
			s.Check(t.Context(), []Scenario{scenario}, func(found lab.Result) { result = found })
		}
	}
	return result
}

func TestServiceThatCannotBeCheckedIsToldWhatToChange(t *testing.T) {
	const restock = `curl -fsS -X PUT 127.0.0.1:$PORT/goods/$SKU/units/$STOCK`
	for name, c := range map[string]struct {
		misconfigure func(*Subject)
		want         []string
	}{
		"setup fails": {
			func(s *Subject) { s.Setup = "echo no schema >&2; exit 3" },
			[]string{"--setup", "3", "no schema"},
		},
		"setup hangs": {func(s *Subject) { s.Setup = "sleep 600" }, []string{"--setup did not end"}},
		"start fails": {
			func(s *Subject) { s.Start = "no-such-program" },
			[]string{"--start", "not found", "yours-A.log"},
		},
		"start returns": {func(s *Subject) { s.Start = "true" }, []string{"foreground"}},
		"never listens": {func(s *Subject) { s.Start = "sleep 600" }, []string{"did not listen", "$PORT"}},
		"wrong path":    {func(s *Subject) { s.Order.Path = "/buy" }, []string{"404", "--buy"}},
		"wrong pattern": {func(s *Subject) { s.Order.SoldIf = regexp.MustCompile("ok") }, []string{"201", "--sold-if"}},
		"restock fails": {
			func(s *Subject) { s.Inventory = InventoryCommands{RestockCommand: "false"} },
			[]string{"--restock"},
		},
		"never sells": {
			func(s *Subject) { s.Inventory = InventoryCommands{RestockCommand: "STOCK=0; " + restock} },
			[]string{"does not sell", "sold out", "--restock"},
		},
		"always says yes": {
			func(s *Subject) {
				s.Order.Method, s.Order.Path = http.MethodGet, "/goods/{sku}/orders"
				s.Inventory = InventoryCommands{RestockCommand: restock}
			},
			[]string{"with 1 unit", "--sold-if"},
		},
		"count has a heading": {
			func(s *Subject) {
				s.Inventory = InventoryCommands{RestockCommand: restock, CountCommand: `printf ' count\n-------\n 4\n'`}
			},
			[]string{"--count must print one whole number"},
		},
		"count is of all products": {
			func(s *Subject) { s.Inventory = InventoryCommands{RestockCommand: restock, CountCommand: "echo 5"} },
			[]string{"--count printed 5", "$SKU alone"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			subject := subjectOf(t, "conditional-update")
			c.misconfigure(&subject)
			err := serviceOf(t, subject).Prepare(t.Context())
			for _, part := range c.want {
				if err == nil || !strings.Contains(err.Error(), part) {
					t.Errorf("%q is not in: %v", part, err)
				}
			}
		})
	}
}

func expectInconclusive(t *testing.T, result lab.Result, advice string) {
	t.Helper()
	if result.Verdict != check.Inconclusive || !strings.Contains(result.Note, advice) {
		t.Errorf("%s is %s (%q, %v), want inconclusive, saying %q",
			result.Scenario, result.Verdict, result.Note, result.Violations, advice)
	}
}

func TestServiceThatBypassesTheProxiesNeverPasses(t *testing.T) {
	t.Parallel()
	subject := subjectOf(t, "conditional-update")
	subject.Start = "export DATABASE_URL='" + stacktest.Schema(t).URL + "'; " + subject.Start
	s := serviceOf(t, subject)
	stacktest.Check(t, s.Prepare(t.Context()))
	for _, scenario := range Scenarios {
		expectInconclusive(t, resultOf(t, s, scenario.Name), "DATABASE_URL")
	}
}

func TestServiceWhoseLockAloneGoesThroughTheProxiesNeverPasses(t *testing.T) {
	t.Parallel()
	subject := subjectOf(t, "redsync")
	subject.Start = "export DATABASE_URL='" + stacktest.Schema(t).URL + "'; " + subject.Start
	s := serviceOf(t, subject)
	stacktest.Check(t, s.Prepare(t.Context()))
	expectInconclusive(t, resultOf(t, s, "pause"), "only an order's lock")
}

// The check treats every server given with --server as having an unknown protocol, so this test can use PostgreSQL as
// such a server.
func TestUsersOwnServerIsCheckedWithoutShowingItsMessages(t *testing.T) {
	t.Parallel()
	for recipe, want := range map[string]check.Verdict{"read-then-write": check.Failed, "for-update": check.Passed} {
		subject, addr := subjectOf(t, recipe), stacktest.Postgres(t).Addr
		subject.OwnServers, subject.Pause = map[string]string{"my-db": addr}, 2*time.Second
		url := strings.Replace(stacktest.Schema(t).URL, addr, "$MY_DB_ADDR", 1)
		subject.Start = `export DATABASE_URL="` + url + `"; ` + subject.Start
		s := serviceOf(t, subject)
		stacktest.Check(t, s.Prepare(t.Context()))

		result := resultOf(t, s, "pause")
		if result.Verdict != want {
			t.Errorf("%s is %s (%s), want %s", recipe, result.Verdict, result.Note, want)
		}
		redactedText := regexp.MustCompile(`^(message \d+|SELECT|UPDATE|BEGIN|COMMIT)$`)
		for _, line := range result.OrderSteps {
			if line.Step > 0 && (line.Server != "my-db" || !redactedText.MatchString(line.Text)) {
				t.Errorf("%s has the step %+v", recipe, line)
			}
		}
	}
}

func TestLeaseThatOutlastsThePauseIsInconclusive(t *testing.T) {
	t.Parallel()
	subject := subjectOf(t, "redsync")
	subject.Pause = recipes.Lease / 4
	s := serviceOf(t, subject)
	stacktest.Check(t, s.Prepare(t.Context()))
	expectInconclusive(t, resultOf(t, s, "pause"), "Raise --pause")
}

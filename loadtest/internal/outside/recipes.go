package outside

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/recipes"
)

// RecipePause outlasts the recipes' lease, with time to spare on a busy machine.
const RecipePause = recipes.Lease + 3*time.Second

type harms = map[string]check.Harm

// expectedOfRecipes lists the harm that each scenario should find in each recipe. The list is written before any run.
// A scenario that is not listed must pass or be skipped.
var expectedOfRecipes = map[string]harms{
	"read-then-write": {
		"sale": check.Oversold, "slow": check.Oversold, "pause": check.Oversold, "crash": check.Unsold,
	},
	"read-then-write-in-transaction": {"sale": check.Oversold, "slow": check.Oversold, "pause": check.Oversold},
	"unlock-before-commit": {
		"sale": check.Oversold, "slow": check.Oversold, "pause": check.Oversold, "failover": check.Oversold,
	},
	"setnx-then-expire": {
		"slow": check.Oversold, "pause": check.Oversold, "crash": check.StoppedSelling, "failover": check.Oversold,
	},
	"token-at-write": {"pause": check.Oversold},

	"redsync":          {"slow": check.Oversold, "pause": check.Oversold, "failover": check.Oversold},
	"redsync-watchdog": {"pause": check.Oversold, "failover": check.Oversold},
	"redislock":        {"slow": check.Oversold, "pause": check.Oversold, "failover": check.Oversold},
	"etcd-mutex":       {"pause": check.Oversold},
	"zookeeper-lock":   {"pause": check.Oversold},

	"redsync-fenced": {},
	"etcd-fenced":    {},

	"conditional-update": {},
	"for-update":         {},
	"version-check":      {},
	"serializable":       {},
	"skip-locked":        {},

	"redis-script": {"crash": check.Unsold, "failover": check.Oversold},
	"redis-stream": {"failover": check.Oversold.And(check.OrdersLost)},
	"redis-gate":   {"crash": check.Unsold},
}

// RecipeSubject returns a subject that runs a recipe in the shop binary. A recipe is checked like any other service.
func RecipeSubject(shop string, r recipes.Recipe, pause time.Duration) Subject {
	return Subject{
		Name:     r.Name,
		Start:    "exec '" + strings.ReplaceAll(shop, "'", `'\''`) + "' recipe " + r.Name,
		Shelf:    recipeShelf{traffic.NewClient("", "")},
		Order:    traffic.Template{Method: http.MethodPost, Path: "/goods/{sku}/buyers/{buyer}"},
		Pause:    pause,
		Expected: expectedOfRecipes[r.Name],
	}
}

// A recipeShelf uses the recipe's own routes, so that no other program need be installed.
type recipeShelf struct{ client *traffic.Client }

func (s recipeShelf) ask(ctx context.Context, method string, at Place, route string) (string, error) {
	defer s.client.Close() // its instance may be started again before the next call
	url := "http://127.0.0.1:" + at.Port + "/goods/" + at.SKU + route
	status, body, err := s.client.Send(ctx, method, url, "", nil)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s %s answered %d %s", method, url, status, body)
	}
	return strings.TrimSpace(string(body)), err
}

func (s recipeShelf) Restock(ctx context.Context, at Place, units int64) error {
	_, err := s.ask(ctx, http.MethodPut, at, fmt.Sprint("/units/", units))
	return err
}

func (s recipeShelf) Count(ctx context.Context, at Place) (*int64, error) {
	text, err := s.ask(ctx, http.MethodGet, at, "/orders")
	if err != nil {
		return nil, err
	}
	orders, err := strconv.ParseInt(text, 10, 64)
	return &orders, err
}

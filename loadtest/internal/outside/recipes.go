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

// RecipePause is the Subject.Pause of recipes. It exceeds their lease, with a margin for a busy machine.
const RecipePause = recipes.Lease + 3*time.Second

type harms = map[string]check.Harm

// expectedHarms maps a recipe and a scenario to the harm that the check should find. These are predictions, not
// recorded results. A scenario that is not listed must pass or be skipped.
var expectedHarms = map[string]harms{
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

// RecipeSubject returns a subject that runs a recipe with the binary whose path is shop. A recipe is checked like any
// other service.
func RecipeSubject(shop string, r recipes.Recipe, pause time.Duration) Subject {
	return Subject{
		Name:      r.Name,
		Start:     "exec '" + strings.ReplaceAll(shop, "'", `'\''`) + "' recipe " + r.Name,
		Inventory: recipeInventory{client: traffic.NewClient("", "")},
		Order:     traffic.OrderTemplate{Method: http.MethodPost, Path: "/goods/{sku}/buyers/{buyer}"},
		Pause:     pause,
		Expected:  expectedHarms[r.Name],
	}
}

// A recipeInventory uses the recipe's own HTTP routes, so the user does not need psql or redis-cli.
type recipeInventory struct{ client *traffic.Client }

func (s recipeInventory) request(ctx context.Context, method string, at ProductLocation, route string) (string, error) {
	defer s.client.Close() // The instance may be restarted before the next call, so keep no connection.
	url := "http://127.0.0.1:" + at.Port + "/goods/" + at.SKU + route
	status, body, err := s.client.Send(ctx, method, url, "", nil)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s %s answered %d %s", method, url, status, body)
	}
	return strings.TrimSpace(string(body)), err
}

func (s recipeInventory) Restock(ctx context.Context, at ProductLocation, units int64) error {
	_, err := s.request(ctx, http.MethodPut, at, fmt.Sprint("/units/", units))
	return err
}

func (s recipeInventory) CountOrders(ctx context.Context, at ProductLocation) (*int64, error) {
	text, err := s.request(ctx, http.MethodGet, at, "/orders")
	if err != nil {
		return nil, err
	}
	orders, err := strconv.ParseInt(text, 10, 64)
	return &orders, err
}

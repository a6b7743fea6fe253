package recipes

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"shop/loadtest/stack/stacktest"
)

// The failures that the recipes describe are tested through `shop check`, and not in this package.

func TestMain(m *testing.M) { stacktest.Main(m) }

func TestEachRecipeIsAFileThatSaysWhatBreaksIt(t *testing.T) {
	files := 0
	for _, name := range stacktest.Must(filepath.Glob("*.go"))(t) {
		header, _, _ := strings.Cut(string(stacktest.Must(os.ReadFile(name))(t)), "package recipes")
		if strings.Contains(header, "// What breaks it: ") && strings.Contains(header, "// The repair: ") {
			files++
		}
	}
	if files != len(All) {
		t.Errorf("%d files have a recipe's header, but All lists %d recipes", files, len(All))
	}
}

func TestFencedSalesContinueAfterRedisLosesItsData(t *testing.T) {
	ctx := t.Context()
	server := stacktest.Must(stacktest.New(t).Redis(ctx))(t)
	s := &Shop{
		DB:    stacktest.Must(pgxpool.New(ctx, stacktest.Schema(t).URL))(t),
		Redis: redis.NewClient(&redis.Options{Addr: server.Addr}),
	}
	defer s.DB.Close()
	defer s.Redis.Close()
	stacktest.Must(s.DB.Exec(ctx, schema))(t)
	stacktest.Check(t, s.restock(ctx, Recipe{}, 1, 3))

	stacktest.Check(t, s.fencedUnderRedsync(ctx, 1, 1))
	stacktest.Check(t, s.fencedUnderRedsync(ctx, 1, 2))
	stacktest.Check(t, s.Redis.FlushAll(ctx).Err())
	stacktest.Check(t, s.fencedUnderRedsync(ctx, 1, 3))
	err := s.fencedUnderRedsync(ctx, 1, 4)
	if !errors.Is(err, ErrSoldOut) {
		t.Errorf("the fourth buyer of three units got %v", err)
	}
}

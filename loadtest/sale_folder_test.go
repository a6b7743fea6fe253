package loadtest

import (
	"path/filepath"
	"testing"
	"time"

	"shop/loadtest/cluster"
)

func TestLoadTestsThatStartInTheSameSecondGetSeparateFolders(t *testing.T) {
	parent, began := t.TempDir(), time.Date(2030, 1, 31, 9, 5, 0, 0, time.UTC)
	for _, suffix := range []string{"", "-2", "-3"} {
		want := filepath.Join(parent, "loadtest-redis-20300131-090500"+suffix)
		got, err := newSaleFolder(parent, "redis", began)
		if got != want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestOnlyAKnownStrategyNamesAFolder(t *testing.T) {
	o := SaleOptions{Strategies: cluster.Strategies{{Name: "redis"}, {Name: "etcd"}}}
	for _, c := range []struct {
		reported []string
		want     string
	}{
		{[]string{"etcd"}, "etcd"},
		{[]string{"etcd", "redis"}, "mixed"},
		{[]string{"a/newer one"}, "unknown"},
		{nil, "unknown"},
	} {
		got := o.folderLabel(c.reported)
		if got != c.want {
			t.Errorf("%q gives %q, want %q", c.reported, got, c.want)
		}
	}
}

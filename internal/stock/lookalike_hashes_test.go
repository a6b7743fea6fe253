package stock_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"shop/internal/stock"
)

// Each of the namePatterns lists the parts of a name, and each part has its choices separated by "|".
// The choices are few, so that many of the names look alike. The choice "N false 1 1" imitates the text that is hashed
// for the number 1.
var namePatterns = [][]string{
	{
		`|'|"`, "tee|TEE|ТЕЕ|ＴＥＥ|café|cafÃ©|cafe\u0301|cafe|N false 1 1",
		"-|–| - |--|_|\u200d-", "xl|XL|1|01", "|.|,",
	},
	{"|+|-|'|0", "0|1|12|١٢", "|,500|.500| 500|500", "|.0|,5|.50|E3|e-1"},
	{"|0", "123456789012345|123456789012340", "|0|7|0000|6789"},
	{"1|01|2|12|sept|Sep|Jan|2030", "-|/|.|. |", "1|2|02|Jan|feb|Sep|45", "|/2030|.2030|-02|/30|-01 00:00:00"},
}

func randomNames(random *rand.Rand, count int) []string {
	names := make([]string, count)
	for n := range names {
		for _, part := range namePatterns[random.IntN(len(namePatterns))] {
			choices := strings.Split(part, "|")
			names[n] += choices[random.IntN(len(choices))]
		}
	}
	return names
}

func TestHashesFindWhatAComparisonWithEveryNameFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	stored := randomNames(random, 400)
	index := map[int64][]string{}
	for _, name := range stored {
		for _, hash := range stock.LookAlikeHashes(name) {
			index[hash] = append(index[hash], name)
		}
	}

	pairs, compared := 0, 0
	for range 150 {
		var set stock.LookAlikes
		names := randomNames(random, 1+random.IntN(8))
		for _, name := range names {
			set.Add(name)
		}
		var candidates []string
		for _, hash := range set.Hashes() {
			candidates = append(candidates, index[hash]...)
		}
		compared += len(candidates)
		for _, name := range stored {
			alike := set.CopiesOf(name)
			pairs += len(alike)
			if len(alike) > 0 && !slices.Contains(candidates, name) {
				t.Fatalf("%q look like %q, but the hashes of %q do not find it", alike, name, names)
			}
		}
	}
	if pairs < 1000 || compared > 2*pairs {
		t.Errorf("%d comparisons found %d pairs", compared, pairs)
	}
}

// If this fails, add a migration that empties look_alike_keys and puts every name in unindexed_names.
func TestStoredHashesStillMatch(t *testing.T) {
	sum := sha256.New()
	for _, name := range randomNames(rand.New(rand.NewPCG(3, 4)), 1000) {
		fmt.Fprintln(sum, stock.LookAlikeHashes(name))
	}
	got := fmt.Sprintf("%x", sum.Sum(nil)[:8])
	if got != "9de25a9156929b20" {
		t.Errorf("the hashes have changed: their sum is %s", got)
	}
}

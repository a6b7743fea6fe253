package report

// gridOf has a row for each scenario that is not in the table, and a column for each strategy.
// A run whose instances differ in strategy counts for each of them.
func gridOf(cards []*card) (t table) {
	cards = where(cards, func(c *card) bool { return !inTable(c.Scenario) })
	if len(cards) == 0 {
		return t
	}
	strategies := runsOn(cards).strategies()
	t.Columns = []column{{Lines: []string{"Oversold in"}, Words: true}}
	for _, strategy := range strategies {
		t.Columns = append(t.Columns, column{Lines: []string{strategy}})
	}
	name := func(c *card) string {
		if c.Lease && !c.Renew {
			return c.Scenario + ", no watchdog"
		}
		return c.Scenario
	}
	var pairs, gaps bool
	for _, ofRow := range groupBy(cards, name) {
		cells := row{words(name(ofRow[0]))}
		for _, strategy := range strategies {
			c := words("-")
			if own := where(ofRow, func(c *card) bool { return uses(c.Run, strategy) }); len(own) > 0 {
				c = oversoldOffAndOn(own)
			}
			cells, pairs, gaps = append(cells, c), pairs || len(c) > 1, gaps || c[0].Run == nil
		}
		t.Rows = append(t.Rows, cells)
	}
	if pairs {
		t.Key = append(t.Key, Fact{"Two figures", "fencing off / on."})
	}
	if gaps {
		t.Key = append(t.Key, Fact{"-", notRun + "."})
	}
	t.Key = append(t.Key, t.marks()...)
	return t
}

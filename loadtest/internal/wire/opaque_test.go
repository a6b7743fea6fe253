package wire

import "testing"

func TestUnknownProtocolShowsNothingButKeywordsOfSQL(t *testing.T) {
	const header = "\x2a\x00\x00\x00\x03" // of a query to MySQL
	for message, want := range map[string]string{
		header + "select units\nfrom goods where sku = 7 for update": "SELECT … FOR UPDATE",
		header + "SELECT GET_LOCK('secret', 2)":                      "SELECT … GET_LOCK",
		header + "INSERT INTO orders VALUES ('secret')":              "INSERT",
		header + "COMMIT": "COMMIT",
		header + "login of a user whose password is select": "",
	} {
		got := opaqueParser{}.parse([]byte(message))[0].Text
		if got != want {
			t.Errorf("%q is shown as %q, want %q", message, got, want)
		}
	}
}

package stack

import (
	"strings"
	"testing"
)

func TestMissingPostgresNamesTheCommandThatInstallsIt(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	defer func(places []string) { initdbPlaces = places }(initdbPlaces)
	initdbPlaces = nil
	s := New(t.TempDir(), "")
	defer s.Close()
	if _, err := s.Postgres(t.Context()); err == nil || !strings.Contains(err.Error(), "install postgresql") {
		t.Fatalf("starting PostgreSQL returned %v", err)
	}
}

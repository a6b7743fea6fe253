package main

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// settingError returns the usage error of a flag or a variable. The message is the name followed by the reason.
func settingError(name, reason string) error {
	return usageError{fmt.Errorf("%s %s", name, reason)}
}

// require returns nil if ok, and otherwise the error of settingError.
// Callers pass several results to cmp.Or, which returns the first error.
func require(ok bool, name, reason string) error {
	if ok {
		return nil
	}
	return settingError(name, reason)
}

// inRange reports whether value is between low and high, inclusive.
func inRange[T cmp.Ordered](value, low, high T) bool {
	return low <= value && value <= high
}

// hostOf returns the host of an address, and whether the address is host:port with a valid port number.
func hostOf(address string) (host string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return host, err == nil
}

// splitList splits a setting at its commas and spaces.
func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// parseChoices reads the value of a flag that takes "all", or a list of known names. For "all", it returns known.
func parseChoices(flag, text string, known []string) ([]string, error) {
	names := splitList(strings.ToLower(text))
	if len(names) == 0 {
		return nil, settingError(flag, "must not be empty")
	}
	for _, name := range names {
		if name != "all" && !slices.Contains(known, name) {
			why := fmt.Sprintf("takes all, or some of %s; not %q", strings.Join(known, ", "), name)
			return nil, settingError(flag, why)
		}
	}

	if slices.Contains(names, "all") {
		return known, nil
	}
	return names, nil
}

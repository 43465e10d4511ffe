package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	emailPattern = regexp.MustCompile(`^[^\s@<>,;]+@[^\s@<>,;.]+(\.[^\s@<>,;.]+)*$`)
	uuidPattern  = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
)

// MayHaveFormats is false only for a schema in which [CheckFormats] has nothing to check.
func MayHaveFormats(schema json.RawMessage) bool { return bytes.Contains(schema, []byte(`"format"`)) }

// CheckFormats reports the texts in a value that do not have their "format", as an
// [*Error]. JSON Schema makes that check optional, and [Validate] leaves it out.
func CheckFormats(schema, data json.RawMessage) error {
	resolved, value, err := prepare(schema, data)
	if err != nil {
		return err
	}
	var faults []Fault
	for at := range places(resolved.Schema(), value) {
		text, isText := at.value.(string)
		if fits, name := hasFormat(text, at.schema.Format); isText && !fits && len(faults) < maxFaults {
			faults = append(faults, Fault{slices.Clone(at.path), "must be " + name})
		}
	}
	if len(faults) == 0 {
		return nil
	}
	first := faults[0]
	if len(first.Path) == 0 {
		return &Error{faults, "it " + first.Message}
	}
	return &Error{faults, fmt.Sprintf("at .%s: it %s", strings.Join(first.Path, "."), first.Message)}
}

// hasFormat also returns what people call the format. Any text has a format that is not known.
func hasFormat(text, format string) (fits bool, name string) {
	isTime := func(layout string) bool {
		_, err := time.Parse(layout, strings.ToUpper(text))
		return err == nil
	}
	switch format {
	case "date":
		return isTime(time.DateOnly), "a date, such as 2030-12-31"
	case "time":
		return isTime("15:04:05Z07:00"), "a time with its zone, such as 09:30:00Z"
	case "date-time":
		return isTime(time.RFC3339), "a date and time, such as 2030-12-31T09:30:00Z"
	case "email":
		return emailPattern.MatchString(text), "an email address"
	case "uuid":
		return uuidPattern.MatchString(text), "a UUID"
	case "uri":
		parsed, err := url.Parse(text)
		return err == nil && parsed.IsAbs() && !strings.Contains(text, " "), "a full address, such as https://example.com"
	case "ipv4":
		address, err := netip.ParseAddr(text)
		return err == nil && address.Is4(), "an IPv4 address"
	case "ipv6":
		address, err := netip.ParseAddr(text)
		return err == nil && address.Is6(), "an IPv6 address"
	default:
		return true, ""
	}
}

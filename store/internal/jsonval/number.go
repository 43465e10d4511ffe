package jsonval

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
)

// number is sign * 0.digits * 10^exponent, with no zero at either end of
// digits. Unlike a big.Rat, it costs no more than its text for 1e999999999.
type number struct {
	sign     int
	digits   string
	exponent int64
}

func parseNumber(text json.Number) number {
	unsigned, negative := strings.CutPrefix(string(text), "-")
	mantissa, power, _ := strings.Cut(strings.ToLower(unsigned), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return number{}
	}
	// ParseInt gives 0 for no exponent, and saturates on an absurd one.
	exponent, _ := strconv.ParseInt(power, 10, 62)
	n := number{sign: 1, digits: strings.TrimRight(digits, "0"), exponent: exponent + int64(len(digits)-len(fraction))}
	if negative {
		n.sign = -1
	}
	return n
}

func (n number) appendKey(key []byte) []byte {
	if n.sign < 0 {
		key = append(key, '-')
	}
	key = append(append(append(key, '.'), n.digits...), 'e')
	return strconv.AppendInt(key, n.exponent, 10)
}

func (n number) compare(other number) int {
	if n.sign != other.sign {
		return cmp.Compare(n.sign, other.sign)
	}
	return n.sign * cmp.Or(cmp.Compare(n.exponent, other.exponent), strings.Compare(n.digits, other.digits))
}

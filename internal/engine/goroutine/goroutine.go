// Package goroutine tells goroutines apart.
//
// No address depends on it. It only catches mistakes that would corrupt a thread
// in silence: giving one name to calls that race, writing to a draft from a
// function whose result is recorded, and going on past a pause.
package goroutine

import "runtime"

// ID identifies a goroutine. The zero ID is no goroutine.
type ID uint64

// Current returns the calling goroutine's ID. It formats the whole stack, which takes
// about a microsecond a frame.
func Current() ID {
	var buf [40]byte
	header := buf[len("goroutine "):runtime.Stack(buf[:], false)]
	var id ID
	for _, c := range header {
		if c < '0' || c > '9' {
			break
		}
		id = id*10 + ID(c-'0')
	}
	return id
}

package web

import (
	"cmp"

	"github.com/fermata/fermata/server/internal/core"
)

// The sizes of a page.
const (
	defaultPage = 10
	MaxPage     = 1000
)

// CheckPage checks the bounds of a page, and returns its size.
func CheckPage(limit, offset int) (int, error) {
	if limit < 0 || limit > MaxPage || offset < 0 {
		return 0, core.Invalid("limit must be from 1 to %d, and offset must not be negative", MaxPage)
	}
	return cmp.Or(limit, defaultPage), nil
}

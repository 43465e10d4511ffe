package contract

import "github.com/fermata/fermata/store"

// OrderBy returns the column that leads a list's order in the SQL stores, and
// the whole ORDER BY clause.
func OrderBy(f store.Filter) (column, clause string) {
	up, down := " ASC", " DESC"
	if f.Reverse {
		up, down = down, up
	}
	switch f.Order {
	case store.ByUpdated:
		return "updated", "updated" + down + ", id" + up
	case store.ByCreated:
		return "created", "created" + down + ", id" + up
	default:
		return "id", "id" + up
	}
}

package storetest_test

import (
	"testing"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/memory"
	"github.com/fermata/fermata/store/storetest"
)

func ExampleRun() {
	// The body of a test function, with your own store in place of memory.
	_ = func(t *testing.T) {
		storetest.Run(t, func(*testing.T) store.Store { return memory.New() })
		storetest.RunMailbox(t, func(*testing.T) store.Store { return memory.New() })
		storetest.RunItems(t, func(*testing.T) store.Items { return memory.New() })
	}
}
